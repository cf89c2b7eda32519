"""A council's review of a task's accepted patch, held in a checkout of its own and put through the gate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import trio

from moot.config.schema import Config
from moot.requests.campaign import CampaignRequest, CampaignTask
from moot.requests.council import CouncilRequest
from moot.runs.attachments import Attachments
from moot.runs.parts import Parts
from moot.state.files import make_private_folder
from moot_actors.calls.prompts import fenced
from moot_actors.calls.replies import clip
from moot_actors.council.results import CouncilResult, Finding
from moot_actors.kernel.results import Outage
from moot_actors.verdict.evidence import Examination, Examined, Missing, PatchEvidence, Reviewed
from moot_actors.verdict.gate import FailOn, apply_gate
from moot_sandbox.git.program import git
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.workspace.files import delete

BAR = FailOn("majority", "medium")
MAX_EXAMINATION_CHARS = 4_000


@dataclass(frozen=True)
class Review:
    council: CouncilResult

    @property
    def evidence(self) -> Reviewed | Missing:
        gate = apply_gate(self.council, BAR)
        if gate.outcome != "cannot_tell":
            return Reviewed(blocking=[finding.summary.rstrip(".") for finding in gate.reached])
        why = "; ".join(doubt.reason for doubt in gate.doubts)
        if self.council.status != "ok":
            why = f"{why}: {self.council.message.rstrip('.')}"
        if self.council.status == "spend_exhausted":
            return Missing(why=why, cause="spend_cap")
        return Missing(why=why, cause="outage" if gate.is_outage else "other")

    @property
    def outages(self) -> list[Outage]:
        """Return those that kept it from being settled."""
        evidence = self.evidence
        if self.council.status in ("insufficient_members", "local_unavailable"):
            return [
                Outage(
                    member="its reviewers", phase="preflight", kind="unavailable", error=self.council.message
                )
            ]
        return self.council.outages if isinstance(evidence, Missing) and evidence.cause == "outage" else []

    @property
    def to_fix(self) -> list[Finding]:
        """Return the findings that reach the bar, and the smaller ones that were confirmed."""
        return [each for each in self.council.findings if BAR.is_reached_by(each) or each.is_confirmed]


def choose_reviewers(approved: Sequence[str], author: str, config: Config) -> list[str]:
    """A model does not review its own patch. At least two were approved, so one is always left."""
    others = [member for member in approved if member != author.partition("#")[0]]
    return others[: config.modes.council.max_members]


def review_request(
    campaign: CampaignRequest, task: CampaignTask, members: Sequence[str], patch: PatchEvidence | None = None
) -> CouncilRequest:
    """Without a patch it has no diff, and serves to find out who could review."""
    question = f"Does this change do its task, and what does it break? The task:\n{task.task}"
    if patch and isinstance(patch.examination, Examined):
        question += (
            "\n\nAn examiner has looked at it already. It may be mistaken, so look for what it missed.\n"
            + fenced("EXAMINATION", _describe(patch.examination.examination))
        )
    return CouncilRequest(
        question=question,
        members=tuple(members),
        diff=patch.base if patch else None,
        exclude=campaign.exclude,
        fact_check=patch is not None,
        max_context=campaign.max_context,
    )


def _describe(examination: Examination) -> str:
    lines = [f"Ruling: {examination.ruling}. {examination.reason}"]
    lines += [f"Smaller fault: {fault}" for fault in examination.faults]
    lines += [f"Left open by the task: {choice}" for choice in examination.open_choices]
    lines += [f"Requirement: {requirement.text}" for requirement in examination.requirements]
    return clip("\n".join(lines), MAX_EXAMINATION_CHARS)


async def hold_review(
    parts: Parts, run_id: str, request: CouncilRequest, checkout: UserCheckout, commit: str
) -> CouncilResult:
    """Return the review of `commit`. One that an outage left unsettled is continued.

    Raises `GitError`, or `UsageError` if there is nothing to read.
    """
    folder = parts.services.state.folder.resolve() / "reviews" / run_id

    async def remove() -> None:
        with trio.CancelScope(shield=True):
            await git(checkout.root, "worktree", "remove", "--force", "--force", folder, ok=(0, 128))
            await delete(folder)

    if folder.exists():
        await remove()
    stored = cast("CouncilResult | None", await parts.finished(run_id))
    if stored and not (stored.outages and isinstance(Review(stored).evidence, Missing)):
        return stored
    make_private_folder(parts.services.state.folder)
    try:
        await git(checkout.root, "worktree", "add", "--force", "--force", "--detach", folder, commit)
        attached = Attachments(seats_lone_member_twice=True)
        return cast(CouncilResult, await parts.hold(run_id, request, attached, project=folder, again=True))
    finally:
        await remove()
