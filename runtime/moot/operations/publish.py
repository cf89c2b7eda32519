"""`moot publish`."""

from typing import Annotated

from moot.errors import UsageError
from moot.operations import Action, Call
from moot.reports.views.pull_request import publish_report
from moot.requests import Arguments, Option, RunId
from moot_actors.campaign.results import PublishResult


class PublishRequest(Arguments):
    """Push a campaign's branch, and open a pull request for it.

    It uses `gh`, and asks every time before anything is pushed or posted.
    """

    run_id: RunId
    """A campaign's id, the start of one, or `last`."""
    each: bool = False
    """Open a pull request for each task. One is stacked on another only if it needs it."""
    base: Annotated[str | None, Option(metavar="BRANCH")] = None
    """The branch to merge into, if not the repository's default branch."""
    remote: Annotated[str | None, Option(metavar="NAME")] = None
    """The git remote to push to, if not `remote.pushDefault` or `origin`."""
    dry_run: bool = False
    """Show the pull requests, and push nothing."""


async def _publish(request: PublishRequest, call: Call) -> PublishResult:
    from moot.modes.campaign.publishing import publish

    entry = await call.state.store.find(request.run_id, call.project, tool="campaign")
    if entry.tool != "campaign":
        raise UsageError(f"Run {entry.run_id} is not a campaign, so it has no branch to publish.")
    return await publish(
        call.services,
        entry.run_id,
        each=request.each,
        base=request.base,
        remote=request.remote,
        dry_run=request.dry_run,
    )


OPERATION = Action(
    name="publish",
    request=PublishRequest,
    result=PublishResult,
    handler=_publish,
    view=publish_report,
    interactive=True,
)
