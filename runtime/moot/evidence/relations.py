"""Which files of a diff belong together, and what each changes, as far as their hunks tell."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from moot.evidence.sections import DEFINES, Section

# A name that more files than this define or use says nothing about any two of them.
_MOST_HOLDERS = 12
_MOST_LINES = 6


def related_pairs(sections: Sequence[Section]) -> list[tuple[int, int]]:
    """Return pairs in which one uses a name that the other defines or is named for, the surest first."""
    users: dict[str, list[int]] = defaultdict(list)
    for index, section in enumerate(sections):
        for word in {*re.findall(r"\w{3,}", section.text), *re.findall(r"[a-zA-Z0-9]{3,}", section.path)}:
            users[word].append(index)
    pairs = []
    for index, section in enumerate(sections):
        names = [(0, name) for name in set(DEFINES.findall(section.text))] + [
            (1, PurePosixPath(section.path).stem)
        ]
        for doubt, name in names:
            if len(users[name]) <= _MOST_HOLDERS:
                pairs += [(doubt, len(users[name]), index, other) for other in users[name] if other != index]
    return [(one, other) for _, _, one, other in sorted(set(pairs))]


def overview(sections: Sequence[Section], words: set[str]) -> Iterator[str]:
    """Yield a few lines on each file. Those that define one of the `words` come first."""
    for section in sorted(sections, key=lambda each: words.isdisjoint(DEFINES.findall(each.text))):
        changed = [line for hunk in section.hunks for line in hunk.lines if line.marker != " "]
        added = sum(line.marker == "+" for line in changed)
        names = ", ".join(list(dict.fromkeys(DEFINES.findall(section.text)))[: 2 * _MOST_LINES])
        signatures = [f"  {line.text.strip()[:160]}\n" for line in changed if DEFINES.search(line.text)]
        about = f"{section.path!r}: +{added} -{len(changed) - added}" + f", around {names}" * bool(names)
        yield "".join([f"{about}\n", *signatures[:_MOST_LINES]])
