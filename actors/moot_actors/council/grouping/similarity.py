"""How alike two findings are: TF-IDF over their words, and a little more for nearby lines.

Richer rules scored better on the cases that they were tuned on, and worse on others.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from moot_actors.council.grouping.terms import terms
from moot_actors.council.locations import Place, parse_location
from moot_actors.council.results import Source

SAME_LINE_BONUS = 0.15
"""This is less than it takes to be grouped, since one line can have several faults."""
HALVING_LINES = 5

# These two bound the work, however much the members write.
MAX_CHARACTERS = 600
MAX_FINDINGS_A_TERM = 48

_MORE = ("add", "enable", "increase", "raise")
_LESS = ("remove", "drop", "delete", "disable", "decrease", "reduce", "lower")

Pair = tuple[int, int]


@dataclass(frozen=True)
class Profile:
    """What is compared of a finding."""

    place: Place
    terms: frozenset[str]
    advice: int
    """1 if it opens by asking for more of something, -1 for less, and else 0."""


def profile(source: Source) -> Profile:
    place = parse_location(source.location)
    text = f"{source.summary[:MAX_CHARACTERS]} {place.rest} {(source.suggested_fix or '')[:MAX_CHARACTERS]}"
    verb = source.summary.lstrip().partition(" ")[0].lower()
    return Profile(place, frozenset(terms(text)), (verb in _MORE) - (verb in _LESS))


def similarities(profiles: Sequence[Profile]) -> dict[Pair, float]:
    """A score for each pair that shares a term, lower index first. A place alone earns nothing."""
    cosines = _cosines([profile.terms for profile in profiles])
    return {(a, b): _adjusted(cosine, profiles[a], profiles[b]) for (a, b), cosine in cosines.items()}


def _adjusted(score: float, a: Profile, b: Profile) -> float:
    gap = a.place.lines_from(b.place)
    return score if gap is None else score + SAME_LINE_BONUS * float(0.5 ** (gap / HALVING_LINES))


def _cosines(documents: Sequence[frozenset[str]]) -> dict[Pair, float]:
    """TF-IDF within this council, so that the words of the subject, which everyone uses, count for little."""
    holders = Counter(term for document in documents for term in document)
    rarity = {term: (1 + math.log((1 + len(documents)) / (1 + held))) for term, held in holders.items()}
    postings = defaultdict(list)
    for index, document in enumerate(documents):
        vector = {term: rarity[term] for term in sorted(document)}
        length = math.hypot(*vector.values())
        for term, weight in vector.items():
            if 1 < holders[term] <= MAX_FINDINGS_A_TERM:
                postings[term].append((index, weight / length))
    cosines: dict[Pair, float] = defaultdict(float)
    for posting in postings.values():
        for (a, in_a), (b, in_b) in combinations(posting, 2):
            cosines[a, b] += in_a * in_b
    return cosines
