"""Run a check again, or only some of its tests."""

import re
from collections.abc import Awaitable, Callable, Sequence

from moot_sandbox.check_records import CheckRun, CheckSpec, Rerun, TimeLimit
from moot_sandbox.checks.by_title import fits_in_a_command, repeating_command
from moot_sandbox.ecosystems.registry import ECOSYSTEMS

# With more, the command line gets long, and the run is most of the suite anyway.
MAX_SELECTED_TESTS = 200
# A batch ends early once it has MIN_RUNS and has taken this long.
MAX_BATCH_MS = 120_000
MIN_RUNS = 2

_PLAIN_RUNNER = re.compile(
    r"(cd \S+ && )?(\w+=\S* )*((\S*python[\d.]* -m |\S*/|uv run )?(pytest|unittest)|(go|cargo|bun) test)"
    r"( [^;&|\n]*)?"
)

RunCommand = Callable[[str], Awaitable[CheckRun]]


def can_run_alone(run: CheckRun, tests: Sequence[str]) -> bool:
    if run.tests is None or run.spec.name in tests or not 0 < len(tests) <= MAX_SELECTED_TESTS:
        return False
    if run.tests.selects_by_title:
        return fits_in_a_command(tests)
    return not run.tests.unnamed_passes and _command_for(run.spec, tests) is not None


def ends_with_its_tests(spec: CheckSpec) -> bool:
    """Tell whether the command is known to do nothing after its tests, as a script might."""
    return bool(_PLAIN_RUNNER.fullmatch(spec.command))


async def repeat(spec: CheckSpec, rerun: Rerun, limit: TimeLimit, run_command: RunCommand) -> list[CheckRun]:
    """Run one batch of reruns. `limit` is that of each command."""
    command = _command_for(spec, rerun.tests) if rerun.alone else spec.command
    if command is None:
        return await _repeat_by_title(spec, rerun, limit, run_command)
    runs: list[CheckRun] = []
    while not is_complete(rerun, runs):
        runs.append(await run_command(_reseeded(command, rerun.tests)))
    return runs


def _reseeded(command: str, tests: Sequence[str]) -> str:
    """With the first run's seeds, a result that depends on them would only repeat itself."""
    for ecosystem in ECOSYSTEMS:
        command = ecosystem.reseeded_command(command, tests)
    return command


async def _repeat_by_title(
    spec: CheckSpec, rerun: Rerun, limit: TimeLimit, run_command: RunCommand
) -> list[CheckRun]:
    # The script's other steps, and the runners of other packages, must fit in the limit too.
    budget_ms = min(MAX_BATCH_MS, limit.total_ms // 5)
    runs: list[CheckRun] = []
    while not is_complete(rerun, runs):
        command = repeating_command(spec.command, rerun.tests, rerun.times - len(runs), budget_ms)
        run = await run_command(command)
        runs += _each_repetition(run)
        if not run.repetitions and (run.tests is None or run.found_no_test):
            break  # The tests are not in this tree, or cannot be selected.
    return runs


def _each_repetition(run: CheckRun) -> list[CheckRun]:
    """The status of the whole script says nothing, since the runner's own is hidden from it."""
    runs = []
    for tests in run.repetitions:
        status = "pass" if tests.executed and not tests.failed else "fail"
        share_ms = run.duration_ms // len(run.repetitions)
        runs.append(CheckRun(spec=run.spec, status=status, duration_ms=share_ms, tests=tests))
    if not runs:
        return [run]
    if run.status == "timeout":
        runs.append(run.model_copy(update={"tests": None, "repetitions": []}))
    return runs


def uncached(command: str) -> str:
    """Return the command in a form that really runs the tests that have passed before."""
    for ecosystem in ECOSYSTEMS:
        command = ecosystem.uncached_command(command)
    return command


def is_complete(rerun: Rerun, runs: Sequence[CheckRun]) -> bool:
    if len(runs) >= rerun.times or any(run.status in ("timeout", "unavailable") for run in runs):
        return True
    if len(runs) >= MIN_RUNS and sum(run.duration_ms for run in runs) > MAX_BATCH_MS:
        return True
    passed = {name for run in runs if run.tests for name in run.tests.passing(rerun.tests)}
    return rerun.until_passed and (passed >= set(rerun.tests) or any(run.status == "pass" for run in runs))


def _command_for(spec: CheckSpec, tests: Sequence[str]) -> str | None:
    return next(filter(None, (each.select_named_tests(spec, tests) for each in ECOSYSTEMS)), None)
