"""How alike two findings are, from their words and their places.

The constants were chosen together with `scripts/benchmarks/grouping.py`. Measure again after changing one.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from moot_actors.council.grouping.terms import names, terms
from moot_actors.council.grouping.topics import direction, topics
from moot_actors.council.locations import Place, parse_location
from moot_actors.council.results import Source

FIX_WEIGHT = 0.5
TOPIC_WEIGHT = 1.5
UNSHARED_WEIGHT = 0.75
"""For a term that no other finding has, which says more about its author's style than about the issue."""
MISMATCH_FACTOR = 0.25
"""For findings about different kinds of defect, or about different identifiers."""
ONE_WORD_FACTOR = 0.5
"""One word in common is much of a short finding, and yet mostly chance."""
SAME_LINE_BONUS = 0.15
"""Less than it takes to be grouped, since one line can have several faults."""
HALVING_LINES = 5

# These two bound the work, however much the members write.
MAX_CHARACTERS = 600
MAX_FINDINGS_A_TERM = 48

Pair = tuple[int, int]


@dataclass(frozen=True)
class Profile:
    """What is compared of a finding."""

    place: Place
    weights: dict[str, float]
    names: frozenset[str]
    topics: frozenset[str]
    direction: int

    def excludes(self, other: "Profile") -> bool:
        """Whether these are two issues, however alike they read."""
        return self.direction * other.direction < 0 or self.place.is_in_another_file(other.place)


def profile(source: Source) -> Profile:
    place = parse_location(source.location)
    claim = f"{source.summary[:MAX_CHARACTERS]} {place.rest}"
    fix = (source.suggested_fix or "")[:MAX_CHARACTERS]
    named, kinds = names(claim), topics(f"{claim} {fix} {source.category[:MAX_CHARACTERS]}")
    weights = dict.fromkeys(terms(fix), FIX_WEIGHT) | dict.fromkeys(terms(claim) + named, 1.0)
    weights |= {f"#{kind}": TOPIC_WEIGHT for kind in sorted(kinds)}
    return Profile(place, weights, frozenset(named), frozenset(kinds), direction(source.summary))


def similarities(profiles: Sequence[Profile]) -> dict[Pair, float]:
    """A score for each pair that shares a term, lower index first. A place alone earns nothing."""
    cosines = _cosines([profile.weights for profile in profiles])
    return {(a, b): _adjusted(cosine, profiles[a], profiles[b]) for (a, b), cosine in cosines.items()}


def _adjusted(score: float, a: Profile, b: Profile) -> float:
    bonus = SAME_LINE_BONUS
    if a.topics.isdisjoint(b.topics) and len(a.weights.keys() & b.weights.keys()) == 1:
        score, bonus = score * ONE_WORD_FACTOR, 0
    if (gap := a.place.lines_from(b.place)) is not None:
        nearness = 0.5 ** (gap / HALVING_LINES)
        score = score * (1 + nearness) / 2 + bonus * nearness
    for mine, theirs in (a.topics, b.topics), (a.names, b.names):
        if mine and theirs and mine.isdisjoint(theirs):
            score *= MISMATCH_FACTOR
    return score


def _cosines(documents: Sequence[dict[str, float]]) -> dict[Pair, float]:
    """TF-IDF within this council, so that the words of the subject, which everyone uses, count for little."""
    holders = Counter(term for document in documents for term in document)
    rarity = {
        term: (1 + math.log((1 + len(documents)) / (1 + held))) * (UNSHARED_WEIGHT if held == 1 else 1)
        for term, held in holders.items()
    }
    postings = defaultdict(list)
    for index, document in enumerate(documents):
        vector = {term: weight * rarity[term] for term, weight in document.items()}
        length = math.hypot(*vector.values())
        for term, weight in vector.items():
            if 1 < holders[term] <= MAX_FINDINGS_A_TERM:
                postings[term].append((index, weight / length))
    cosines: dict[Pair, float] = defaultdict(float)
    for posting in postings.values():
        for (a, in_a), (b, in_b) in combinations(posting, 2):
            cosines[a, b] += in_a * in_b
    return cosines
