"""Match tests whose ids differ from run to run with the same tests of another run."""

import re
from collections import defaultdict
from collections.abc import Collection

from moot_sandbox.check_records import CheckRun

_VOLATILE = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|0x[0-9a-f]+|\d*\.\d{4,}|\b[0-9a-f]{8,}\b|\d{5,}"
)


def function_of(test: str) -> str:
    """Return a test's name without its parameters, and without what looks like a random value."""
    return _VOLATILE.sub("#", test.partition("[")[0])


def unstable_functions(run: CheckRun, again: CheckRun) -> list[str]:
    """Return the test functions whose ids differ between two runs of the same code."""
    one, other = _names(run), _names(again)
    if other <= one:
        return []
    return sorted({function_of(name) for name in one - other} & {function_of(name) for name in other - one})


def aligned(run: CheckRun, earlier: CheckRun | None, unstable: Collection[str]) -> CheckRun:
    """Return `run` with each such test under the name that it had in the `earlier` run."""
    if run.tests is None or earlier is None or earlier.tests is None:
        return run

    def key(name: str) -> str:
        return function_of(name) if function_of(name) in unstable else _VOLATILE.sub("#", name)

    now, before = _names(run), _names(earlier)
    if now <= before:
        return run
    gone: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for failed, names in ((True, earlier.tests.failed), (False, earlier.tests.passed)):
        for name in reversed(names):
            if name not in now:
                gone[key(name), failed].append(name)
    renamed: dict[str, str] = {}
    # Equal outcomes are paired first, so that only a change in the number of failures counts as a change.
    for same_outcome in (True, False):
        for failed, names in ((True, run.tests.failed), (False, run.tests.passed)):
            for name in (name for name in names if name not in before and name not in renamed):
                if candidates := gone.get((key(name), failed == same_outcome)):
                    renamed[name] = candidates.pop()
    passed = [renamed.get(name, name) for name in run.tests.passed]
    failed_now = [renamed.get(name, name) for name in run.tests.failed]
    tests = run.tests.model_copy(update={"passed": passed, "failed": failed_now})
    return run.model_copy(update={"tests": tests})


def _names(run: CheckRun) -> set[str]:
    return {*run.tests.passed, *run.tests.failed} if run.tests else set()
