"""The check jobs behind a verdict: which are run, in what order, and which again."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from moot_actors.arena.implement.jobs import CheckJob, CheckReport, Executor, Overlay
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.verification.comparison import without_flakes
from moot_actors.arena.implement.verification.cross_tests import (
    AuthoredTests,
    fail_to_pass_tests,
    narrowed,
    passes,
)
from moot_actors.arena.implement.verification.verdict import PatchChecks, decide, paths_to_restore
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.arena.results import CrossTest
from moot_actors.calls.context import RunContext
from moot_actors.kernel.journal import Step


@dataclass(frozen=True)
class Verifier:
    run: RunContext
    executor: Executor
    base: str
    policy: VerificationPolicy

    async def baseline(self) -> CheckReport:
        """Failures run twice: a test that failed by chance would make any patch look like a fix."""
        if not self.policy.checks and not self.policy.setup:
            return CheckReport()
        return await self._check_steadily(CheckJob(commit=self.base, policy=self.policy), CheckReport())

    async def checked(self, patch: Patch, baseline: CheckReport) -> PatchChecks:
        if not self.policy.checks:
            return PatchChecks(CheckReport())
        job = CheckJob(commit=patch.commit, policy=self.policy)
        own = await self._check_steadily(job, baseline)
        paths = paths_to_restore(patch, baseline)
        if not paths or decide(patch, baseline, PatchChecks(own), self.policy).verification == "fail":
            return PatchChecks(own)
        job = job.model_copy(update={"overlay": Overlay(source=self.base, paths=paths)})
        return PatchChecks(own, await self._check_steadily(job, baseline))

    async def authored_tests(
        self, author: str, patch: Patch, baseline: CheckReport, checked: PatchChecks
    ) -> AuthoredTests | None:
        if not patch.written_tests:
            return None
        on_base = await self._check(self._tests_of(patch, self.base, []))
        return fail_to_pass_tests(author, patch, baseline, checked.own, on_base)

    async def cross_test(self, tests: AuthoredTests, patch: Patch, baseline: CheckReport) -> CrossTest:
        # The patch's own test files make way too, so that they cannot tamper with the author's.
        job = self._tests_of(tests.patch, patch.commit, patch.test_material)
        passed = passes(tests, baseline, await self._check_steadily(job, baseline))
        return CrossTest(author=tests.author, passed=passed)

    def _tests_of(self, author: Patch, commit: str, displaced: Sequence[str]) -> CheckJob:
        checks = [narrowed(spec, author) for spec in self.policy.checks if spec.essential or spec.builds]
        return CheckJob(
            commit=commit,
            overlay=Overlay(source=author.commit, paths=sorted({*author.test_material, *displaced})),
            policy=self.policy.model_copy(update={"checks": checks}),
        )

    async def _check_steadily(self, job: CheckJob, baseline: CheckReport) -> CheckReport:
        """Have each check with a newly failing test run twice, to tell a flaky test from a broken one."""
        known = {run.spec.name: run.failed_tests for run in baseline.runs}
        job = job.model_copy(update={"known_failures": known})
        report = await self._check(job)
        again = {run.spec.name: run for run in report.reruns}
        runs = [without_flakes(run, job.suspects(run), again.get(run.spec.name, run)) for run in report.runs]
        return report.model_copy(update={"runs": runs, "reruns": []})

    async def _check(self, job: CheckJob) -> CheckReport:
        digest = hashlib.sha256(repr(job.model_dump()).encode()).hexdigest()[:16]
        report = await self.run.once(Step(digest, "check"), CheckReport, lambda: self.executor.check(job))
        self.run.secrets.record(report.secrets)
        return report
