"""Select the parts of a diff that some findings are about, when the whole diff is too large to show."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from moot.evidence.sections import Hunk, Section, outline
from moot_actors.council.locations import Place, parse_location
from moot_actors.council.results import Finding

# What the `@@` line of a part of a hunk can need beyond the original.
_HEADER_GROWTH = 24


@dataclass(eq=False)
class _Candidate:
    section: Section
    hunk: Hunk
    words: frozenset[str]


class HunkSelector:
    def __init__(self, diff: str) -> None:
        self._candidates = [
            _Candidate(section, hunk, _words(hunk.text))
            for section in outline(diff).sections
            for hunk in section.hunks
        ]
        self._hunks_with = Counter(word for candidate in self._candidates for word in candidate.words)

    def about(self, findings: Sequence[Finding], max_bytes: int) -> str:
        """Return the hunks that matter most to the findings, in the order of the diff.

        Each finding has an equal share of the space. It gets the lines at its place first, then the rest of
        that file, then the hunks that share the rarest words with it.
        """
        chosen: dict[_Candidate, set[int]] = {}
        room = max_bytes
        for position, finding in enumerate(findings):
            share = room // (len(findings) - position)
            room -= self._choose(finding, share, chosen)
        texts, last = [], None
        for candidate in (each for each in self._candidates if chosen.get(each)):
            if candidate.section is not last:
                texts.append(candidate.section.header)
                last = candidate.section
            texts += (part.text for part in _runs(candidate.hunk, chosen[candidate]))
        return "".join(texts)

    def _choose(self, finding: Finding, share: int, chosen: dict[_Candidate, set[int]]) -> int:
        """Add lines for one finding to `chosen`, and return the bytes that they take."""
        locations = [finding.location, *(source.location for source in finding.sources)]
        places = [place for place in map(parse_location, locations) if place.path]
        if finding.place:  # This path is exact, even one with spaces in it.
            rows = (
                (finding.place.first, finding.place.last or finding.place.first)
                if finding.place.first
                else None
            )
            places = [Place(finding.place.path, rows)]
        words = _words(f"{finding.summary} {finding.location or ''}")

        def rank(candidate: _Candidate) -> tuple[float, float]:
            rarity = sum(1 / self._hunks_with[word] for word in words & candidate.words)
            return min(_distances(candidate, places), default=float("inf")), -rarity

        spent = 0
        for candidate in sorted(self._candidates, key=rank):
            lines, taken = candidate.hunk.lines, chosen.get(candidate, set())
            distances = _distances(candidate, places) or [0] * len(lines)
            centre = min(range(len(lines)), key=lambda n: (distances[n], -len(words & _words(lines[n].text))))
            headers = len(f"{candidate.section.header}{candidate.hunk.header}".encode()) + _HEADER_GROWTH
            for index in sorted(set(range(len(lines))) - taken, key=lambda n: abs(n - centre)):
                cost = headers + len(lines[index].text.encode())
                if spent + cost > share:
                    return spent
                chosen.setdefault(candidate, set()).add(index)
                spent, headers = spent + cost, 0
        return spent


def _distances(candidate: _Candidate, places: Iterable[Place]) -> list[int]:
    """Return how far each line is from the nearest place, or nothing if no place is in this file."""
    file = Place(candidate.section.path)
    here = [place for place in places if not place.is_in_another_file(file)]
    if not here:
        return []
    at_lines = (Place(None, (line.new, line.new)) for line in candidate.hunk.lines)
    return [min(place.lines_from(line) or 0 for place in here) for line in at_lines]


def _runs(hunk: Hunk, indexes: set[int]) -> Iterable[Hunk]:
    for is_chosen, run in groupby(enumerate(hunk.lines), key=lambda entry: entry[0] in indexes):
        if is_chosen:
            yield hunk.part(tuple(line for _, line in run))


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W\d]\w{2,}", text))
