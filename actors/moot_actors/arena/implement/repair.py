"""What a contestant is told in a round of repair. It never learns of a rival's work or a hidden test."""

from dataclasses import dataclass

from moot_actors.arena.implement.contest import GUIDANCE, ReviewedPatch, Submission
from moot_actors.arena.implement.verification.verdict import Verdict
from moot_actors.arena.implement.verification.verifier import Verifier
from moot_actors.calls.prompts import fenced
from moot_actors.verdict.decide import Accepted, Decision
from moot_actors.verdict.evidence import Examined

_REJECTED = (
    "Your earlier patch for this task is already applied in this folder, and it was not accepted. "
    "Continue from it, and fix what is wrong. Fix the cause, not just the example. This is what was found:"
)
_HAS_FAULTS = (
    "Your patch for this task is already applied in this folder. It does the task, but an examiner found "
    "the smaller faults below. Confirm each one, fix those that are real, and change nothing else."
)
_REVIEWED = "A patch for this task is already applied in this folder. Fix what a review found in it:"
_HIDDEN = (
    "It passes the checks that you can see, and fails further ones. Read the task again, for every case."
)


@dataclass(frozen=True)
class Repair:
    """A patch that goes back to its author, with what is known about it."""

    submission: Submission
    verdict: Verdict
    decision: Decision
    examined: Examined | None

    async def guidance(self, verifier: Verifier) -> str:
        """Return what follows the contestant's prompt."""
        opening = _HAS_FAULTS if isinstance(self.decision, Accepted) else _REJECTED
        found = [*await self._check_findings(verifier), *self._examiners_findings()]
        findings = verifier.run.secrets.hide_output("\n".join(found), "the findings for a round of repair")
        return f"{GUIDANCE}\n\n{opening}\n{fenced('FINDINGS', findings)}"

    async def _check_findings(self, verifier: Verifier) -> list[str]:
        if isinstance(self.decision, Accepted):
            return []
        patch, verdict = self.submission.patch, self.verdict
        found = list(patch.flags)
        if verdict.at_best.verification == "pass":
            found += self.decision.reasons
        if verdict.verification == "pass":
            return found
        if verifier.policy.acceptance and self.submission.verified:
            # Verify it again without the acceptance tests, so that no output of theirs is passed on.
            visible = verifier.visible
            verdict, _ = await visible.verdict(patch, await visible.baseline())
            looks_fine = verdict.at_best.verification in ("pass", "unknown")
            if looks_fine and self.verdict.at_best.verification != "pass":
                return [*found, _HIDDEN]
        found += verdict.reasons
        for check in verdict.checks:
            if check.counted and check.status != "pass" and check.output_tail:
                found.append(f"\nThe output of {check.name} ends:\n{check.output_tail}")
        return found

    def _examiners_findings(self) -> list[str]:
        if self.examined is None:
            return []
        examination = self.examined.examination
        found = [f"Not met: {each.text}" for each in examination.requirements if not each.met]
        found += [f"Fault: {fault}" for fault in examination.faults]
        if self.examined.reproduced:
            found.append(f"\nThis script fails on your patch:\n{examination.counterexample}")
            found.append(f"\nIts output:\n{self.examined.replay_output}")
        return found


def review_guidance(reviewed: ReviewedPatch) -> str:
    return f"{GUIDANCE}\n\n{_REVIEWED}\n{fenced('FINDINGS', reviewed.findings)}"
