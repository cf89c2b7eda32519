"""`moot accept`."""

from collections.abc import Iterable
from typing import Annotated

from moot.operations import Action, Call
from moot.own_code import CheckFunction
from moot.reports.views.branch_change import branch_change_report
from moot.requests import Arguments, Name, Option, RunId
from moot_actors.campaign.results import BranchChange


class AcceptRequest(Arguments):
    """Land a patch that a campaign held for your review.

    It is checked on the tip of the campaign's branch first. No model is called.
    """

    run_id: RunId
    """A campaign's id. On the command line and in Python, also the start of one, or `last`."""
    task: Annotated[str, Option(argument="TASK", remote=Name)]
    """The task's id in that run's report."""
    verify: Annotated[bool, Option(cli=False, python=bool | Iterable[CheckFunction])] = False
    """The check functions that the campaign was given, if any."""


async def _accept(request: AcceptRequest, call: Call) -> BranchChange:
    from moot.modes.campaign.amending import amend

    return await amend(call.services, request.run_id, lambda campaign: campaign.accept(request.task))


OPERATION = Action(
    name="accept",
    request=AcceptRequest,
    result=BranchChange,
    handler=_accept,
    view=branch_change_report,
    example="moot accept last 3",
    for_agents="Land a patch that a campaign held for review. This records that the user accepted it, so "
    "call it only when the user has seen the patch and tells you to.",
)
