"""Every wording raised in a council, and the issue that each belongs to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from moot_actors.council.grounding import is_ungrounded
from moot_actors.council.grouping.local import group_locally
from moot_actors.council.results import Finding, Source, severity_rank, tier_rank
from moot_actors.council.tiers import tier


class Wording(NamedTuple):
    summary: str
    location: str | None

    @classmethod
    def of(cls, source: Source) -> Self:
        return cls(source.summary, source.location)


@dataclass(frozen=True)
class IssueIndex:
    """Withdrawn wordings stay in it, so that a reworded finding is grouped with its old self."""

    raised: Mapping[tuple[str, Wording], tuple[int, Source]] = field(default_factory=dict)
    """For each member and wording, the round in which it was first raised."""
    issues: Mapping[Wording, int] = field(default_factory=dict)

    @property
    def wordings(self) -> dict[Wording, Source]:
        return {wording: source for (_, wording), (_, source) in self.raised.items()}

    @property
    def has_new_wordings(self) -> bool:
        return any(wording not in self.issues for _, wording in self.raised)

    def with_sources(self, sources: Iterable[Source], round: int) -> Self:
        raised = dict(self.raised)
        for source in sources:
            raised.setdefault((source.member, Wording.of(source)), (round, source))
        return replace(self, raised=raised)

    def grouped(self, groups: Iterable[Iterable[Wording]]) -> Self:
        """Take these groups as the issues. Each keeps the oldest number that any of its wordings had."""
        group_of = {wording: number for number, group in enumerate(groups) for wording in group}
        together: dict[int | Wording, list[Wording]] = defaultdict(list)
        for wording in self.wordings:
            together[group_of.get(wording, wording)].append(wording)
        issues: dict[Wording, int] = {}
        taken: set[int] = set()
        highest = max(self.issues.values(), default=0)
        for group in together.values():
            known = {self.issues[wording] for wording in group if wording in self.issues} - taken
            number = min(known, default=highest + 1)
            highest = max(highest, number)
            taken.add(number)
            issues.update(dict.fromkeys(group, number))
        return replace(self, issues=issues)

    def grouped_locally(self, *, keep_issues: bool) -> Self:
        """With `keep_issues` only the new wordings are placed, each with a known one that reads like it."""
        # A member raises an issue once a round, so its rounds count as different speakers.
        sources = [
            source.model_copy(update={"member": f"{source.member} {round}"}) if round else source
            for round, source in self.raised.values()
        ]
        groups = [[Wording.of(sources[index]) for index in group] for group in group_locally(sources)]
        if not keep_issues:
            return self.grouped(groups)
        kept: dict[int | Wording, list[Wording]] = defaultdict(list)
        for group in groups:
            home = next((self.issues[wording] for wording in group if wording in self.issues), group[0])
            for wording in group:
                kept[self.issues.get(wording, home)].append(wording)
        return self.grouped(kept.values())

    def findings(
        self, held: Sequence[Source], successes: int, attempted: int, evidence: str
    ) -> list[Finding]:
        """Tier the findings that members hold now. `evidence` is all that they were shown."""
        independent: dict[int, set[str]] = defaultdict(set)
        for (member, wording), (round, _) in self.raised.items():
            if round == 0:
                independent[self.issues[wording]].add(member)
        by_issue: dict[int, list[Source]] = defaultdict(list)
        for source in held:
            by_issue[self.issues[Wording.of(source)]].append(source)
        findings = []
        for number, sources in sorted(by_issue.items()):
            members = list(dict.fromkeys(source.member for source in sources))
            by_severity = sorted(sources, key=lambda source: severity_rank(source.severity))
            findings.append(
                Finding(
                    id=f"I{number}",
                    tier=tier(len(members), successes, attempted),
                    support=len(members),
                    attempted=attempted,
                    first_round_support=len(independent[number]),
                    members=members,
                    severity=by_severity[0].severity,
                    category=by_severity[0].category,
                    location=next((s.location for s in by_severity if s.location), None),
                    summary=by_severity[0].summary,
                    suggested_fix=next((s.suggested_fix for s in by_severity if s.suggested_fix), None),
                    ungrounded=any(is_ungrounded(source, evidence) for source in sources),
                    sources=sources,
                )
            )
        return in_report_order(findings)


def in_report_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(
        findings,
        key=lambda f: (tier_rank(f.tier), severity_rank(f.severity), -f.support),
    )


def next_number(findings: Iterable[Finding]) -> int:
    """Return the first number after those in the findings' ids, such as `I3`, or `I3.2` in part 2."""
    return 1 + max((int(finding.id[1:].partition(".")[0]) for finding in findings), default=0)
