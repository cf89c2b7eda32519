"""`moot rebase`."""

from collections.abc import Iterable
from typing import Annotated

from moot.operations import Action, Call
from moot.own_code import CheckFunction
from moot.reports.views.branch_change import branch_change_report
from moot.requests import Arguments, Name, Option, RunId
from moot_actors.campaign.results import BranchChange


class RebaseRequest(Arguments):
    """Rebuild a campaign's branch on a newer commit.

    Every commit is checked again, and tasks that no longer hold are left out. A ref keeps the old tip.
    """

    run_id: RunId
    """A campaign's id. On the command line and in Python, also the start of one, or `last`."""
    onto: Annotated[str | None, Option(argument="ONTO", remote=Name)] = None
    """A branch or commit. By default, the branch that the campaign started from."""
    verify: Annotated[bool, Option(cli=False, python=bool | Iterable[CheckFunction])] = False
    """The check functions that the campaign was given, if any."""


async def _rebase(request: RebaseRequest, call: Call) -> BranchChange:
    from moot.modes.campaign.amending import amend

    return await amend(call.services, request.run_id, lambda campaign: campaign.rebase(request.onto))


OPERATION = Action(
    name="rebase",
    request=RebaseRequest,
    result=BranchChange,
    handler=_rebase,
    view=branch_change_report,
    example="moot rebase last origin/main",
)
