"""`moot undo`."""

from typing import Annotated

from moot.operations import Action, Call
from moot.reports.views.run import undo_report
from moot.requests import REMOTE, Arguments, RunId
from moot_actors.agent.results import UndoResult


class UndoRequest(Arguments):
    """Put back the files that an agent's run changed.

    If that would overwrite a later edit, nothing changes.
    """

    run_id: RunId = "last"
    """A run's id, or the start of one. By default, this project's last agent run."""
    force: Annotated[bool, REMOTE] = False
    """Overwrite later edits too. They are kept in the state folder."""


async def _undo(request: UndoRequest, call: Call) -> UndoResult:
    from moot.modes.agent.undo import undo_run

    return await undo_run(call.state, call.project, request.run_id, force=request.force)


OPERATION = Action(
    name="undo", request=UndoRequest, result=UndoResult, handler=_undo, view=undo_report, state_only=True
)
