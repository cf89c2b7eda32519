"""What a single agent remembers from one run to the next."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from moot.errors import UsageError
from moot.requests import BaseRequest
from moot_actors.agent.history import History
from moot_actors.kernel.results import RunResult

REPORTS_KEPT = 3

R = TypeVar("R", bound=BaseRequest)


class Conversation:
    """Pass one to several calls of `runtime.run`, and each goes on from the last. It lives in memory."""

    def __init__(self) -> None:
        self.history = History()
        self.private = False
        """Whether a turn was local-only. Later turns would repeat its text, so they are local-only too."""
        self._busy = False
        self._unread: deque[tuple[RunResult, bool]] = deque(maxlen=REPORTS_KEPT)

    def witness(self, result: RunResult, *, private: bool) -> None:
        """Keep a council's or an arena's result for the agent's next turn, which may speak of it."""
        self._unread.append((result, private))

    def take_unread(self) -> list[RunResult]:
        """Within a turn. Only one that is local-only gets the result of a local-only run."""
        results = [result for result, private in self._unread if self.private or not private]
        self._unread.clear()
        return results

    def admit(self, request: R) -> R:
        """The request as it must run in this conversation."""
        return request.model_copy(update={"local_only": True}) if self.private else request

    @contextmanager
    def turn(self, *, private: bool) -> Iterator[None]:
        # The second can only be if a private turn came between this one's admission and its start.
        if self._busy or (self.private and not private):
            raise UsageError("A conversation takes one turn at a time. Wait for the last, or start another.")
        self._busy, self.private = True, private
        try:
            yield
        finally:
            self._busy = False
