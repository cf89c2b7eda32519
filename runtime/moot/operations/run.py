"""`moot run`."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel

from moot.operations import Call, Given, RunOperation
from moot.reports.views.run import run_report
from moot.requests import Option, ToolsOption
from moot.requests.agent import AgentRequest
from moot.runs.attachments import Attachments
from moot.runs.conversation import Conversation, stored_conversation
from moot_actors.agent.results import AgentResult
from moot_actors.arena.results import ArenaResult
from moot_actors.council.results import CouncilResult

if TYPE_CHECKING:
    from moot.runs.job import Job
    from moot.runs.services import Services


class AgentExtras(ToolsOption):
    answer_schema: Annotated[Any, Option(cli=False, python=type[BaseModel] | None, keyword="schema")] = None
    """A pydantic model for the agent's answer, which becomes the result's `value`."""
    continue_last: Annotated[bool, Option(flags=("--continue",), python=False)] = False
    """Continue this project's last conversation."""
    conversation: Annotated[Conversation | None, Option(cli=False)] = None
    """Runs that share a conversation each continue from the last."""


def _job(request: AgentRequest, services: "Services") -> "type[Job[Any]]":
    from moot.modes.agent.job import AgentJob

    return AgentJob


async def _attach(given: Given, call: Call) -> Attachments:
    if given.get("continue_last"):
        return Attachments(conversation=await stored_conversation(call.state.store, call.project, "last"))
    return Attachments(conversation=given.get("conversation"))


OPERATION = RunOperation(
    name="run",
    request=AgentRequest,
    result=AgentResult,
    handler=_job,
    view=run_report,
    extras=AgentExtras,
    attach=_attach,
    python_result=AgentResult | CouncilResult | ArenaResult,
)
