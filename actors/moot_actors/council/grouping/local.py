"""Decide, without a model, which findings are one issue."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product

from moot_actors.council.grouping.similarity import Pair, profile, similarities
from moot_actors.council.results import Finding, Source

THRESHOLD = 0.16
"""The average similarity at which two groups are one issue."""
THRESHOLD_ACROSS = 0.4
"""The same across parts or reviews. No clerk sees those pairs, and a wrong match would hide a finding."""


def group_locally(sources: Sequence[Source], threshold: float = THRESHOLD) -> list[list[int]]:
    """Groups of indexes into `sources`, with every index once.

    The order of `sources` has no bearing on what is grouped. Findings with the same summary and location
    are always together. Otherwise a member who lists two findings is taken to mean two issues.
    """
    copies = defaultdict(list)
    for index in sorted(range(len(sources)), key=lambda index: _sort_key(sources[index])):
        copies[_wording(sources[index])].append(index)
    wordings = list(copies.values())
    profiles = [profile(sources[indexes[0]]) for indexes in wordings]
    authors = [{sources[index].member for index in indexes} for indexes in wordings]

    def may_join(a: int, b: int) -> bool:
        one, other = profiles[a], profiles[b]
        contradict = one.advice * other.advice < 0
        return authors[a].isdisjoint(authors[b]) and not (
            contradict or one.place.is_in_another_file(other.place)
        )

    groups = _link_by_average(len(wordings), similarities(profiles), may_join, threshold)
    return sorted(sorted(index for wording in group for index in wordings[wording]) for group in groups)


def same_issues(lists: Sequence[Sequence[Finding]]) -> list[list[Finding]]:
    """Group findings across the parts of a diff, or across reviews. One list holds distinct issues."""
    findings = [(number, finding) for number, each in enumerate(lists) for finding in each]
    sources = [
        Source(
            member=str(number),
            summary=finding.summary,
            severity=finding.severity,
            category=finding.category,
            location=finding.location,
        )
        for number, finding in findings
    ]
    return [[findings[index][1] for index in group] for group in group_locally(sources, THRESHOLD_ACROSS)]


def _wording(source: Source) -> tuple[str, str]:
    return " ".join(source.summary.casefold().split()), (source.location or "").strip()


def _sort_key(source: Source) -> tuple[str, ...]:
    return *_wording(source), source.summary, source.suggested_fix or "", source.category, source.member


def _link_by_average(
    size: int, scores: dict[Pair, float], may_join: Callable[[int, int], bool], threshold: float
) -> list[list[int]]:
    """Joins the closest two groups until none are close enough. Each join makes a group with a new number."""
    groups = {item: [item] for item in range(size)}
    totals: list[dict[int, float]] = [{} for _ in groups]
    queue: list[tuple[float, int, int]] = []

    def link(a: int, b: int, total: float) -> None:
        totals[a][b] = totals[b][a] = total
        if (average := total / (len(groups[a]) * len(groups[b]))) >= threshold:
            heapq.heappush(queue, (-average, a, b))

    for (a, b), score in scores.items():
        link(a, b, score)
    while queue:
        _, a, b = heapq.heappop(queue)
        if a in groups and b in groups and all(may_join(*pair) for pair in product(groups[a], groups[b])):
            joined = len(totals)
            totals.append({})
            groups[joined] = groups.pop(a) + groups.pop(b)
            for other in (totals[a].keys() | totals[b].keys()) & groups.keys():
                link(other, joined, totals[a].get(other, 0) + totals[b].get(other, 0))
    return list(groups.values())
