"""The rule behind `--fail-on TIER[:SEVERITY]`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from moot.errors import UsageError
from moot.reports.text import one_line
from moot_actors.council.results import CouncilResult, Finding, Severity, Tier, severity_rank
from moot_actors.council.review import ISSUES_ASKED_FOR
from moot_records.wording import count
from moot_sandbox.git.program import list_paths

# Strongest first.
_TIERS: tuple[Tier, ...] = get_args(Tier)
_SEVERITIES: tuple[Severity, ...] = get_args(Severity)


@dataclass(frozen=True)
class FailOn:
    tier: Tier
    severity: Severity = "low"

    def __str__(self) -> str:
        return f"{self.tier}:{self.severity}"

    def is_reached_by(self, finding: Finding) -> bool:
        """A confirmed finding counts at any tier, and a refuted or dismissed one at none."""
        supported = finding.is_confirmed or (
            finding.stands and _TIERS.index(finding.tier) <= _TIERS.index(self.tier)
        )
        return supported and severity_rank(finding.severity) <= severity_rank(self.severity)


@dataclass(frozen=True)
class GateVerdict:
    outcome: Literal["reached", "weakened", "passed"]
    reason: str


def parse_fail_on(text: str) -> FailOn:
    """Raises `UsageError`."""
    rules = {str(rule): rule for tier in _TIERS for rule in (FailOn(tier, level) for level in _SEVERITIES)}
    rules |= {tier: FailOn(tier) for tier in _TIERS}
    if rule := rules.get(text.strip().lower()):
        return rule
    raise UsageError(
        f"--fail-on takes TIER or TIER:SEVERITY, such as majority:high, not {text!r}. "
        f"The tiers are {', '.join(_TIERS)}; the severities are {', '.join(_SEVERITIES)}."
    )


def apply_gate(result: CouncilResult, fail_on: FailOn) -> GateVerdict:
    """A finding that reached the bar counts even in a weakened council, but the lack of one does not."""
    if result.status != "ok":
        return GateVerdict("weakened", f"The gate cannot pass: the status is {result.status}.")
    if reached := [finding.id for finding in result.findings if fail_on.is_reached_by(finding)]:
        return GateVerdict(
            "reached", f"{count(len(reached), 'finding')} reached {fail_on}: {', '.join(reached)}."
        )
    if weaknesses := [*_weaknesses(result), *_full_lists(result, fail_on)]:
        return GateVerdict("weakened", f"The gate cannot pass: {'; '.join(weaknesses)}.")
    return GateVerdict("passed", f"No finding reached {fail_on}.")


def _weaknesses(result: CouncilResult) -> Iterator[str]:
    if unread := [file.path for file in result.unread]:
        paths = list_paths(map(one_line, unread))
        yield f"changed text went unread in {paths} (name with --exclude what needs no review)"
    if result.lacks_quorum:
        yield "fewer members than quorum answered"
    if result.clerk.status in ("failed", "skipped"):
        yield "the clerk did not group the findings, so agreement may be undercounted"
    yield from (f"part {part.number} is {part.status}" for part in result.parts if part.status != "ok")


def _full_lists(result: CouncilResult, fail_on: FailOn) -> Iterator[str]:
    """A member who had no room left may have held back the very finding that another raised."""
    grave = _SEVERITIES[: severity_rank(fail_on.severity) + 1]
    raised = Counter(
        (source.member, finding.part)
        for finding in result.findings
        for source in finding.sources
        if source.severity in grave
    )
    for member in dict.fromkeys(member for (member, _), n in raised.items() if n >= ISSUES_ASKED_FOR):
        yield f"{member} filled its list of {ISSUES_ASKED_FOR} findings, so agreement may be undercounted"
