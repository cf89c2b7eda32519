"""When a campaign's winner may land, and when the campaign gives up."""

from collections.abc import Sequence
from dataclasses import dataclass

from moot_actors.arena.results import ArenaResult, Contestant
from moot_actors.calls.budget import NO_ROOM
from moot_actors.campaign.results import BestAttempt

# A fault of the surroundings will not pass by itself, while hard tasks may well come in a row.
MOST_OUTAGES = 3
MOST_LOSSES = 5


@dataclass(frozen=True)
class Cause:
    """Tasks with equal causes failed for one reason."""

    kind: str
    is_outage: bool = False
    """Whether it lies in the providers, the checks or the machine, and not in the task."""


def fit_to_land(arena: ArenaResult) -> Contestant | None:
    """Return the winner, if it has evidence or is the judge's choice."""
    by_id = {each.id: each for each in arena.contestants}
    if (winner := by_id.get(arena.winner or "")) is None:
        return None
    chosen = by_id.get(arena.judge.choice or "")
    # Of identical patches, the judge is shown one.
    is_chosen = chosen is not None and chosen.diff == winner.diff
    return winner if is_chosen or (winner.evidence in ("fixed", "tested") and not winner.flags) else None


def why_not(arena: ArenaResult) -> tuple[str, Cause]:
    """Say why an arena gave nothing that is fit to land."""
    failures = [each for each in arena.contestants if each.status not in ("ok", "timeout")]
    if arena.status not in ("ok", "no_winner"):
        return arena.message, Cause(arena.status, is_outage=arena.status != "context_rejected")
    if len(failures) == len(arena.contestants):
        kinds = " ".join(sorted({each.error_kind or each.status for each in failures}))
        return f"No contestant finished. {failures[0].id}: {failures[0].error}", Cause(kinds, is_outage=True)
    if arena.judge.error and any(
        each.verification in ("pass", "changed_checks") for each in arena.contestants
    ):
        # The budget leaves the same room for every task, so only a spend cap is worth stopping for.
        is_capped = arena.judge.status == "skipped" and arena.judge.error != NO_ROOM
        kind = "spend_exhausted" if is_capped else "judge"
        return f"It needed the judge, who gave no ruling: {arena.judge.error}", Cause(kind, is_outage=True)
    if arena.winner:
        reason = f"{arena.winner} broke nothing, but no test shows that it works and no judge chose it."
        if any(each.flags for each in arena.contestants if each.id == arena.winner):
            reason = f"{arena.winner} seems to game the tests, and no judge chose it."
        return reason, Cause("no evidence")
    verdicts = {each.verification if each.changed_files else "no change" for each in arena.contestants}
    return arena.message, Cause(" ".join(sorted(verdicts)))


def best_attempt(arena: ArenaResult) -> BestAttempt | None:
    if (best := next((each for each in arena.contestants if each.changed_files), None)) is None:
        return None
    return BestAttempt(
        run_id=arena.run_id,
        contestant=best.id,
        verification=best.verification,
        branch=best.branch,
        commit=best.commit,
    )


def hopeless_streak(causes: Sequence[Cause | None]) -> int:
    """Return how many of the latest tasks failed for one cause, if that is enough to stop for, or else 0."""
    if not causes or (last := causes[-1]) is None:
        return 0
    most = MOST_OUTAGES if last.is_outage else MOST_LOSSES
    return most if causes[-most:] == [last] * most else 0
