"""The actor in one seat of an implement arena, and the messages that it answers."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from moot_actors.arena.implement.jobs import CheckReport, ContestantJob, Work
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.verification.cross_tests import AuthoredTests
from moot_actors.arena.implement.verification.verdict import PatchChecks, Verdict, decide
from moot_actors.arena.implement.verification.verifier import Verifier
from moot_actors.arena.results import CrossTest
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import MemberOutcome, MemberStatus


@dataclass(frozen=True)
class Implement:
    job: ContestantJob
    hand_in: Callable[[Work], None]
    """Gets the work, whole or partial, even where a cancel means that no answer is delivered."""


@dataclass(frozen=True)
class CheckBase:
    pass


@dataclass(frozen=True)
class Verify:
    patch: Patch
    baseline: CheckReport


@dataclass(frozen=True)
class OfferTests:
    """Which of your new tests tell a fix from the base?"""

    patch: Patch
    baseline: CheckReport
    checked: PatchChecks


@dataclass(frozen=True)
class FaceTests:
    patch: Patch
    baseline: CheckReport
    of_rivals: Sequence[AuthoredTests]


@dataclass(frozen=True)
class Verified:
    verdict: Verdict
    checked: PatchChecks


Ask = Implement | CheckBase | Verify | OfferTests | FaceTests
Answer = Work | CheckReport | Verified | AuthoredTests | list[CrossTest] | None

_PHASES = {CheckBase: "verify", Verify: "verify", OfferTests: "new tests", FaceTests: "cross-tests"}


@dataclass(frozen=True)
class SeatActor:
    id: str
    verifier: Verifier

    async def answer(self, ask: Ask) -> Answer:
        if isinstance(ask, Implement):
            return await self._implement(ask)
        run, step = self.verifier.run, Step(self.id, _PHASES[type(ask)])
        run.report(step, "verifying")
        began = run.now_ms
        status: MemberStatus = "cancelled"
        found = None
        try:
            answer, found = await self._check(ask)
            status = "ok"
            return answer
        except Exception:
            status = "error"
            raise
        finally:
            timeout_ms, duration_ms = self.verifier.policy.timeout_ms, run.now_ms - began
            outcome = MemberOutcome(id=self.id, status=status, timeout_ms=timeout_ms, duration_ms=duration_ms)
            run.report_end(step, outcome, found)

    async def _implement(self, ask: Implement) -> Work:
        run, job = self.verifier.run, ask.job
        step = Step(self.id, "implement")

        def hand_in(work: Work) -> None:
            run.secrets.record(work.secrets)
            ask.hand_in(work)
            run.report_end(step, work)

        run.report(step, "waiting", timeout_ms=job.timeout.ms)
        # A resumed run must not take work that was done on another commit, or for another task.
        digest = hashlib.sha256(f"{job.base}\n{job.prompt}".encode()).hexdigest()[:12]
        key = Step(f"{self.id}:{digest}", "implement")
        done_before = run.journal.recall(key) is not None
        work = await run.once(key, Work, lambda: self.verifier.executor.implement(job, hand_in))
        if done_before:  # `moot clean` may have been there since.
            work = await self.verifier.executor.reclaim(work)
        hand_in(work)
        return work

    async def _check(self, ask: CheckBase | Verify | OfferTests | FaceTests) -> tuple[Answer, str]:
        """The answer, and what it comes to in a few words."""
        match ask:
            case CheckBase():
                baseline = await self.verifier.baseline()
                return baseline, ", ".join(f"{run.spec.name}: {run.status}" for run in baseline.runs)
            case Verify(patch, baseline):
                checked = await self.verifier.checked(patch, baseline)
                verdict = decide(patch, baseline, checked, self.verifier.policy)
                return Verified(verdict, checked), f"the verdict is {verdict.verification}"
            case OfferTests(patch, baseline, checked):
                tests = await self.verifier.authored_tests(self.id, patch, baseline, checked)
                return tests, f"{'some fail' if tests else 'none fails'} on the base"
            case FaceTests(patch, baseline, of_rivals):
                results = [await self.verifier.cross_test(tests, patch, baseline) for tests in of_rivals]
                return results, f"{sum(result.passed for result in results)} of {len(results)} passed"
