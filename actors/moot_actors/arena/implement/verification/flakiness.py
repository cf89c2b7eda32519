"""Tell a flaky test from a broken one, by how often it fails on a patch and on the base."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from math import comb
from typing import Literal, Self

from moot_sandbox.check_records import CheckRun

BATCHES = (4, 8, 16, 32)
"""How many reruns each round adds on each tree. Most tests are decided in the first round or two."""
# A difference that is less likely than this between two equally flaky trees is blamed on the patch.
MAX_CHANCE = 0.002
# A flaky test that fails up to this much more often on the patch needs no further round.
MAX_EXCESS_RATE = 0.25
# A remembered test that passes this many times on the base, and never fails, is no longer flaky there.
MAX_STEADY_RUNS = 40

Ruling = Literal["flaky", "broken", "fails_on_both", "not_run"]
History = Literal["flaky_on_this_base", "remembered", "steady", "new"]
"""What was known of a test before its reruns. A `new` test is not in the base."""


@dataclass(frozen=True)
class Tally:
    """One test's reruns on one tree. The run that made it a suspect is left out, as it would bias them."""

    passed: int = 0
    failed: int = 0

    @classmethod
    def of(cls, test: str, runs: Iterable[CheckRun]) -> Self:
        outcomes = [_passed(test, run) for run in runs]
        return cls(outcomes.count(True), outcomes.count(False))

    @property
    def runs(self) -> int:
        return self.passed + self.failed

    @property
    def failure_rate(self) -> float:
        return self.failed / self.runs if self.runs else 0

    @property
    def is_mixed(self) -> bool:
        return bool(self.passed and self.failed)


def _passed(test: str, run: CheckRun) -> bool | None:
    """Return None if the test did not run. A check that names no tests is one test, under its own name."""
    if test == run.spec.name:
        return None if run.status == "unavailable" else run.status == "pass"
    if test in run.failed_tests:
        return False
    if run.tests and run.tests.passing([test]):
        return True
    return False if run.status == "timeout" else None


def weigh(
    patch: Tally, base: Tally, history: History, round: int, *, is_slow: bool = False, is_late: bool = False
) -> Ruling | None:
    """Rule on a test that failed on a patch and not in the baseline, or return None to ask for more runs."""
    # A test that is known to be flaky gets every round, since a few runs would blame it on the patch.
    is_cut_short = is_late and history == "steady" and not base.failed
    is_last = is_cut_short or round == len(BATCHES) - 1
    if not patch.runs:
        return "not_run"
    if base.failed and not base.passed and not patch.passed:
        return "fails_on_both"
    if (history == "new" and patch.failed) or chance_of_excess(patch, base) < MAX_CHANCE:
        return "broken"
    flaky_on_base = base.failed > 0 or history == "flaky_on_this_base"
    if not patch.passed:
        return "broken" if is_last or not (flaky_on_base or history == "remembered") else None
    if flaky_on_base and patch.failure_rate <= base.failure_rate + MAX_EXCESS_RATE:
        return "flaky"
    if not patch.failed:
        rounds_needed = 2 if history == "remembered" or is_slow or is_last else 3
        return "flaky" if round + 1 >= rounds_needed else None
    if not is_last:
        return None
    may_be_flaky = flaky_on_base or (history == "remembered" and base.runs < MAX_STEADY_RUNS)
    return "flaky" if may_be_flaky and patch.failure_rate <= base.failure_rate + 0.5 else "broken"


def chance_of_excess(patch: Tally, base: Tally) -> float:
    """Return how likely the patch is to get this many of the failures by luck (Fisher's exact test)."""
    failed, passed = patch.failed + base.failed, patch.passed + base.passed
    ways = sum(
        comb(failed, on_patch) * comb(passed, patch.runs - on_patch)
        for on_patch in range(patch.failed, patch.runs + 1)
    )
    return ways / comb(failed + passed, patch.runs)


def without_flakes(run: CheckRun, flaky: Collection[str], whole_reruns: Iterable[CheckRun]) -> CheckRun:
    """Return the run with its `flaky` failures counted as passed."""
    if not flaky:
        return run
    marked = {"flaky": [*run.flaky, *flaky], "unstable": run.unstable}
    if run.tests is None or not run.tests.failed:
        passing = next((again for again in whole_reruns if again.status == "pass"), run)
        return passing.model_copy(update=marked)
    failed = [name for name in run.tests.failed if name not in flaky]
    # What follows the tests in a command runs only once they all pass, and may have failed then.
    if not failed and (clean := next(filter(got_past_tests, whole_reruns), None)):
        return clean.model_copy(update=marked)
    tests = run.tests.model_copy(
        update={
            "passed": [*run.tests.passed, *flaky],
            "failed": failed,
            "unloaded": [name for name in run.tests.unloaded if name in failed],
        }
    )
    status, cause = ("fail", f"{len(failed)} failed") if failed else ("pass", "")
    return run.model_copy(update={**marked, "tests": tests, "status": status, "cause": cause})


def got_past_tests(run: CheckRun) -> bool:
    return run.tests is not None and run.tests.executed > 0 and not run.tests.failed
