"""One check on a patch, read beside the same check on the base."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from moot_actors.arena.results import Check
from moot_records.wording import count, listed
from moot_sandbox.check_records import CheckRun, SingleTests
from moot_sandbox.checks.output import bare_test_name

Finding = Literal[
    "passed",
    "failed",
    "known_failures",  # it fails, but apparently only as it does on the base
    "tests_vanished",  # it passes without executing any of the tests that the base has
    "says_nothing",
]

_AS_ON_BASE = ", as on the base"


@dataclass(frozen=True)
class Comparison:
    """One check's run on a patch, with what it shows beside its run on the base."""

    base: CheckRun
    run: CheckRun
    finding: Finding
    detail: str

    @property
    def sentence(self) -> str:
        if self.fails_acceptance:
            return f"{self.run.spec.name} fails the acceptance tests: {self.detail.removesuffix(_AS_ON_BASE)}"
        return f"{self.run.spec.name}: {self.detail}"

    @property
    def fails_acceptance(self) -> bool:
        required = self.base.required
        if required is None or self.run.status == "pass":
            return False
        return not (required and self.run.tests) or not set(required).isdisjoint(self.run.failed_tests)

    @property
    def fixed_tests(self) -> list[str]:
        before, after = self.base.tests, self.run.tests
        if not before or not after:
            return []
        loads_more = after.executed > before.executed
        loaded = [name for name in before.unloaded if loads_more and name not in after.failed]
        fixed = dict.fromkeys([*after.passing(before.failed), *loaded])
        unproven = {*self._failures_skipped, *self.run.flaky}
        return [name for name in fixed if name not in unproven]

    @property
    def _failures_skipped(self) -> list[str]:
        """Those of the base's failures that are now skipped, wholly or in part. One may be a whole file."""
        before, after = self.base.tests, self.run.tests
        if not before or not after:
            return []
        new = set(after.skipped) - set(before.skipped)
        new |= {_function(name) for name in new}
        return [name for name in before.failed if name in new]

    @property
    def turned_green(self) -> bool:
        """A hook does not count, since it may have made the fix itself."""
        was_red = self.base.status in ("fail", "timeout") and not self.base.found_no_test
        if self.base.failed_tests and set(self.base.failed_tests) <= set(self.run.flaky):
            return False
        is_green = self.run.status == "pass" and self.finding == "passed"
        return was_red and is_green and not self._failures_skipped and not self.run.spec.hook

    def tests_lost(
        self, *, by_name: bool, in_source: bool = False, restored: CheckRun | None = None
    ) -> str | None:
        """Say which of the base's tests were not executed, or return None if all were.

        A name may be made from the source, and change with it. So a test's parameters are left out of its
        name. Unless `by_name`, a loss is a drop in the number of tests, or a failing test that is gone, or
        any that is gone where the tests are `in_source`. They may then have moved to another module.

        `restored` is the same check with the base's tests. A name that is gone there too was not removed by
        the patch's edits to the tests. It may be drawn at random in each run, unless it was `in_source`.
        """
        before, after = self.base.tests, self.run.tests
        if not before or not after:
            return None
        if self._failures_skipped:
            return listed(self._failures_skipped)
        fewer = before.executed - after.executed
        if before.unnamed_passes or after.unnamed_passes:
            return count(fewer, "test") if fewer > 0 else None
        gone = _functions(before) - _functions(after)
        if fewer > 0:
            return listed(list(gone)) or None
        if by_name:
            if not in_source and restored and restored.tests and restored.tests.executed >= before.executed:
                gone -= _functions(before) - _functions(restored.tests)
            return listed(list(gone)) or None
        arrived = {bare_test_name(name) for name in _functions(after) - _functions(before)}
        failing = {_function(name) for name in before.failed}
        return (
            listed([n for n in gone if (in_source or n in failing) and bare_test_name(n) not in arrived])
            or None
        )

    def shown(self, *, counted: bool, fixed: list[str]) -> Check:
        """Return the check as the result shows it, with the tests that the patch fixed and broke."""
        passed_before = self.base.tests.passing(self.run.failed_tests) if self.base.tests else []
        check = shown_alone(self.run, counted=counted)
        return check.model_copy(
            update={
                "status": "fail" if self.finding == "tests_vanished" else check.status,
                "detail": self.detail,
                "fixed": fixed,
                "broke": passed_before,
            }
        )


