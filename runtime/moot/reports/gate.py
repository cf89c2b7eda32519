"""The rule behind `--fail-on TIER[:SEVERITY]`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from moot.errors import UsageError
from moot.reports.figures import count
from moot_actors.council.results import CouncilResult, Finding, Severity, Tier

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
        supported = _TIERS.index(finding.tier) <= _TIERS.index(self.tier)
        return supported and _SEVERITIES.index(finding.severity) <= _SEVERITIES.index(self.severity)


@dataclass(frozen=True)
class Verdict:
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


def apply_gate(result: CouncilResult, fail_on: FailOn) -> Verdict:
    """A finding that reached the bar counts even in a weakened council, but the lack of one does not."""
    if result.status != "ok":
        return Verdict("weakened", f"The gate cannot pass: the status is {result.status}.")
    if reached := [finding.id for finding in result.findings if fail_on.is_reached_by(finding)]:
        return Verdict(
            "reached", f"{count(len(reached), 'finding')} reached {fail_on}: {', '.join(reached)}."
        )
    if weaknesses := list(_weaknesses(result)):
        return Verdict("weakened", f"The gate cannot pass: {'; '.join(weaknesses)}.")
    return Verdict("passed", f"No finding reached {fail_on}.")


def _weaknesses(result: CouncilResult) -> Iterator[str]:
    if result.low_coverage or any(part.low_coverage for part in result.parts):
        yield "fewer members than quorum answered"
    if result.clerk.status in ("failed", "skipped"):
        yield "the clerk did not group the findings, so agreement may be undercounted"
    yield from (f"part {part.number} is {part.status}" for part in result.parts if part.status != "ok")
