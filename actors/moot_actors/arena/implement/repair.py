"""The feedback that a contestant gets on an earlier patch. It never sees a rival's code or a hidden test."""

from dataclasses import dataclass

from moot_actors.arena.implement.contest import GUIDANCE, ReviewedPatch, Submission
from moot_actors.arena.implement.patches.hunks import read_diff
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.verification.verdict import Verdict
from moot_actors.arena.implement.verification.verifier import Verifier
from moot_actors.calls.prompts import fenced
from moot_actors.verdict.decide import Accepted, Decision
from moot_actors.verdict.evidence import Examination, Examined

# Shorter lines, such as `return x`, give nothing away, and would match ordinary words.
MIN_REVEALING_CHARS = 12

_RIVAL_FAILED = (
    "Someone else has tried this task, and their patch was not accepted. It is not in this folder, and "
    "you will not see it. Write your own, and avoid what was found in theirs:"
)
_REJECTED = (
    "Your earlier patch for this task is already applied in this folder, and it was not accepted. "
    "Continue from it, and fix what is wrong. Fix the cause, not just the example. This is what was found:"
)
_HAS_FAULTS = (
    "Your patch for this task is already applied in this folder. It does the task, but an examiner found "
    "the smaller faults below. Confirm each one, fix those that are real, and change nothing else."
)
_NOT_DONE = "You said that this task is already done, but it is not. Do it now. This is what was found:"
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

    async def guidance_for_rival(self, verifier: Verifier, usual: str) -> str:
        """Return the `usual` guidance and what was wrong with this patch, for one who joins an arena later.

        The output of commands is left out, since a traceback quotes the patch.
        """
        if self.submission.verified is None:
            return usual
        found = await self._check_findings(verifier, for_author=False)
        found += self._examiners_findings(for_author=False)
        findings = _without_source("\n".join(found), self.submission.patch)
        findings = verifier.run.secrets.hide_output(findings, "the findings for a later contestant")
        return f"{usual}\n\n{_RIVAL_FAILED}\n{fenced('FINDINGS', findings)}"

    async def _check_findings(self, verifier: Verifier, *, for_author: bool = True) -> list[str]:
        if isinstance(self.decision, Accepted):
            return []
        patch, verdict = self.submission.patch, self.verdict
        found = list(patch.flags) if for_author else []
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
            if for_author and check.counted and check.status != "pass" and check.output_tail:
                found.append(f"\nThe output of {check.name} ends:\n{check.output_tail}")
        return found

    def _examiners_findings(self, *, for_author: bool = True) -> list[str]:
        if self.examined is None:
            return []
        examination = self.examined.examination
        found = _shortcomings(examination)
        if self.examined.reproduced:
            whose = "your" if for_author else "their"
            found.append(f"\nThis script fails on {whose} patch:\n{examination.counterexample}")
            if for_author:
                found.append(f"\nIts output:\n{self.examined.replay_output}")
        return found


def _without_source(text: str, patch: Patch) -> str:
    """Remove the patch's own lines of source, which an examiner or a compiler may have quoted."""
    tests = {file.path for file in patch.files if file.role == "test"}
    added: set[str] = set()
    for file in read_diff(patch.diff):
        if file.path not in tests:
            added.update(line.strip() for line in file.texts("+"))
    for line in sorted(added, key=lambda line: (-len(line), line)):
        if len(line) >= MIN_REVEALING_CHARS:
            text = text.replace(line, "[a line of their patch]")
    return text


async def guidance_after_claim(examination: Examination | None, verifier: Verifier, usual: str) -> str:
    """Return what is told to one whose `ALREADY DONE:` was refuted, by the examiner or by hidden tests."""
    found = [_HIDDEN]
    if examination:
        found = [examination.reason, *_shortcomings(examination)]
    findings = verifier.run.secrets.hide_output("\n".join(found), "the findings for a round of repair")
    return f"{usual}\n\n{_NOT_DONE}\n{fenced('FINDINGS', findings)}"


def _shortcomings(examination: Examination) -> list[str]:
    unmet = [f"Not met: {text}" for text in examination.unmet]
    return [*unmet, *(f"Fault: {fault}" for fault in examination.faults)]


def review_guidance(reviewed: ReviewedPatch) -> str:
    return f"{GUIDANCE}\n\n{reviewed.opening}\n{fenced('FINDINGS', reviewed.findings)}"
