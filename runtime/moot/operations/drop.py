"""`moot drop`."""

from collections.abc import Iterable
from typing import Annotated

from moot.operations import Action, Call
from moot.own_code import CheckFunction
from moot.reports.views.branch_change import branch_change_report
from moot.requests import Arguments, Name, Option, RunId
from moot_actors.campaign.results import BranchChange


class DropRequest(Arguments):
    """Rebuild a campaign's branch without one task.

    The later commits are checked again, and tasks that no longer hold are left out. A ref keeps the old tip.
    """

    run_id: RunId
    """A campaign's id. On the command line and in Python, also the start of one, or `last`."""
    task: Annotated[str, Option(argument="TASK", remote=Name)]
    """The task's id in that run's report."""
    verify: Annotated[bool, Option(cli=False, python=bool | Iterable[CheckFunction])] = False
    """The check functions that the campaign was given, if any."""


async def _drop(request: DropRequest, call: Call) -> BranchChange:
    from moot.modes.campaign.amending import amend

    return await amend(call.services, request.run_id, lambda campaign: campaign.drop(request.task))


OPERATION = Action(
    name="drop",
    request=DropRequest,
    result=BranchChange,
    handler=_drop,
    view=branch_change_report,
    example="moot drop last 2",
)
