"""The check jobs behind a verdict: which are run, in what order, and which again."""

import hashlib
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

import trio

from moot_actors.arena.implement.jobs import CheckJob, CheckReport, Executor
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.verification.baseline import with_acceptance
from moot_actors.arena.implement.verification.batches import Batch
from moot_actors.arena.implement.verification.comparison import without_flakes
from moot_actors.arena.implement.verification.cross_tests import AuthoredTests, fail_to_pass_tests
from moot_actors.arena.implement.verification.verdict import PatchChecks, Verdict, decide, overlays_to_restore
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.calls.context import RunContext
from moot_actors.kernel.journal import Step
from moot_sandbox.check_records import Overlay
from moot_sandbox.checks.detection import select_tests
from moot_sandbox.checks.unstable_ids import aligned, unstable_functions


@dataclass(frozen=True)
class Verifier:
    run: RunContext
    executor: Executor
    base: str
    policy: VerificationPolicy
    _identities: dict[str, str] = field(default_factory=dict)
    """By commit. Jobs that differ only in commits with the same files are one job."""
    _locks: dict[str, trio.Lock] = field(default_factory=lambda: defaultdict(trio.Lock))

    async def baseline(self) -> CheckReport:
        """Failures run twice: a test that failed by chance would make any patch look like a fix."""
        if not self.policy.checks and not self.policy.setup:
            return CheckReport()
        report = await self._check_steadily(
            CheckJob(commit=self.base, policy=self.policy, is_baseline=True), CheckReport()
        )
        if not self.policy.acceptance or report.setup_failure:
            return report
        return with_acceptance(await self.visible.baseline(), report)

    @property
    def visible(self) -> "Verifier":
        """Return the verifier whose findings a contestant may be told."""
        return replace(self, policy=self.policy.visible)

    async def verdict(self, patch: Patch, baseline: CheckReport) -> tuple[Verdict, PatchChecks]:
        checked = await self._check_patch(patch, baseline)
        return decide(patch, baseline, checked, self.policy), checked

    async def authored_tests(
        self, author: str, patch: Patch, baseline: CheckReport, checked: PatchChecks
    ) -> AuthoredTests | None:
        """Find the patch's own tests that fail on the base."""
        if not patch.written_tests:
            return None
        on_base = await self._check_steadily(self._tests_on(None, Batch.of(author, patch)), baseline)
        return fail_to_pass_tests(author, patch, baseline, checked.own, on_base)

    async def run_batch(self, batch: Batch, patch: Patch | None, baseline: CheckReport) -> CheckReport:
        """Run some authors' tests on a patch, or with None on the base."""
        return await self._check_steadily(self._tests_on(patch, batch), baseline)

    async def _check_patch(self, patch: Patch, baseline: CheckReport) -> PatchChecks:
        if not self.policy.checks:
            return PatchChecks(CheckReport())
        self._identities[patch.commit] = patch.identity
        job = CheckJob(commit=patch.commit, policy=self.policy)
        own = await self._check_steadily(job, baseline)
        overlays = overlays_to_restore(patch, self.base, baseline)
        if not overlays or decide(patch, baseline, PatchChecks(own), self.policy).verification == "fail":
            return PatchChecks(own)
        return PatchChecks(
            own, await self._check_steadily(job.model_copy(update={"overlays": overlays}), baseline)
        )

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

    async def _check_steadily(self, job: CheckJob, baseline: CheckReport) -> CheckReport:
        """Have each check with a newly failing test run twice, to tell a flaky test from a broken one."""
        known = {run.spec.name: run.failed_tests for run in baseline.runs}
        job = job.model_copy(update={"known_failures": known})
        report = await self._check(job)
        runs = []
        for run in report.runs:
            base = baseline.run_of(run.spec.name)
            again = next((each for each in report.reruns if each.spec.name == run.spec.name), run)
            unstable = [*unstable_functions(run, again), *(base.unstable if base else ())]
            run = aligned(run, base, unstable)
            steady = without_flakes(run, job.suspects(run), aligned(again, run, unstable))
            runs.append(steady.model_copy(update={"unstable": unstable}))
        return report.model_copy(update={"runs": runs, "reruns": []})

    async def _check(self, job: CheckJob) -> CheckReport:
        described = re.sub(
            r"\w+", lambda word: self._identities.get(word[0], word[0]), repr(job.model_dump())
        )
        digest = hashlib.sha256(described.encode()).hexdigest()[:16]
        async with self._locks[digest]:
            report = await self.run.once(Step(digest, "check"), CheckReport, lambda: self.executor.check(job))
        self.run.secrets.record(report.secrets)
        return report
