"""`moot dismiss`."""

from typing import Annotated

from moot.operations import Action, Call, Given
from moot.reports.text import one_line
from moot.requests import REMOTE, Arguments, Name, Option, RunId
from moot_actors.council.results import Finding


class DismissRequest(Arguments):
    """Stop later reviews from counting a finding."""

    run_id: RunId
    """A council's id, the start of one, or `last`."""
    finding: Annotated[str, Option(argument="FINDING...", remote=Name)]
    """A finding's id, such as I2, or its fingerprint."""
    undo: Annotated[bool, REMOTE] = False
    """Count it again."""


async def _dismiss(request: DismissRequest, call: Call) -> Finding:
    from moot.modes.council.dismissing import dismiss

    return await dismiss(call.services, request.run_id, request.finding, undo=request.undo)


def _confirmation(finding: Finding, given: Given) -> str:
    verb = "Restored" if given.get("undo") else "Dismissed"
    return f"{verb} {finding.id}: {one_line(finding.summary, 200)}\n"


OPERATION = Action(
    name="dismiss", request=DismissRequest, result=Finding, handler=_dismiss, text=_confirmation
)
