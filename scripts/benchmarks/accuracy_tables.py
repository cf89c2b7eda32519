"""The figures that `scripts/bench accuracy` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import sqrt
from statistics import NormalDist, mean

from benchmarks.harness import Table, against
from benchmarks.trials import Trial
from moot_records.wording import count

ALONE, TOGETHER, ADAPTIVE = "alone", "together", "adaptive"
MAX_WRONG_SHARE = 0.05
MIN_ACCEPTED_SHARE = 0.9


@dataclass(frozen=True)
class Delivery:
    """What one way of working made of one task."""

    is_right: bool | None
    """None if it delivered no patch."""
    tokens: int


@dataclass(frozen=True)
class FirstPatch:
    is_right: bool
    passes_checks: bool
    is_accepted: bool


def report(name: str, trials: Sequence[Trial]) -> str:
    tasks = len({trial.task for trial in trials})
    parts = [f"## {name or 'All tasks'}: {count(tasks, 'task')}", _by_task(trials)]
    if patches := list(_first_patches(trials)):
        parts.append(_by_patch(patches))
    parts.append(_small_repairs(trials))
    return "\n\n".join(map(str, parts)) + "\n"


def share(part: int, whole: int) -> str:
    """Return the share with its 95% Wilson interval, which stays meaningful at 0 of a few."""
    if not whole:
        return "0 of 0"
    z = NormalDist().inv_cdf(0.975)
    middle = (part + z**2 / 2) / (whole + z**2)
    margin = z * sqrt(part * (whole - part) / whole + z**2 / 4) / (whole + z**2)
    return f"{part} of {whole}, {part / whole:.0%} ({abs(middle - margin):.0%} to {middle + margin:.0%})"


def _by_task(trials: Sequence[Trial]) -> Table:
    ways: dict[str, list[Delivery]] = {}
    for trial in trials:
        if trial.arm.startswith(ALONE):
            ways.setdefault(f"`{trial.result.contestants[0].id}` alone", []).append(_unchecked(trial))
    for arm, label in ((TOGETHER, "An arena of all"), (ADAPTIVE, "An adaptive arena")):
        if deliveries := [_accepted(trial) for trial in trials if trial.arm == arm]:
            ways[label] = deliveries
    rows = []
    for label, deliveries in ways.items():
        outcomes = [delivery.is_right for delivery in deliveries]
        counts = [str(outcomes.count(outcome)) for outcome in (True, False, None)]
        rows.append([label, *counts, f"{round(mean(delivery.tokens for delivery in deliveries), -3):,.0f}"])
    return Table(["", "Right", "Wrong", "Nothing delivered", "Tokens a task"], rows)


def _unchecked(trial: Trial) -> Delivery:
    contestant, tokens = trial.result.contestants[0], trial.tokens.get("implement", 0)
    if not contestant.commit or not contestant.changed_files:
        return Delivery(None, tokens)
    # The hidden tests replace the patch's own, but a patch that leaves the suite failing cannot be merged.
    return Delivery(trial.is_right[contestant.commit] and contestant.verification != "fail", tokens)


def _accepted(trial: Trial) -> Delivery:
    result, tokens = trial.result, sum(trial.tokens.values())
    winner = next((each for each in result.contestants if each.id == result.winner), None)
    if winner and winner.commit and result.decision == "accepted":
        return Delivery(trial.is_right[winner.commit], tokens)
    return Delivery(None, tokens)


def _first_patches(trials: Sequence[Trial]) -> Iterator[FirstPatch]:
    for trial in trials:
        if trial.arm.startswith(ALONE) and (is_right := _unchecked(trial).is_right) is not None:
            contestant = trial.result.contestants[0]
            yield FirstPatch(is_right, contestant.verification == "pass", contestant.decision == "accepted")


def _by_patch(patches: Sequence[FirstPatch]) -> Table:
    right_in_all = sum(patch.is_right for patch in patches)
    gates = {
        "No gate": list(patches),
        "The checks": [patch for patch in patches if patch.passes_checks],
        "The checks and the examiner": [patch for patch in patches if patch.is_accepted],
    }
    rows = []
    for label, accepted in gates.items():
        right = sum(patch.is_right for patch in accepted)
        wrong = len(accepted) - right
        rows.append([label, share(wrong, len(accepted)), share(right, right_in_all)])
    # The targets are for the last gate, which is Moot's.
    rows[-1][1] = against(rows[-1][1], wrong <= MAX_WRONG_SHARE * len(accepted))
    rows[-1][2] = against(rows[-1][2], right >= MIN_ACCEPTED_SHARE * right_in_all)
    return Table(["Each patch by itself", "Accepted patches that are wrong", "Right patches accepted"], rows)


def _small_repairs(trials: Sequence[Trial]) -> str:
    """Say what came of the rounds in which the author of an accepted patch fixed its smaller faults."""
    changes = [
        (trial.is_right[before.commit], trial.is_right[after.commit])
        for trial in trials
        for contestant in trial.result.contestants
        for before, after in pairwise(contestant.rounds)
        if before.decision == after.decision == "accepted" and before.commit and after.commit
    ]
    return (
        f"Accepted repairs of small faults: {len(changes)}. They made {changes.count((False, True))} wrong "
        f"patches right, and {changes.count((True, False))} right patches wrong."
    )
