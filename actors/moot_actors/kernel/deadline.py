"""A timeout that can be paused while its owner waits for a slot."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Self

import trio


class Deadline:
    """Like `trio.move_on_after`, with a clock that can be paused. Enter it once."""

    def __init__(self, timeout_ms: int) -> None:
        self.timeout_ms = timeout_ms
        self._scope = trio.CancelScope()
        self._left_when_stopped = timeout_ms / 1000
        self._pauses = 0

    def __enter__(self) -> Self:
        self._start_clock()
        self._scope.__enter__()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        self._stop_clock()
        return self._scope.__exit__(kind, error, traceback)

    @property
    def remaining(self) -> float:
        """In seconds."""
        if self._scope.deadline == math.inf:
            return self._left_when_stopped
        return max(0.0, self._scope.deadline - trio.current_time())

    @property
    def elapsed_ms(self) -> int:
        return round(self.timeout_ms - self.remaining * 1000)

    @property
    def expired(self) -> bool:
        return self._scope.cancel_called

    def extend(self, seconds: float) -> None:
        self.timeout_ms += round(seconds * 1000)
        self._left_when_stopped += seconds
        self._scope.deadline += seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._stop_clock()
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self._start_clock()

    def _start_clock(self) -> None:
        self._scope.deadline = trio.current_time() + self._left_when_stopped

    def _stop_clock(self) -> None:
        self._left_when_stopped = self.remaining
        if not self._left_when_stopped:
            self._scope.cancel()
        self._scope.deadline = math.inf