def _function(test: str) -> str:
    """Without its parameters."""
    return test.partition("[")[0]


def _functions(tests: SingleTests) -> Counter[str]:
    executed = (name for name in tests.failed + tests.passed if name not in tests.unloaded)
    return Counter(_function(name) for name in executed)


def shown_alone(run: CheckRun, *, counted: bool) -> Check:
    """Return a run as the result shows it, with no comparison to the base."""
    return Check(
        name=run.spec.name,
        kind=run.spec.kind,
        command=run.spec.command,
        status=run.status,
        counted=counted,
        detail=describe(run),
        duration_ms=run.duration_ms,
        tests_run=run.tests.executed if run.tests else None,
        failed=run.failed_tests,
        flaky=run.flaky,
        output_tail=run.output_tail,
    )


def describe(run: CheckRun) -> str:
    """Say in a few words how a run ended."""
    if run.status == "unavailable":
        return f"could not start: {run.cause}"
    if run.found_no_test:
        return "executed no test"
    if run.status == "pass":
        passed = f"{count(run.tests.executed, 'test')} passed" if run.tests else "passed"
        reused = f" (not run again: {count(run.reused_packages, 'unaffected package')})"
        return passed + reused if run.reused_packages else passed
    if run.tests and not run.tests.failed:
        return f"{run.cause}, after {count(run.tests.executed, 'test')} passed"
    names = f": {listed(run.failed_tests)}" if run.failed_tests else ""
    return run.cause + names + (f" ({run.missing})" if run.missing else "")


def newly_failing(base: CheckRun | None, run: CheckRun) -> list[str]:
    """Return the tests that fail in `run` and did not fail on the base."""
    known = set(base.failed_tests if base else ())
    return [name for name in run.failed_tests if name not in known]


def unreached(run: CheckRun, names: Sequence[str]) -> list[str]:
    """Return those of `names` that have no result, unless one failed or a file did not load."""
    tests = run.tests
    if not tests or tests.unloaded or tests.unnamed_passes or set(names) & {*tests.failed}:
        return []
    reported = {*tests.passed, *tests.skipped}
    return [name for name in names if name not in reported]


def compare(base: CheckRun, run: CheckRun) -> Comparison:
    """Compare tests by their names, and a lint or type check by its diagnostics."""
    base = base.with_failures(run.fails_on_base_now)
    judge = _compare_tests if run.spec.essential else _compare_diagnostics
    return Comparison(base, run, *judge(base, run))


def _compare_tests(base: CheckRun, run: CheckRun) -> tuple[Finding, str]:
    base_has_tests = base.tests is not None and not base.found_no_test
    if base_has_tests and run.status == "pass" and (run.tests is None or run.found_no_test):
        return "tests_vanished", "executed no test, though the base has some"
    if run.found_no_test and (run.status == "pass" or base.found_no_test):
        return "says_nothing", describe(run)
    if run.status == "pass":
        return "passed", describe(run)
    # A suite that was stopped has not run its other tests, so a timeout is never a known failure.
    as_on_base = run.status == base.status != "timeout" and bool(run.failed_tests) == bool(base.failed_tests)
    if as_on_base and not newly_failing(base, run):
        return "known_failures", describe(run) + _AS_ON_BASE
    return "failed", describe(run)


def _compare_diagnostics(base: CheckRun, run: CheckRun) -> tuple[Finding, str]:
    if base.status == "unavailable":
        return "says_nothing", f"not installed ({base.cause})"
    if run.status == "pass":
        return "passed", describe(run)
    if base.status != "pass" and not base.diagnostics:
        return "says_nothing", f"{describe(run)}; it fails on the base too, with nothing to compare"
    if not run.diagnostics:
        return "failed", describe(run)
    if new := list((Counter(run.diagnostics) - Counter(base.diagnostics)).elements()):
        return "failed", f"{count(len(new), 'new diagnostic')}: {listed(new, 2)}"
    return "says_nothing", f"{count(len(run.diagnostics), 'diagnostic')}, all on the base too"
