"""Match findings across the parts of a split diff, or across reviews."""

from collections.abc import Sequence

from moot_actors.council.grouping.local import group_locally
from moot_actors.council.results import Finding, Source

# No clerk sees these pairs, and a wrong match would hide a finding, so it takes more than within a council.
THRESHOLD = 0.4


def same_issues(lists: Sequence[Sequence[Finding]]) -> list[list[Finding]]:
    """Group findings that are one issue. Within one list, they are taken to be different issues."""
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
    return [[findings[index][1] for index in group] for group in group_locally(sources, THRESHOLD)]
