"""Who runs next. Each kind of run has a lane of its own, and within a lane the clients take turns."""

from collections import deque
from dataclasses import dataclass
from typing import Literal

import trio

from moot.errors import MootError
from moot.requests import AgentRequest, ArenaRequest, Request

LaneName = Literal["advice", "implement", "agent"]


class QueueFull(MootError):
    """The request was not accepted, and can be sent again later."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    running: int = 32
    """Councils and plan arenas at once."""
    arenas: int = 2
    """Implement arenas at once."""
    queued: int = 256
    """Runs that may wait in each lane."""


class Place:
    """One run's place in a lane, first in the line and then in a slot."""

    def __init__(self, lane: "Lane", client: str) -> None:
        self.lane = lane
        self.client = client
        self.turn = trio.Event()


class Lane:
    def __init__(self, name: LaneName, slots: int, most_waiting: int) -> None:
        self.name = name
        self.running = 0
        self.waiting = 0
        self._slots = slots
        self._most_waiting = most_waiting
        self._lines: dict[str, deque[Place]] = {}
        """The client at the front is served next, and then goes to the back."""

    def require_room(self, client: str) -> None:
        # As many places again are kept for clients with nothing waiting, so a flood shuts no one else out.
        room = self._most_waiting * (1 if client in self._lines else 2)
        if self.running >= self._slots and self.waiting >= room:
            raise QueueFull(
                f"The queue is full: {self.running} such runs are going and {self.waiting} are waiting. "
                "Send the request again later."
            )

    def join(self, client: str) -> Place:
        place = Place(self, client)
        self._lines.setdefault(client, deque()).append(place)
        self.waiting += 1
        self._admit()
        return place

    def leave(self, place: Place) -> None:
        if place.turn.is_set():
            self.running -= 1
            self._admit()
            return
        self.waiting -= 1
        self._lines[place.client].remove(place)
        if not self._lines[place.client]:
            del self._lines[place.client]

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
    def __init__(self, limits: Limits) -> None:
        self._advice = Lane("advice", limits.running, limits.queued)
        self._implement = Lane("implement", limits.arenas, limits.queued)
        # Agents edit the checkout itself, where two would undo each other's work.
        self._agent = Lane("agent", 1, limits.queued)
        self.lanes = (self._advice, self._implement, self._agent)

    def lane_for(self, request: Request) -> Lane:
        match request:
            case AgentRequest():
                return self._agent
            case ArenaRequest(mode="implement", dry_run=False):
                return self._implement
        return self._advice
