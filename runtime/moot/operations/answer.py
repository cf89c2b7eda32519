"""Answering a finished campaign's task, for the web page."""

from typing import Annotated

from moot.operations import Action, Call
from moot.reports.views.branch_change import branch_change_report
from moot.requests import REMOTE, Arguments, Name, Option, RunId, Words
from moot_actors.campaign.results import BranchChange


class AnswerRequest(Arguments):
    """Answer a task's question, or say what should be different in a patch that did not land.

    No model is called. The task is tried again when the campaign is resumed.
    """

    run_id: RunId
    """A campaign's id."""
    task: Annotated[str, Option(remote=Name)]
    """The task's id in that run's report."""
    text: Annotated[Words, REMOTE]
    """It is added to the task."""


async def _answer(request: AnswerRequest, call: Call) -> BranchChange:
    from moot.modes.campaign.amending import amend

    return await amend(
        call.services, request.run_id, lambda campaign: campaign.answer(request.task, request.text)
    )


OPERATION = Action(
    name="answer", request=AnswerRequest, result=BranchChange, handler=_answer, view=branch_change_report
)
