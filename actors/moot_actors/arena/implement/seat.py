"""The actor in one seat of an implement arena, and the messages that it answers."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from moot_actors.arena.implement.jobs import CheckReport, ContestantJob, Work
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.repair import Shortcoming, repair_guidance
from moot_actors.arena.implement.verification.batches import Batch
from moot_actors.arena.implement.verification.cross_tests import AuthoredTests
from moot_actors.arena.implement.verification.verdict import Verdict, with_own_tests
from moot_actors.arena.implement.verification.verifier import Verifier
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import MemberOutcome, MemberStatus
from moot_records.wording import count


@dataclass(frozen=True)
class Implement:
    job: ContestantJob
    hand_in: Callable[[Work], None]
    """Gets the work, whole or partial, even where a cancel means that no answer is delivered."""
    shortcoming: Shortcoming | None = None
    """For a round of repair: why its last patch cannot win."""


@dataclass(frozen=True)
class CheckBase:
    pass


@dataclass(frozen=True)
class Verify:
    patch: Patch
    baseline: CheckReport
    round: int = 0


@dataclass(frozen=True)
class RunTests:
    """Run each batch of authors' tests on a patch, or with None on the base."""

    patch: Patch | None
    baseline: CheckReport
    batches: Sequence[Batch]


@dataclass(frozen=True)
class Verified:
    verdict: Verdict
    tests: AuthoredTests | None
    """Its own that fail on the base."""


Ask = Implement | CheckBase | Verify | RunTests
Answer = Work | CheckReport | Verified | list[CheckReport]


@dataclass(frozen=True)
class SeatActor:
    id: str
    verifier: Verifier

    async def answer(self, ask: Ask) -> Answer:
        if isinstance(ask, Implement):
            return await self._implement(ask)
        phase = "cross-tests" if isinstance(ask, RunTests) else "verify"
        run, step = self.verifier.run, Step(self.id, phase, ask.round if isinstance(ask, Verify) else 0)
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
        step = job.step

        def hand_in(work: Work) -> None:
            run.secrets.record(work.secrets)
            ask.hand_in(work)
            run.report_end(step, work)

        run.report(step, "waiting", timeout_ms=job.timeout.ms)
        # A resumed run must not take work that was done on another commit, or for another task.
        digest = hashlib.sha256(f"{job.base}\n{job.prompt}".encode()).hexdigest()[:12]
        key = replace(step, seat=f"{self.id}:{digest}")
        done_before = run.journal.recall(key) is not None
        if ask.shortcoming and not done_before:
            job = job.model_copy(update={"guidance": await repair_guidance(ask.shortcoming, self.verifier)})
        work = await run.once(key, Work, lambda: self.verifier.executor.implement(job, hand_in))
        if done_before:  # `moot clean` may have been there since.
            work = await self.verifier.executor.reclaim(job, work)
        hand_in(work)
        return work

    async def _check(self, ask: CheckBase | Verify | RunTests) -> tuple[Answer, str]:
        """The answer, and what it comes to in a few words."""
        match ask:
            case CheckBase():
                baseline = await self.verifier.baseline()
                return baseline, ", ".join(f"{run.spec.name}: {run.status}" for run in baseline.runs)
            case Verify(patch, baseline):
                verdict, checked = await self.verifier.verdict(patch, baseline)
                tests = None
                if verdict.verification == "pass" or verdict.if_justified:
                    tests = await self.verifier.authored_tests(self.id, patch, baseline, checked)
                verdict = with_own_tests(verdict, tests.names) if tests else verdict
                return Verified(verdict, tests), f"the verdict is {verdict.verification}"
            case RunTests(tested, baseline, batches):
                reports = [await self.verifier.run_batch(batch, tested, baseline) for batch in batches]
                return reports, f"ran the tests of {count(sum(len(b.patches) for b in batches), 'author')}"
