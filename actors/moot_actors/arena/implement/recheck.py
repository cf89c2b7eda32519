"""Verify a patch that has won once more, combined with what has been committed since."""

from dataclasses import dataclass

from moot_actors.arena.implement.patches.describing import describe_patch
from moot_actors.arena.implement.verification.baseline import why_unusable
from moot_actors.arena.implement.verification.verdict import Verdict
from moot_actors.arena.implement.verification.verifier import Verifier
from moot_actors.arena.results import ArenaResult
from moot_actors.kernel.results import Status
from moot_sandbox.git.user_checkout import UserCheckout


@dataclass(frozen=True)
class Recheck:
    commit: str
    may_change_tests: bool = False
    """Whether a judge found that the task calls for its changes to old tests."""

    async def verdict(self, verifier: Verifier, checkout: UserCheckout) -> Verdict | str:
        """Return the verdict against the verifier's base, or why the checks are of no use there."""
        baseline = await verifier.baseline()
        if problem := why_unusable(baseline, verifier.policy):
            return problem
        patch = await describe_patch(checkout, verifier.base, self.commit, "", verifier.policy.checks, "")
        verdict, _ = await verifier.verdict(patch, baseline)
        return verdict.if_justified or verdict if self.may_change_tests else verdict


@dataclass
class RecheckRun:
    """It stands in for an arena's coordinator. The status is `ok` if the commit passes."""

    recheck: Recheck
    verifier: Verifier
    checkout: UserCheckout
    task: str
    _outcome: tuple[Status, str] = ("cancelled", "The checks had not ended.")

    async def run(self) -> None:
        async with self.verifier.executor.open():
            verdict = await self.recheck.verdict(self.verifier, self.checkout)
        if isinstance(verdict, str):
            self._outcome = "checks_unavailable", verdict
        else:
            self._outcome = "ok" if verdict.verification == "pass" else "failed", "; ".join(verdict.reasons)

    def result(self) -> ArenaResult:
        status, message = self._outcome
        return ArenaResult(
            run_id=self.verifier.run.id, status=status, message=message, task=self.task, mode="implement"
        )
