"""Deciding, without a model, which findings are one issue."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

from moot_actors.council.results import Source
from moot_actors.council.similarity import Pair, similarities

THRESHOLD = 0.2
"""The average similarity at which two groups are one issue."""
REPEAT_THRESHOLD = 0.6
"""The same, for groups that share a member: one who lists two findings usually means two issues."""


def group_locally(sources: Sequence[Source]) -> list[list[int]]:
    """Groups of indexes into `sources`, with every index once.

    The order of `sources` has no bearing on what is grouped. Findings with the same summary and location
    are always together.
    """
    copies = defaultdict(list)
    for index in sorted(range(len(sources)), key=lambda index: _sort_key(sources[index])):
        copies[_wording(sources[index])].append(index)
    wordings = list(copies.values())
    scores = similarities([sources[indexes[0]] for indexes in wordings])
    authors = [{sources[index].member for index in indexes} for indexes in wordings]
    groups = _link_by_average(scores, authors)
    return sorted(sorted(index for wording in group for index in wordings[wording]) for group in groups)


def _wording(source: Source) -> tuple[str, str]:
    return " ".join(source.summary.casefold().split()), (source.location or "").strip()


def _sort_key(source: Source) -> tuple[str, ...]:
    return *_wording(source), source.summary, source.suggested_fix or "", source.category, source.member


def _link_by_average(scores: dict[Pair, float], authors: Sequence[set[str]]) -> list[list[int]]:
    """Joins the closest two groups until none are close enough. Each join makes a group with a new number."""
    groups = {item: [item] for item in range(len(authors))}
    members = list(authors)
    totals: dict[int, dict[int, float]] = {item: {} for item in groups}
    queue: list[tuple[float, int, int]] = []

    def link(a: int, b: int, total: float) -> None:
        totals[a][b] = totals[b][a] = total
        average = total / (len(groups[a]) * len(groups[b]))
        if average >= (THRESHOLD if members[a].isdisjoint(members[b]) else REPEAT_THRESHOLD):
            heapq.heappush(queue, (-average, a, b))

    for (a, b), score in scores.items():
        link(a, b, score)
    while queue:
        _, a, b = heapq.heappop(queue)
        if a not in groups or b not in groups:
            continue
        joined = len(members)
        groups[joined] = groups.pop(a) + groups.pop(b)
        members.append(members[a] | members[b])
        totals[joined] = {}
        from_a, from_b = totals.pop(a), totals.pop(b)
        for other in (from_a.keys() | from_b.keys()) & groups.keys():
            link(other, joined, from_a.get(other, 0) + from_b.get(other, 0))
    return list(groups.values())
