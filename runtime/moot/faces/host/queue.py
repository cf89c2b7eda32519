"""Decides who runs next. Each kind of run has a lane, within which the clients take turns."""

from collections import deque
from dataclasses import dataclass
from typing import Literal

import trio

from moot.errors import MootError
from moot.requests import Request
from moot.requests.agent import AgentRequest
from moot.requests.arena import ArenaRequest, CheckRequest
from moot.requests.campaign import CampaignRequest

LaneName = Literal["advice", "implement", "agent"]


class QueueFull(MootError):
    """The request was not accepted, and can be sent again later."""


@dataclass(frozen=True, kw_only=True)
class QueueLimits:
    """How many runs a host takes on."""

    running: int = 32
    """How many councils and plan arenas run at once."""
    arenas: int = 2
    """How many implement arenas run at once."""
    queued: int = 256
    """How many runs may wait in each lane."""


class QueueEntry:
    """Stands for one run in a lane. Its `turn` is set when the run may start."""

    def __init__(self, lane: "Lane", client: str) -> None:
        self.lane = lane
        self.client = client
        self.turn = trio.Event()


class Lane:
    """Admits up to `slots` runs at once, taking one from each waiting client in turn."""

    def __init__(self, name: LaneName, slots: int, max_waiting: int) -> None:
        self.name = name
        self.running = 0
        self.waiting = 0
        self._slots = slots
        self._max_waiting = max_waiting
        self._lines: dict[str, deque[QueueEntry]] = {}
        """The client at the front is served next, and then goes to the back."""

    def require_capacity(self, client: str) -> None:
        """Raise `QueueFull` if this client may not add a run now."""
        # As many places again are kept for clients with nothing waiting, so a flood shuts no one else out.
        capacity = self._max_waiting * (1 if client in self._lines else 2)
        if self.running >= self._slots and self.waiting >= capacity:
            raise QueueFull(
                f"The queue is full: {self.running} such runs are running and {self.waiting} are waiting. "
                "Send the request again later."
            )

    def join(self, client: str) -> QueueEntry:
        """Add a run, whatever the limits. The caller must `leave` with the entry that is returned."""
        queue_entry = QueueEntry(self, client)
        self._lines.setdefault(client, deque()).append(queue_entry)
        self.waiting += 1
        self._admit()
        return queue_entry

    def leave(self, queue_entry: QueueEntry) -> None:
        """Remove a run, waiting or running, and admit the next."""
        if queue_entry.turn.is_set():
            self.running -= 1
            self._admit()
            return
        self.waiting -= 1
        self._lines[queue_entry.client].remove(queue_entry)
        if not self._lines[queue_entry.client]:
            del self._lines[queue_entry.client]

    def _admit(self) -> None:
        while self._lines and self.running < self._slots:
            client = next(iter(self._lines))
            line = self._lines.pop(client)
            line.popleft().turn.set()
            self.waiting -= 1
            self.running += 1
            if line:
                self._lines[client] = line


class Queue:
    """Holds a host's three lanes, which share no slots."""

    def __init__(self, limits: QueueLimits) -> None:
        self._advice = Lane("advice", limits.running, limits.queued)
        self._implement = Lane("implement", limits.arenas, limits.queued)
        # Agents edit the checkout itself, where two would undo each other's work.
        self._agent = Lane("agent", 1, limits.queued)
        self.lanes = (self._advice, self._implement, self._agent)

    def lane_for(self, request: Request) -> Lane:
        """Return the lane in which this request waits."""
        match request:
            case AgentRequest():
                return self._agent
            case (
                ArenaRequest(mode="implement", dry_run=False)
                | CampaignRequest(dry_run=False)
                | CheckRequest()
            ):
                return self._implement
        return self._advice
