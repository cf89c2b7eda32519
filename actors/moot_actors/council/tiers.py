"""The arithmetic of agreement: quorum, tiers, material dissent and convergence."""

from collections.abc import Sequence
from dataclasses import dataclass

from moot_actors.council.results import Finding, Tier


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """Shares of the findings that are at majority or better."""

    settled: float = 0.5
    """Below it, an adaptive council adds a member."""
    converged: float = 0.75
    """From it on, debate may stop."""


def quorum(attempted: int) -> int:
    return max(2, -(-2 * attempted // 3))


def tier(support: int, successes: int, attempted: int) -> Tier:
    if support == successes and successes >= quorum(attempted):
        return "consensus"
    if support < 2:
        return "singleton"
    return "majority" if 2 * support > attempted else "minority"


def _dissent(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.tier in ("minority", "singleton")]


def _is_severe_or_wide(findings: Sequence[Finding], least_agreed: float) -> bool:
    dissent = _dissent(findings)
    agreed = len(findings) - len(dissent)
    return any(finding.severity == "high" for finding in dissent) or agreed < least_agreed * len(findings)


def dissent_is_material(findings: Sequence[Finding], thresholds: Thresholds) -> bool:
    return _is_severe_or_wide(findings, thresholds.settled)


def has_converged(findings: Sequence[Finding], thresholds: Thresholds) -> bool:
    """Say whether debate may stop. A high-severity finding is in dispute unless all who answered hold it."""
    if any((finding.tier, finding.severity) == ("majority", "high") for finding in findings):
        return False
    if not _dissent(findings):
        return True
    has_consensus = any(finding.tier == "consensus" for finding in findings)
    return has_consensus and not _is_severe_or_wide(findings, thresholds.converged)
