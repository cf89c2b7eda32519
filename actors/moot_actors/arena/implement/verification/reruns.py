"""Which tests are run again, on which tree and how often, so that a flaky test decides nothing."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field

from moot_actors.arena.implement.jobs import CheckJob, CommitChecks
from moot_actors.arena.implement.verification.comparison import compare, newly_failing, unreached
from moot_actors.arena.implement.verification.flakiness import (
    BATCHES,
    History,
    Ruling,
    Tally,
    got_past_tests,
    weigh,
    without_flakes,
)
from moot_sandbox.check_records import CheckRun, Rerun
from moot_sandbox.checks.repeating import can_run_alone, ends_with_its_tests
from moot_sandbox.checks.unstable_ids import aligned, unstable_functions

# How often a test must fail again before its failure counts towards `fixed` or `tested`.
FAILURE_RERUNS = 5
BASELINE_FAILURE_RERUNS = 7  # More, since any test of the suite may have failed there by chance.
REMEMBERED_FAILURE_RERUNS = 20
# How often a fixed test must pass again.
FIX_RERUNS = 2
# How often the whole suite is run for a test that fails in it and passes alone.
SUITE_RERUNS = 3
# A suite that cannot run single tests is not repeated to confirm a fix if it takes longer than this.
MAX_QUICK_SUITE_MS = 30_000
# Once reruns of the whole check have taken this long on both trees, a steady test gets no third round.
MAX_SUITE_RERUNS_MS = 600_000

RunJob = Callable[[CheckJob], Awaitable[CommitChecks]]


@dataclass
class Tree:
    """The reruns of one check on one tree."""

    run_job: RunJob
    job: CheckJob
    report: CommitChecks
    first: CheckRun
    """The run in question, which may be of the other tree. Tests keep the names that they have in it."""
    alone: list[CheckRun] = field(default_factory=list)
    whole: list[CheckRun] = field(default_factory=list)
    unstable: set[str] = field(default_factory=set)
    is_slow: bool = False
    """Whether the last batch ran out of time."""
    _batches: int = 0

    async def rerun(
        self, tests: Sequence[str], times: int, *, alone: bool, until_passed: bool = False
    ) -> None:
        if not tests:
            return
        self._batches += 1
        rerun = Rerun(
            tests=sorted(tests),
            alone=alone,
            times=times,
            until_passed=until_passed,
            batch=self._batches,
        )
        earlier = self.report.runs[: self._position]
        checks = [*(run.spec for run in earlier if _may_prepare(run)), self.first.spec]
        policy = self.job.policy.model_copy(update={"checks": checks})
        job = self.job.model_copy(update={"policy": policy, "rerun": rerun, "is_baseline": False})
        runs = (await self.run_job(job)).reruns
        self.is_slow = len(runs) < times
        for again in runs:
            self.unstable.update(self.first.unstable, unstable_functions(self.first, again))
            (self.alone if alone else self.whole).append(aligned(again, self.first, self.unstable))

    def tally(self, test: str, *, alone: bool) -> Tally:
        return Tally.of(test, self.alone if alone else self.whole)

    def is_flaky(self, test: str) -> bool:
        return self.tally(test, alone=True).is_mixed or self.tally(test, alone=False).is_mixed

    @property
    def _position(self) -> int:
        return [run.spec.name for run in self.report.runs].index(self.first.spec.name)


def _may_prepare(run: CheckRun) -> bool:
    """A command of the user's that reports no tests may build what the next one needs."""
    return run.spec.builds or (run.spec.kind == "custom" and run.tests is None)


def _failures(run: CheckRun, base: CheckRun | None) -> list[str]:
    """Return the failures that are not the base's, and that a rerun could show to be flaky."""
    if not run.spec.essential or run.status != "fail":
        return []
    if run.tests is None or not run.tests.failed:
        # Where the base names its tests, this is a crash or a compile error.
        is_one_test = not run.found_no_test and (base is None or (base.status, base.tests) == ("pass", None))
        return [run.spec.name] if is_one_test else []
    unloaded = () if run.tests.unnamed_passes else run.tests.unloaded
    return [name for name in newly_failing(base, run) if name not in unloaded]


