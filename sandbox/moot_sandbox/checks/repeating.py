"""Run a check again, or only some of its tests."""

import re
from collections.abc import Awaitable, Callable, Sequence

from moot_sandbox.check_records import CheckRun, CheckSpec, Rerun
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


def can_run_alone(run: CheckRun, tests: Sequence[str]) -> bool:
    """A runner that names only its failures could not show that a selected test really ran."""
    if run.tests is None or run.tests.unnamed_passes or run.spec.name in tests:
        return False
    return _command_for(run.spec, tests) is not None


def ends_with_its_tests(spec: CheckSpec) -> bool:
    """Tell whether the command is known to do nothing after its tests, as a script might."""
    return bool(_PLAIN_RUNNER.fullmatch(spec.command))


async def repeat(
    spec: CheckSpec, rerun: Rerun, run_command: Callable[[str], Awaitable[CheckRun]]
) -> list[CheckRun]:
    """Run one batch of reruns."""
    command = (_command_for(spec, rerun.tests) if rerun.alone else None) or spec.command
    runs: list[CheckRun] = []
    while not is_complete(rerun, runs):
        runs.append(await run_command(command))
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
    if not 0 < len(tests) <= MAX_SELECTED_TESTS:
        return None
    return next(filter(None, (each.select_named_tests(spec, tests) for each in ECOSYSTEMS)), None)
