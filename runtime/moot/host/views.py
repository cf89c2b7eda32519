"""What a host says of a run that has no result yet."""

from dataclasses import dataclass
from typing import Literal

from moot_actors.events import Event
from moot_actors.results import Tool
from moot_sandbox.record import Record

PendingStatus = Literal["queued", "running", "interrupted"]


class Pending(Record):
    """A run without a result."""

    version: Literal[1] = 1
    run_id: str
    tool: Tool
    status: PendingStatus
    """`interrupted` only while the host stops, or if it could not resume the run; `message` says why."""
    message: str


@dataclass(frozen=True)
class EventPage:
    events: list[tuple[int, Event]]
    """Each with its number, from which a reader can go on."""
    ended: bool
    """This host will have no more."""
