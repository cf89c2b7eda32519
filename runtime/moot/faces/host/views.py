"""This module describes a run that has no result yet."""

import functools
from dataclasses import dataclass
from typing import Literal

from moot.state.tables import RunEntry
from moot_actors.kernel.events import Event
from moot_actors.kernel.results import RunPlan, Tool
from moot_records import Record


class Pending(Record):
    """A run without a result."""

    version: Literal[1] = 1
    run_id: str
    tool: Tool
    status: Literal["queued", "running", "interrupted"]
    """`interrupted` only if the host could not resume the run. `message` then says why."""
    message: str
    plan: RunPlan | None = None
    """What has to be approved before an interrupted run can go on."""


class RunPrompt(Record):
    """What a run was asked."""

    text: str
    context: str


def pending(entry: RunEntry, failure: str | None, plan: RunPlan | None = None) -> Pending:
    """Describe an unfinished run. `failure` says why it could not be resumed, if that was tried."""
    describe = functools.partial(Pending, run_id=entry.run_id, tool=entry.tool)
    match entry.status:
        case "interrupted" if failure:
            return describe(status="interrupted", message=f"It could not be resumed: {failure}", plan=plan)
        case "interrupted":
            return describe(status="queued", message="The run goes on when the host has started again.")
        case "queued":
            return describe(status="queued", message="The run is waiting for its turn.")
    return describe(status="running", message="The run is going on.")


@dataclass(frozen=True)
class EventPage:
    """Holds the next events of a run."""

    events: list[tuple[int, Event]]
    """Each with its number, from which a reader can go on."""
    ended: bool
    """This host will have no more."""
