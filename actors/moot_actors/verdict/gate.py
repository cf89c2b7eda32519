"""The gate: whether a council's review passes. `--fail-on` and a campaign's review both use it.

A review passes only if no finding reaches the bar and nothing is missing that could have made one reach it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self, get_args

from moot_actors.council.results import (
    ISSUES_ASKED_FOR,
    CouncilResult,
    Finding,
    Severity,
    Tier,
    severity_rank,
    tier_rank,
)
from moot_actors.council.tiers import tier
from moot_records.wording import count
from moot_sandbox.git.program import list_paths

_TIERS: tuple[Tier, ...] = get_args(Tier)
_SEVERITIES: tuple[Severity, ...] = get_args(Severity)


@dataclass(frozen=True)
class FailOn:
    """The bar: the weakest tier and the lowest severity that fail a review."""

    tier: Tier
    severity: Severity = "low"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `TIER` or `TIER:SEVERITY`. Raises `ValueError`, with the choices."""
        wanted = text.strip().lower()
        for each_tier in _TIERS:
            for severity in _SEVERITIES:
                bar = cls(each_tier, severity)
                if str(bar) in (wanted, f"{wanted}:low"):
                    return bar
        raise ValueError(
            f"--fail-on takes TIER or TIER:SEVERITY, such as majority:high, not {text!r}. "
            f"The tiers are {', '.join(_TIERS)}; the severities are {', '.join(_SEVERITIES)}."
        )

    def __str__(self) -> str:
        return f"{self.tier}:{self.severity}"

    def covers_severity(self, severity: Severity) -> bool:
        return severity_rank(severity) <= severity_rank(self.severity)

    def covers_tier(self, tier: Tier) -> bool:
        return tier_rank(tier) <= tier_rank(self.tier)

    def is_reached_by(self, finding: Finding) -> bool:
        """A confirmed finding counts at any tier, and a cleared or dismissed one at none."""
        is_supported = finding.is_confirmed or (finding.stands and self.covers_tier(finding.tier))
        return is_supported and self.covers_severity(finding.severity)


@dataclass(frozen=True)
class Doubt:
    """One reason why the gate cannot tell."""

    reason: str
    """A clause, without a capital or a full stop."""
    is_outage: bool = False
    """Whether a model failed to answer, so that the same review may settle it when run again."""
    findings: tuple[Finding, ...] = ()
    """The findings that are in doubt, if it is about particular ones."""


@dataclass(frozen=True)
class GateVerdict:
    bar: FailOn
    reached: tuple[Finding, ...] = ()
    doubts: tuple[Doubt, ...] = ()

    @property
    def outcome(self) -> Literal["reached", "cannot_tell", "passed"]:
        """A finding that reached the bar fails the review, whatever else is in doubt."""
        if self.reached:
            return "reached"
        return "cannot_tell" if self.doubts else "passed"

    @property
    def is_outage(self) -> bool:
        """Whether failed model calls are all that keeps the gate from deciding."""
        return self.outcome == "cannot_tell" and all(doubt.is_outage for doubt in self.doubts)

    @property
    def reason(self) -> str:
        if self.reached:
            return f"{count(len(self.reached), 'finding')} reached {self.bar}: {_ids(self.reached)}."
        if self.doubts:
            return f"The gate cannot pass: {'; '.join(doubt.reason for doubt in self.doubts)}."
        return f"No finding reached {self.bar}."


def apply_gate(result: CouncilResult, bar: FailOn) -> GateVerdict:
    if result.status != "ok":
        is_outage = result.status == "incomplete" and result.missing_answers > 0
        return GateVerdict(bar, doubts=(Doubt(f"the review's status is {result.status}", is_outage),))
    severe = [finding for finding in result.findings if bar.covers_severity(finding.severity)]
    reached = [finding for finding in severe if bar.is_reached_by(finding)]
    below_the_bar = [finding for finding in severe if not bar.is_reached_by(finding)]
    doubts = (
        *_unreviewed(result),
        *_undercounted(result, bar),
        *_unchecked(result, below_the_bar),
        *_short_of_votes(result, below_the_bar, bar),
        *_disputed(severe),
    )
    return GateVerdict(bar, tuple(reached), doubts)


def _unreviewed(result: CouncilResult) -> Iterator[Doubt]:
    if result.unread:
        paths = list_paths(file.path for file in result.unread)
        yield Doubt(f"changes in {paths} were not reviewed (use --exclude for files that need no review)")
    if result.lacks_quorum:
        yield Doubt("too few members answered for a quorum", is_outage=True)
    for part in result.parts:
        if part.status != "ok":
            yield Doubt(f"part {part.number} is {part.status}", is_outage=part.status == "incomplete")
    for each in result.passes:
        if each.status != "ok":
            what = "failed" if each.status == "failed" else "was skipped"
            yield Doubt(f"the {each.name} pass {what}: {each.error}", is_outage=each.status == "failed")


def _undercounted(result: CouncilResult, bar: FailOn) -> Iterator[Doubt]:
    if result.clerk.status in ("failed", "skipped"):
        yield Doubt(
            "the clerk did not group the findings, so agreement may be undercounted",
            is_outage=result.clerk.status == "failed",
        )
    for member in result.members_with_full_lists(bar.severity):
        yield Doubt(
            f"{member} filled its list of {ISSUES_ASKED_FOR} findings, so agreement may be undercounted"
        )


def _unchecked(result: CouncilResult, below_the_bar: Sequence[Finding]) -> Iterator[Doubt]:
    """The fact check could have confirmed any of these. With the check turned off, votes alone decide."""
    status = result.fact_checker.status
    unchecked = tuple(finding for finding in below_the_bar if finding.is_unchecked)
    if unchecked and status != "disabled":
        cause = {"failed": "failed", "skipped": "was skipped"}.get(status, "was incomplete")
        reason = f"the fact check {cause}, which left {_ids(unchecked)} unchecked"
        yield Doubt(reason, is_outage=status != "skipped", findings=unchecked)


def _short_of_votes(result: CouncilResult, below_the_bar: Sequence[Finding], bar: FailOn) -> Iterator[Doubt]:
    """The members that did not answer could have brought any of these to the bar."""
    missing = result.missing_answers
    if not missing:
        return
    short = tuple(
        finding
        for finding in below_the_bar
        if finding.stands
        and bar.covers_tier(tier(finding.support + missing, finding.attempted, finding.attempted))
    )
    if short:
        reason = f"{_ids(short)} could have reached {bar} if every member had answered"
        yield Doubt(reason, is_outage=True, findings=short)


def _disputed(severe: Sequence[Finding]) -> Iterator[Doubt]:
    if disputed := tuple(finding for finding in severe if finding.is_disputed):
        reason = (
            f"the fact check cleared {_ids(disputed)}, which every member raised "
            "(if the check is right, use `moot dismiss`)"
        )
        yield Doubt(reason, findings=disputed)


def _ids(findings: Sequence[Finding]) -> str:
    return ", ".join(finding.id for finding in findings)
