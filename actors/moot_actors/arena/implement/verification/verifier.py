"""The check jobs behind a verdict: which are run, in what order, and which again."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import trio

from moot_actors.arena.implement.flaky_memory import FlakyTests
from moot_actors.arena.implement.jobs import CheckJob, CommitChecks, Executor
from moot_actors.arena.implement.patches.describing import describe_patch
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.verification.baseline import why_unusable, with_acceptance
from moot_actors.arena.implement.verification.comparison import compare
from moot_actors.arena.implement.verification.cross_tests import (
    AuthoredTests,
    Batch,
    cross_result,
    fail_to_pass_tests,
    gather,
    without_corrected_tests,
)
from moot_actors.arena.implement.verification.functions import run_function_check, with_function_checks
from moot_actors.arena.implement.verification.reruns import (
    BASELINE_FAILURE_RERUNS,
    FAILURE_RERUNS,
    Differences,
    Tree,
    confirm_failures,
    reach,
)
from moot_actors.arena.implement.verification.restored_tests import narrow_restored_tests
from moot_actors.arena.implement.verification.verdict import (
    PatchChecks,
    Verdict,
    overlays_to_restore,
    verify,
    with_own_tests,
)
from moot_actors.arena.policy import EarlierTask, VerificationPolicy
from moot_actors.arena.results import Check, Contestant, CrossTest
from moot_actors.calls.context import RunContext
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import MemberOutcome, MemberStatus
from moot_actors.kernel.supervision import describe_crash
from moot_actors.verdict.decide import not_installed_reason
from moot_records.wording import count, listed
from moot_sandbox.check_records import Overlay
from moot_sandbox.checks import running
from moot_sandbox.checks.detection import select_tests
from moot_sandbox.checks.scheduling import limit_for_new_tests, limit_for_patch
from moot_sandbox.checks.unstable_ids import aligned
from moot_sandbox.git.user_checkout import UserCheckout

# The name under which the base's checks report progress. No seat can have it: a member's id has a slash.
BASELINE = "base commit"
# A failure that only breaks a tie in the ranking needs less confirmation.
RANKING_RERUNS = 1


@dataclass(frozen=True)
class Verified:
    """All that the checks found out about one contestant's patch."""

    verdict: Verdict
    tests: AuthoredTests | None = None
    """Its own tests that fail on the base."""
    broken_tasks: Sequence[EarlierTask] = ()


@dataclass(frozen=True)
class Recheck:
    """A commit that combines a contestant's patch with later work, and what the examiner excused in it."""

    commit: str
    excuses_known_failures: bool = False
    excuses_test_changes: bool = False
    fixed_tests: Sequence[str] = ()
    """What the patch fixed in its own arena. These are never excused as failing on the base too."""

    @classmethod
    def of(cls, commit: str, contestant: Contestant) -> Self:
        was_examined = contestant.examination is not None
        return cls(
            commit,
            excuses_known_failures=was_examined and contestant.verification == "pass",
            excuses_test_changes=contestant.dispute == "justified",
            fixed_tests=[test for check in contestant.checks for test in check.fixed],
        )


