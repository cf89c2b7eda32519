"""What the checks on the base commit mean for the whole run."""

from collections.abc import Iterator

from moot_actors.arena.implement.jobs import CommitChecks
from moot_actors.arena.implement.verification.comparison import describe, newly_failing, shown_alone
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.arena.results import Check
from moot_records.wording import listed
from moot_sandbox.check_records import CheckRun, Obstacle

_REMEDY = (
    "Checks see the worktree, your PATH and the programs that they name by full path. "
    "Install what is missing, build it with modes.arena.setup, or name the checks with --verify."
)


def why_unusable(baseline: CommitChecks, policy: VerificationPolicy) -> str | None:
    """Why no patch could be verified, so that the run should stop."""
    if baseline.setup_failure:
        return f"Setup failed on the base commit: {baseline.setup_failure}"
    cannot_start = any(run.spec.essential and run.status == "unavailable" for run in baseline.runs)
    certain = [each for each in baseline.obstacles if each.certain]
    if certain and not (policy.allow_known_failures and baseline.some_test_passes and not cannot_start):
        return " ".join(
            ["The checks fail on the base commit because of the sandbox.", *map(_describe, certain)]
        )
    if baseline.skips_acceptance:
        return (
            "The checks do not run the acceptance tests. Put them where the project's tests are, as in "
            "--acceptance PATH:tests, or name a command that runs them with --verify."
        )
    for run in baseline.runs:
        if run.spec.essential and run.status == "unavailable":
            problem = f"`{run.spec.command}` cannot start on the base commit: {run.cause.rstrip('.')}."
            return " ".join(
                filter(None, [problem, *(map(_describe, baseline.obstacles)), _REMEDY, _withheld(baseline)])
            )
    return None


def with_acceptance(visible: CommitChecks, whole: CommitChecks) -> CommitChecks:
    """Mark in the base's `whole` report what the acceptance tests add to the `visible` one."""
    runs, signs = [], []
    for run in whole.runs:
        alone = visible.run_of(run.spec.name)
        added = newly_failing(alone, run)
        adds_failures = added or (run.status != "pass" and (alone is None or alone.status != run.status))
        runs.append(
            run.model_copy(update={"required": added}) if adds_failures and run.spec.essential else run
        )
        if run.spec.essential:
            is_same = alone and alone.tests and run.tests and _counts(alone) == _counts(run)
            signs.append(adds_failures or not is_same)
    notes = []
    if all(run.required is None for run in runs):
        notes.append("The acceptance tests pass on the base too, so they cannot show that the task was done.")
    return whole.model_copy(
        update={"runs": runs, "skips_acceptance": not any(signs), "notes": [*whole.notes, *notes]}
    )


def _counts(run: CheckRun) -> tuple[int, int]:
    return (run.tests.executed, len(run.tests.failed)) if run.tests else (0, 0)


def baseline_notes(baseline: CommitChecks) -> Iterator[str]:
    yield from baseline.notes
    yield from map(_describe, baseline.obstacles)
    if baseline.import_doubt:
        yield f"The checks may not run the worktree's own code: {baseline.import_doubt}"
    yield from baseline.weak_evidence
    not_counted: dict[str, list[str]] = {}
    for run in baseline.runs:
        if run.status == "unavailable" and not run.spec.essential:
            not_counted.setdefault(describe(run), []).append(run.spec.name)
    for reason, names in not_counted.items():
        subject = "is not counted, because it" if len(names) == 1 else "are not counted, because each"
        yield f"{listed(names, len(names))} {subject} {reason}"
    for run in baseline.runs:
        if run.status == "timeout":
            yield f"{run.spec.name} timed out on the base commit: it {run.cause}."
        if run.flaky:
            yield f"Flaky on the base commit, and counted as passing: {listed(run.flaky)}."
        if (
            run.spec.essential
            and run.status in ("fail", "timeout")
            and run.missing
            and not baseline.obstacles
        ):
            found = f"On the base commit, {run.spec.name} is missing something: {run.missing}."
            yield " ".join(filter(None, [found, _withheld(baseline)]))


def baseline_checks(baseline: CommitChecks) -> list[Check]:
    return [
        shown_alone(run, counted=run.spec.essential or run.status != "unavailable") for run in baseline.runs
    ]


def _describe(obstacle: Obstacle) -> str:
    return f"{obstacle.cause} {obstacle.remedy}"


def _withheld(baseline: CommitChecks) -> str:
    if not baseline.withheld:
        return ""
    return (
        f"A worktree lacks these ignored paths: {listed(baseline.withheld, 8)}. "
        "List in .worktreeinclude any that the checks need."
    )
