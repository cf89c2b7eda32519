"""`moot resume`."""

from collections.abc import AsyncIterable
from typing import Annotated, Any

from moot.errors import UsageError
from moot.operations import Action, Call
from moot.requests import Arguments, Checks, Members, Option, RunId, ToolsOption
from moot.requests.campaign import GivenTask
from moot.state.stored_run import StoredRun


class ResumeRequest(Arguments):
    """Finish a run that crashed, was cancelled or stopped early.

    It runs in its own project, and repeats only the steps that had not finished.
    """

    run_id: RunId
    """A run's id. On the command line and in Python, also the start of one, or `last`."""


class ResumeExtras(ToolsOption):
    """A run that was started with its caller's own code needs it again. Ids and commands are stored."""

    members: Annotated[Any, Option(cli=False, python=Members)] = None
    """Your own models among the run's members."""
    judges: Annotated[Any, Option(cli=False, python=Members)] = None
    """Your own models among its judges."""
    verify: Annotated[Any, Option(cli=False, python=Checks)] = None
    """Its check functions."""
    tasks: Annotated[Any, Option(cli=False, python=AsyncIterable[GivenTask] | None)] = None
    """More tasks for a campaign that serves a queue."""


async def _claim(request: ResumeRequest, call: Call) -> StoredRun:
    """Every face continues a `StoredRun` that a handler returns, just as it runs a new request."""
    entry = await call.state.store.find(request.run_id)
    if entry.tool == "run" and call.caller == "remote":
        raise UsageError(f"Run {entry.run_id} is an agent's, and resuming it could repeat its commands.")
    return await call.state.store.claim(entry.run_id)


OPERATION = Action(
    name="resume",
    request=ResumeRequest,
    result=StoredRun,
    handler=_claim,
    extras=ResumeExtras,
    interactive=True,
    formats=("html",),
)