@dataclass(frozen=True)
class Verifier:
    run: RunContext
    executor: Executor
    base: str
    policy: VerificationPolicy
    _identities: dict[str, str] = field(default_factory=dict)
    """By commit. Jobs that differ only in commits with the same files are one job."""
    _base_reruns: dict[str, list[Tree]] = field(default_factory=lambda: defaultdict(list))
    """For each check, with the files that are added to the base for it."""
    _locks: dict[str, trio.Lock] = field(default_factory=lambda: defaultdict(trio.Lock))

    async def check_base(self) -> CommitChecks:
        """Return the baseline, and report its progress."""
        with self._progress(Step(BASELINE, "verify")) as conclude:
            baseline = await self.baseline()
            conclude(", ".join(f"{run.spec.name}: {run.status}" for run in baseline.runs))
            return baseline

    async def check_entry(
        self, seat: str, round: int, patch: Patch, baseline: CommitChecks, earlier: Sequence[EarlierTask]
    ) -> Verified:
        """Verify a contestant's patch, and report its progress."""
        with self._progress(Step(seat, "verify", round)) as conclude:
            verdict, checked = await self.verdict(patch, baseline)
            conclude(f"the verdict is {verdict.verification}")
            if verdict.at_best.verification != "pass":
                return Verified(verdict)
            if tests := await self._authored_tests(seat, patch, baseline, checked):
                verdict = with_own_tests(verdict, tests.names)
            return Verified(verdict, tests, await self.broken_tasks(patch.commit, earlier))

    async def baseline(self) -> CommitChecks:
        """Failures are rerun, even stored ones: a chance failure would make any patch look like a fix."""
        if not self.policy.checks and not self.policy.setup:
            return CommitChecks()
        report = await self._check_steadily(
            CheckJob(commit=self.base, policy=self.policy, is_baseline=True),
            CommitChecks(),
            BASELINE_FAILURE_RERUNS,
        )
        if not self.policy.acceptance:
            self._remember([name for run in report.runs for name in run.flaky])
        if not self.policy.acceptance or report.setup_failure:
            return report
        return with_acceptance(await self.visible.baseline(), report)

    @property
    def visible(self) -> "Verifier":
        """Return the verifier whose findings a contestant may see."""
        return replace(self, policy=self.policy.visible)

    async def verdict(self, patch: Patch, baseline: CommitChecks) -> tuple[Verdict, PatchChecks]:
        checked = await self._check_patch(patch, baseline)
        verdict = verify(patch, baseline, checked, self.policy)
        if functions := [await self._call_function(name, patch) for name in self.policy.functions]:
            verdict = with_function_checks(verdict, functions, has_commands=bool(self.policy.checks))
        return verdict, checked

    async def _call_function(self, name: str, patch: Patch) -> Check:
        """Only a result is journalled, so that a resume tries a function that raised again."""
        step = Step(f"{name} {self.base} {patch.identity}", "function")
        async with self._locks[step.key]:
            if kept := self.run.journal.recall(step):
                return Check.model_validate_json(kept)
            call = partial(self.run.check_functions[name], self.base, patch.commit)
            check = await run_function_check(self.run, name, call, self.policy.timeout_ms)
            if check.status != "unavailable":
                await self.run.keep_paid(step, check.model_dump_json())
            return check

    async def recheck(
        self, recheck: Recheck, checkout: UserCheckout, earlier: Sequence[EarlierTask] = ()
    ) -> Verdict | str:
        """Return the verdict on a combined commit, or why the checks cannot be used on this base."""
        async with self.executor.open():  # So that its jobs share one install of the dependencies.
            return await self._recheck(recheck, checkout, earlier)

    async def _recheck(
        self, recheck: Recheck, checkout: UserCheckout, earlier: Sequence[EarlierTask]
    ) -> Verdict | str:
        baseline = await self.baseline()
        if problem := why_unusable(baseline, self.policy):
            return problem
        patch = await describe_patch(checkout, self.base, recheck.commit, "", self.policy.checks, "")
        verdict, checked = await self.verdict(patch, baseline)
        if (why := verdict.not_installed) and verdict.at_best.verification == "pass":
            return Verdict("unknown", [not_installed_reason(why)], verdict.checks, not_installed=why)
        failing = {test for run in checked.own.runs for test in run.failed_tests}
        unfixed = [test for test in recheck.fixed_tests if test in failing]
        if unfixed and verdict.at_best.verification == "pass":
            return Verdict("fail", [f"it no longer fixes {listed(unfixed)}"], verdict.checks)
        if (recheck.excuses_known_failures or not verdict.still_failing) and (
            recheck.excuses_test_changes or not verdict.contradicted_tests
        ):
            verdict = verdict.at_best
        if verdict.verification == "pass" and (broken := await self.broken_tasks(recheck.commit, earlier)):
            reason = f"it breaks the acceptance tests of task {listed([task.id for task in broken])}"
            return Verdict("fail", [reason], verdict.checks)
        return verdict

    async def _authored_tests(
        self, author: str, patch: Patch, baseline: CommitChecks, checked: PatchChecks
    ) -> AuthoredTests | None:
        """Find the patch's own tests that fail on the base."""
        if not (patch.written_tests and self.policy.checks):
            return None
        if checked.restored:
            baseline = without_corrected_tests(baseline, checked.own, checked.restored)
        job = self._tests_on(None, Batch({author: patch}))
        if patch.new_packages:  # A test that fails only for want of a package shows nothing.
            job = job.model_copy(update={"installed_for": patch.commit})
        if self.policy.require_fix or not self.policy.patch_judge:  # Then `tested` can get it accepted.
            on_base = await self._check_steadily(job, baseline)
        else:
            on_base = await self._check_for_ranking(job, baseline, checked.own.duration_ms)
        return fail_to_pass_tests(author, patch, baseline, checked.own, on_base)

    async def probe(self, commit: str, command: str) -> CommitChecks:
        """Run an examiner's command on a commit, in the checks' environment but with no hidden test."""
        return await self._check(CheckJob(commit=commit, policy=self.policy.visible, probe=command))

    async def broken_tasks(self, commit: str, earlier: Sequence[EarlierTask]) -> list[EarlierTask]:
        """Return the earlier tasks whose acceptance tests pass on the base and fail on this commit."""
        broken = []
        for group in _in_groups_that_share_no_file(earlier):
            if _all_pass(await self._check(self._acceptance_job(commit, group))):
                continue
            for task in group:
                job, on_base = self._acceptance_job(commit, [task]), self._acceptance_job(self.base, [task])
                if _all_pass(await self._check(job)):
                    continue
                before = await self._check_steadily(on_base, CommitChecks())
                after = await self._check_against_base(job, before, on_base, confirms_fixes=False)
                if _got_worse(before, after):
                    broken.append(task)
        return broken

    def _acceptance_job(self, commit: str, tasks: Sequence[EarlierTask]) -> CheckJob:
        by_command = {spec.command: spec for task in tasks for spec in task.checks}
        checks = [
            spec.model_copy(update={"name": f"{spec.name} {number}"})
            for number, spec in enumerate(by_command.values(), 1)
        ]
        policy = self.policy.model_copy(update={"checks": checks, "acceptance": None})
        return CheckJob(commit=commit, overlays=[task.acceptance for task in tasks], policy=policy)

    async def cross_test(
        self, authored: Sequence[AuthoredTests], patches: Mapping[str, Patch], baseline: CommitChecks
    ) -> dict[str, list[CrossTest]]:
        """Return, for each seat, how its patch did under the tests of each other author."""
        crossed: dict[tuple[str, str], CrossTest] = {}
        alone, passed_in_ms = list(authored), sum(tests.duration_ms for tests in authored)
        if batch := gather(authored):
            everyone = {seat: [batch] for seat in (BASELINE, *patches)}
            reports = await self._run_batches(everyone, patches, baseline, passed_in_ms)
            for tests in (each for each in authored if each.author in batch.patches):
                if not all(batch.reached(tests, report) for (report,) in reports.values()):
                    continue
                outcomes = {
                    seat: cross_result(tests, baseline, batch.part_of(tests.author, report))
                    for seat, (report,) in reports.items()
                }
                # Sharing a run did them no harm if they still fail on the base and pass on their own patch.
                own, on_base = outcomes.get(tests.author), outcomes.get(BASELINE)
                if own and on_base and own.passed and not own.broke and not on_base.passed:
                    crossed |= {(seat, tests.author): outcome for seat, outcome in outcomes.items()}
                    alone.remove(tests)

        rivals = {
            seat: [tests for tests in alone if tests.author != seat and patch.can_run_tests_of(tests.patch)]
            for seat, patch in patches.items()
        }
        batches = {seat: [Batch.of(tests) for tests in theirs] for seat, theirs in rivals.items() if theirs}
        for seat, found in (await self._run_batches(batches, patches, baseline, passed_in_ms)).items():
            for tests, report in zip(rivals[seat], found, strict=True):
                crossed[seat, tests.author] = cross_result(tests, baseline, report)

        results: dict[str, list[CrossTest]] = {seat: [] for seat in patches}
        for seat in patches:
            for author in (tests.author for tests in authored):
                if author != seat and (seat, author) in crossed:
                    results[seat].append(crossed[seat, author])
        return results

    async def _run_batches(
        self,
        batches: Mapping[str, Sequence[Batch]],
        patches: Mapping[str, Patch],
        baseline: CommitChecks,
        passed_in_ms: int,
    ) -> dict[str, list[CommitChecks]]:
        """Run each seat's batches on its patch, side by side. A seat whose jobs crash is left out."""
        reports = {}

        async def run_on(seat: str) -> None:
            jobs = [(self._tests_on(patches.get(seat), batch), batch.deciding) for batch in batches[seat]]
            authors = sum(len(batch.patches) for batch in batches[seat])
            try:
                with self._progress(Step(seat, "cross-tests")) as conclude:
                    reports[seat] = [
                        await self._check_for_ranking(job, baseline, passed_in_ms, deciding)
                        for job, deciding in jobs
                    ]
                    conclude(f"ran the tests of {count(authors, 'author')}")
            except Exception as error:
                self.run.note(f"The cross-tests of {seat} could not be run: {describe_crash(error)}")

        async with trio.open_nursery() as nursery:
            for seat in batches:
                nursery.start_soon(run_on, seat)
        return reports

    @contextmanager
    def _progress(self, step: Step) -> Iterator[Callable[[str], None]]:
        """Report a step's start and end. The block passes its conclusion to the function that it gets."""
        self.run.report(step, "verifying")
        began = self.run.now_ms
        conclusions: list[str] = []
        status: MemberStatus = "cancelled"
        try:
            yield conclusions.append
            status = "ok"
        except Exception:
            status = "error"
            raise
        finally:
            outcome = MemberOutcome(
                id=step.seat,
                status=status,
                timeout_ms=self.policy.timeout_ms,
                duration_ms=self.run.now_ms - began,
            )
            self.run.report_end(step, outcome, conclusions[0] if conclusions else None)

    async def _check_patch(self, patch: Patch, baseline: CommitChecks) -> PatchChecks:
        if not self.policy.checks:
            return PatchChecks(CommitChecks())
        self._identities[patch.commit] = patch.identity
        absent_hooks = [run.spec for run in baseline.runs if run.spec.hook and run.status == "unavailable"]
        checks = [spec for spec in self.policy.checks if spec not in absent_hooks]
        job = CheckJob(commit=patch.commit, policy=self.policy.model_copy(update={"checks": checks}))
        overlays = overlays_to_restore(patch, self.base, baseline)
        own = await self._check_against_base(job, baseline)
        so_far = verify(patch, baseline, PatchChecks(own), self.policy)
        may_be_excused = so_far.only_known_failures and self.policy.patch_judge
        # Only a whole run of the base's tests tells a test that was removed from one that renames itself.
        lost_tests = so_far.verification == "changed_checks" and bool(patch.test_material)
        if lost_tests and not overlays:
            overlays = [Overlay(source=self.base, paths=patch.test_material)]
        if not overlays or (so_far.verification == "fail" and not may_be_excused):
            return PatchChecks(own)
        restoring = job.model_copy(update={"overlays": overlays})
        if not lost_tests and (narrowed := narrow_restored_tests(patch, overlays, own, baseline)):
            policy = self.policy.model_copy(update={"checks": narrowed.checks})
            narrow = await self._check_against_base(restoring.model_copy(update={"policy": policy}), baseline)
            if restored := narrowed.completed(narrow):
                return PatchChecks(own, restored)
        return PatchChecks(own, await self._check_against_base(restoring, baseline))

    def _tests_on(self, patch: Patch | None, batch: Batch) -> CheckJob:
        specs = [spec for spec in self.policy.checks if (spec.essential or spec.builds) and not spec.hidden]
        checks = [
            spec.model_copy(update={"command": select_tests(spec, batch.written_tests).command})
            for spec in specs
        ]
        # The patch's own tests make way, so that they cannot tamper with the authors'.
        cleared = (
            [Overlay(source=self.base, paths=patch.test_material)] if patch and patch.test_material else []
        )
        return CheckJob(
            commit=patch.commit if patch else self.base,
            overlays=[*cleared, *batch.overlays],
            policy=self.policy.model_copy(update={"checks": checks, "acceptance": None}),
        )

    async def _check_for_ranking(
        self,
        job: CheckJob,
        baseline: CommitChecks,
        passed_in_ms: int,
        deciding: Mapping[str, Sequence[str]] = {},
    ) -> CommitChecks:
        """Run new tests on a tree other than their author's, where the result only breaks a tie."""
        limits = {spec.name: limit_for_new_tests(passed_in_ms) for spec in job.policy.checks}
        job = job.model_copy(update={"limits": limits})
        return await self._check_steadily(job, baseline, RANKING_RERUNS, deciding)

    async def _check_steadily(
        self,
        job: CheckJob,
        baseline: CommitChecks,
        times: int = FAILURE_RERUNS,
        deciding: Mapping[str, Sequence[str]] = {},
    ) -> CommitChecks:
        """Run a job, and keep only those failures, beyond the baseline's, that happen every time."""
        job, report = await self._first_run(job, baseline)
        # Contestants are being paid for meanwhile, so a baseline that is of no use is not run again.
        if job.is_baseline and why_unusable(report, job.policy):
            return report
        remembered, runs = await self._remembered(), []
        for run in report.runs:
            is_watched = job.is_baseline and run.duration_ms > running.PROGRESS_SECONDS * 1000
            tree = Tree(self._rerun_baseline if is_watched else self._check, job, report, run)
            steady = await confirm_failures(tree, baseline.run_of(run.spec.name), remembered, times)
            runs.append(await reach(tree, steady, deciding.get(run.spec.name, ())))
        return report.model_copy(update={"runs": runs})

    async def _rerun_baseline(self, job: CheckJob) -> CommitChecks:
        """Say what is being rerun. On a slow suite, the run would otherwise seem to have hung."""
        if rerun := job.rerun:
            what = "those tests are run again" if rerun.alone else "the whole check is run again"
            detail = f"{job.policy.checks[-1].name} had {count(len(rerun.tests), 'failure')}, so {what}"
            self.run.report(Step(BASELINE, "verify"), "verifying", detail=detail)
        return await self._check(job)

    async def _check_against_base(
        self,
        job: CheckJob,
        baseline: CommitChecks,
        on_base: CheckJob | None = None,
        *,
        confirms_fixes: bool = True,
    ) -> CommitChecks:
        """Run a job on a patch, and rerun on both trees each test whose outcome is not the baseline's."""
        job, report = await self._first_run(job, baseline)
        on_base = on_base or CheckJob(commit=self.base, policy=job.policy, limits=job.limits)
        remembered, runs = await self._remembered(), []
        for run in report.runs:
            if (base := baseline.run_of(run.spec.name)) is None:
                runs.append(run)
                continue
            base_tree = Tree(self._check, on_base, report, run)
            all_bases = self._base_reruns[repr((run.spec, on_base.all_overlays))]
            all_bases.append(base_tree)
            patch_tree = Tree(self._check, job, report, run)
            differences = Differences(patch_tree, base_tree, base, remembered, all_bases)
            settled = await differences.settle(confirms_fixes=confirms_fixes)
            if job.policy.acceptance:  # A known failure can be excused, and an acceptance test never is.
                settled = settled.model_copy(update={"fails_on_base_now": []})
            runs.append(settled)
            if not on_base.all_overlays:  # The name of a hidden test is never stored.
                self._remember(differences.flaky_on_base)
        return report.model_copy(update={"runs": runs})

    async def _first_run(self, job: CheckJob, baseline: CommitChecks) -> tuple[CheckJob, CommitChecks]:
        """Return the job with its time limits, and its report with tests named as in the baseline."""
        limits = {run.spec.name: limit_for_patch(run) for run in baseline.runs if self.policy.derives_limits}
        known = {run.spec.name: run.failed_tests for run in baseline.runs}
        job = job.model_copy(update={"known_failures": known, "limits": limits | job.limits})
        report = await self._check(job)
        runs = []
        for run in report.runs:
            base = baseline.run_of(run.spec.name)
            unstable = base.unstable if base else []
            runs.append(aligned(run, base, unstable).model_copy(update={"unstable": unstable}))
        return job, report.model_copy(update={"runs": runs})

    async def _remembered(self) -> set[str]:
        """Return the flaky tests of earlier runs. They are journalled, so that a resume decides the same."""
        if (memory := self.executor.flaky_memory) is None:
            return set()
        step = Step("flaky tests", "check")
        async with self._locks[step.seat]:
            known = await self.run.once(step, FlakyTests, lambda: trio.to_thread.run_sync(memory.recall))
        return set(known.last_seen)

    def _remember(self, tests: Sequence[str]) -> None:
        if memory := self.executor.flaky_memory:
            memory.add(tests)

    async def _check(self, job: CheckJob) -> CommitChecks:
        described = re.sub(
            r"\w+", lambda word: self._identities.get(word[0], word[0]), repr(job.model_dump())
        )
        digest = hashlib.sha256(described.encode()).hexdigest()[:16]
        async with self._locks[digest]:
            report = await self.run.once(
                Step(digest, "check"), CommitChecks, lambda: self.executor.check(job)
            )
        self.run.secrets.record(report.secrets)
        return report


def _in_groups_that_share_no_file(tasks: Sequence[EarlierTask]) -> list[list[EarlierTask]]:
    """The tests of one group can be added to a commit together, which saves a job for each task."""
    groups: list[tuple[set[str], list[EarlierTask]]] = []
    for task in tasks:
        for paths, group in groups:
            if paths.isdisjoint(task.acceptance.paths):
                paths.update(task.acceptance.paths)
                group.append(task)
                break
        else:
            groups.append((set(task.acceptance.paths), [task]))
    return [group for _, group in groups]


def _all_pass(report: CommitChecks) -> bool:
    return bool(report.runs) and all(run.status == "pass" and not run.found_no_test for run in report.runs)


def _got_worse(before: CommitChecks, after: CommitChecks) -> bool:
    if before.setup_failure:  # Then nothing shows that they failed already.
        return True
    for base in before.runs:
        run = after.run_of(base.spec.name)
        if run is None or compare(base, run).finding in ("failed", "tests_vanished"):
            return True
    return False