async def confirm_failures(
    tree: Tree, base: CheckRun | None, remembered: Collection[str], times: int = FAILURE_RERUNS
) -> CheckRun:
    """Return the tree's run with only those new failures that happen every time."""
    run = tree.first
    failures = in_suite = _failures(run, base)
    if not failures:
        return run
    if any(name in remembered for name in failures):
        times = max(times, REMEMBERED_FAILURE_RERUNS)
    if can_run_alone(run, failures):
        await tree.rerun(failures, times, alone=True, until_passed=True)
        # One that never fails alone may still fail every time in the suite, because of the tests before it.
        in_suite = [name for name in failures if not tree.tally(name, alone=True).failed]
    await tree.rerun(in_suite, times, alone=False, until_passed=True)
    flaky = [name for name in failures if tree.is_flaky(name) or tree.tally(name, alone=False).passed]
    return without_flakes(run.model_copy(update={"unstable": sorted(tree.unstable)}), flaky, tree.whole)


async def reach(tree: Tree, run: CheckRun, names: Sequence[str]) -> CheckRun:
    """Return the run with the passes of those of `names` that the tree's first run stopped short of."""
    missing = unreached(tree.first, names) if tree.first.failed_tests else []
    if run.tests is None or not can_run_alone(run, missing):
        return run
    await tree.rerun(missing, 1, alone=True)
    passed = [
        name for name in missing if name not in run.tests.passed and tree.tally(name, alone=True).passed
    ]
    tests = run.tests.model_copy(update={"passed": [*run.tests.passed, *passed]})
    return run.model_copy(update={"tests": tests})


