"""A council's review of a task's winner, held in a checkout of its own."""

from typing import cast

import trio

from moot.requests.campaign import CampaignRequest, CampaignTask
from moot.requests.council import CouncilRequest
from moot.runs.parts import Parts
from moot.state.files import make_private_folder
from moot_actors.council.results import CouncilResult
from moot_sandbox.git.program import git
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.workspace.files import delete


def review_request(campaign: CampaignRequest, task: CampaignTask, base: str | None) -> CouncilRequest:
    """Without a base it has no evidence, and serves to find out who would review."""
    return CouncilRequest(
        question=f"Does this change do its task, and what does it break? The task:\n{task.task}",
        # One model may compete with itself, but cannot be a council.
        members=campaign.members if len(campaign.members) > 1 else (),
        diff=base,
        exclude=campaign.exclude,
        fact_check=base is not None,
        max_context=campaign.max_context,
    )


async def review(
    parts: Parts, run_id: str, request: CouncilRequest, checkout: UserCheckout, commit: str
) -> CouncilResult:
    """Return the review of `commit`. Raises `GitError`, or `UsageError` if there is nothing to read."""
    folder = parts.services.state.folder.resolve() / "reviews" / run_id

    async def remove() -> None:
        with trio.CancelScope(shield=True):
            await git(checkout.root, "worktree", "remove", "--force", "--force", folder, ok=(0, 128))
            await delete(folder)

    if folder.exists():
        await remove()
    if result := await parts.finished(run_id):
        return cast(CouncilResult, result)
    make_private_folder(parts.services.state.folder)
    try:
        await git(checkout.root, "worktree", "add", "--force", "--force", "--detach", folder, commit)
        return cast(CouncilResult, await parts.hold(run_id, request, project=folder))
    finally:
        await remove()
