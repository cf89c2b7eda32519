"""How alike two findings are, from their words and their places."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations

from moot_actors.council.locations import parse_location
from moot_actors.council.results import Source
from moot_actors.council.terms import names, terms

MAX_CHARACTERS = 600
MAX_HOLDERS = 64
NEARBY_BONUS = 0.12
NEARBY_LINES = 5

Pair = tuple[int, int]


def similarities(sources: Sequence[Source]) -> dict[Pair, float]:
    """A score for each pair that shares a term, lower index first."""
    places = [parse_location(source.location) for source in sources]
    texts = [f"{s.summary[:MAX_CHARACTERS]} {(s.suggested_fix or '')[:MAX_CHARACTERS]}" for s in sources]
    scores = _cosines([Counter(terms(text) + names(text)) for text in texts])
    for a, b in scores:
        if places[a].is_in_another_file(places[b]):
            scores[a, b] = -math.inf
        elif (gap := places[a].lines_from(places[b])) is not None and gap <= NEARBY_LINES:
            scores[a, b] += NEARBY_BONUS
    return scores


def _cosines(documents: Sequence[Counter[str]]) -> dict[Pair, float]:
    holders = Counter(term for document in documents for term in document)
    postings = defaultdict(list)
    for index, document in enumerate(documents):
        weights = {term: 1 + math.log((1 + len(documents)) / (1 + holders[term])) for term in document}
        length = math.hypot(*weights.values())
        for term, weight in weights.items():
            postings[term].append((index, weight / length))
    cosines: dict[Pair, float] = defaultdict(float)
    for posting in postings.values():
        if len(posting) <= MAX_HOLDERS:
            for (a, in_a), (b, in_b) in combinations(posting, 2):
                cosines[a, b] += in_a * in_b
    return cosines