@dataclass
class Differences:
    """The tests of one check whose outcome on a patch is not the baseline's."""

    patch: Tree
    base: Tree
    baseline: CheckRun
    remembered: Collection[str]
    all_bases: Sequence[Tree]
    """The reruns of this check on the base for every patch so far, `base` among them."""
    _rulings: dict[str, Ruling] = field(default_factory=dict)

    async def settle(self, *, confirms_fixes: bool) -> CheckRun:
        """Return the patch's run without what happened by chance."""
        run = await self._settle_failures()
        if confirms_fixes and compare(self.baseline, run).finding != "failed":
            return await self._settle_fixes(run)
        return run

    @property
    def flaky_on_base(self) -> list[str]:
        """Return the tests that these reruns saw both pass and fail on the base."""
        candidates = [*self._rulings, *self.baseline.failed_tests]
        return [name for name in candidates if self.base.is_flaky(name)]

    async def _settle_failures(self) -> CheckRun:
        run = self.patch.first
        suspects = in_suite = _failures(run, self.baseline)
        if not suspects:
            return run
        if can_run_alone(run, suspects):
            await self._compare(suspects, alone=True)
            in_suite = await self._unexplained_in_suite(suspects)
        await self._compare(in_suite, alone=False)
        flaky = [name for name in suspects if self._is_excused(name)]
        if run.failed_tests and flaky == run.failed_tests and not await self._reaches_the_end():
            return run.model_copy(update={"cause": "flaky tests stopped the command in every run"})
        on_both = [name for name in in_suite if self._rulings.get(name) == "fails_on_both"]
        return without_flakes(run, flaky, self.patch.whole).model_copy(update={"fails_on_base_now": on_both})

    async def _compare(self, suspects: Sequence[str], *, alone: bool) -> None:
        """Rerun on both trees until each test has a ruling. One broken test settles the verdict."""
        for name in suspects:
            self._rulings.pop(name, None)
        for round, times in enumerate(BATCHES):
            undecided = [name for name in suspects if name not in self._rulings]
            if not undecided or self._has_broken_test:
                return
            await self.patch.rerun(undecided, times, alone=alone)
            in_base = [name for name in undecided if self._history(name) != "new"]
            if alone or any(self.patch.tally(name, alone=False).failed for name in in_base):
                await self.base.rerun(in_base, times, alone=alone)
            is_late = not alone and self._is_out_of_time(round)
            for name in undecided:
                history = self._history(name)
                on_patch, on_base = self.patch.tally(name, alone=alone), self.base.tally(name, alone=alone)
                if ruling := weigh(
                    on_patch, on_base, history, round, is_slow=self.patch.is_slow, is_late=is_late
                ):
                    self._rulings[name] = ruling

    async def _unexplained_in_suite(self, suspects: Sequence[str]) -> list[str]:
        """Return those that reruns alone cannot clear. The patch may make a test fail only after others."""
        if self._has_broken_test:
            return []
        cleared = [name for name in suspects if self._rulings[name] == "flaky"]
        known = [name for name in cleared if self._history(name) == "flaky_on_this_base"]
        unknown = [name for name in cleared if name not in known]
        await self.patch.rerun(unknown, SUITE_RERUNS, alone=False)
        unseen = [name for name in known if not self.patch.tally(name, alone=False).passed]
        await self.patch.rerun(unseen, SUITE_RERUNS, alone=False, until_passed=True)

        def is_explained(name: str) -> bool:
            tally = self.patch.tally(name, alone=False)
            return name in cleared and tally.passed > 0 and (name in known or not tally.failed)

        return [name for name in suspects if not is_explained(name)]

    async def _reaches_the_end(self) -> bool:
        """In `tests && lint`, the second step has not run until a run has no failing test."""
        if ends_with_its_tests(self.patch.first.spec):
            return True
        for round, times in enumerate(BATCHES):
            if any(map(got_past_tests, self.patch.whole)) or self._is_out_of_time(round - 1):
                break
            await self.patch.rerun(self.patch.first.failed_tests, times, alone=False)
        return any(map(got_past_tests, self.patch.whole))

    def _is_out_of_time(self, finished_round: int) -> bool:
        spent_ms = sum(run.duration_ms for run in (*self.patch.whole, *self.base.whole))
        return finished_round > 0 and spent_ms > MAX_SUITE_RERUNS_MS

    async def _settle_fixes(self, run: CheckRun) -> CheckRun:
        """The baseline's failures were confirmed in this run, so it remains to see that the passes hold."""
        if run.tests is None or self.baseline.tests is None:
            return run
        fixed = [
            name
            for name in run.tests.passing(self.baseline.failed_tests)
            if name not in self.baseline.tests.unloaded
        ]
        alone = can_run_alone(run, fixed)
        if not fixed or (not alone and run.duration_ms > MAX_QUICK_SUITE_MS):
            return run
        await self.patch.rerun(fixed, FIX_RERUNS if alone else 1, alone=alone)
        doubted = [name for name in fixed if self.patch.tally(name, alone=alone).failed]
        # A test that needs the ones before it fails alone on any tree, so only the suite can tell.
        await self.patch.rerun(doubted, SUITE_RERUNS, alone=False)
        await self.base.rerun(doubted, FAILURE_RERUNS, alone=False, until_passed=True)
        flaky = [name for name in doubted if self.base.tally(name, alone=False).passed]
        unfixed = [
            name
            for name in doubted
            if name not in flaky
            and name not in self.remembered
            and (self.patch.is_flaky(name) or self.patch.tally(name, alone=False).failed)
        ]
        return run.with_failures(unfixed).model_copy(update={"flaky": [*run.flaky, *flaky]})

    @property
    def _has_broken_test(self) -> bool:
        return "broken" in self._rulings.values()

    def _is_excused(self, name: str) -> bool:
        if name in self._rulings:
            return self._rulings[name] == "flaky"
        # Another test has failed the patch, and this one should not be blamed on it without cause.
        tallies = [self.patch.tally(name, alone=alone) for alone in (True, False)]
        return any(tally.passed for tally in tallies) and not any(tally.failed for tally in tallies)

    def _history(self, name: str) -> History:
        if name in self.baseline.flaky or self._was_flaky_on_base(name):
            return "flaky_on_this_base"
        tests = self.baseline.tests
        if name != self.baseline.spec.name and not (tests and tests.passing([name])):
            return "new"
        return "remembered" if name in self.remembered else "steady"

    def _was_flaky_on_base(self, name: str) -> bool:
        """A test may fail only while the machine is busy, so the reruns for other patches count too."""
        alone = [run for tree in self.all_bases for run in tree.alone]
        whole = [run for tree in self.all_bases for run in tree.whole]
        return Tally.of(name, alone).is_mixed or Tally.of(name, whole).is_mixed
