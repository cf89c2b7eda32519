"""A trio clock that stands still while the process is suspended, so that no deadline runs out meanwhile."""

import time
from collections.abc import Callable

import trio

TICK_SECONDS = 0.25
MAX_GAP_SECONDS = 1.0


class AwakeClock(trio.abc.Clock):
    """It wakes the event loop at every tick. A longer gap between two readings is therefore a suspension.

    That covers Ctrl-Z, SIGSTOP, a sleeping laptop and a paused virtual machine alike.
    """

    def __init__(self, read_seconds: Callable[[], float] = time.monotonic) -> None:
        self._read_seconds = read_seconds
        self._last_reading = read_seconds()
        self._suspended_seconds = 0.0

    def start_clock(self) -> None:
        pass

    def current_time(self) -> float:
        reading = self._read_seconds()
        if (gap := reading - self._last_reading) > MAX_GAP_SECONDS:
            self._suspended_seconds += gap - TICK_SECONDS
        self._last_reading = reading
        return reading - self._suspended_seconds

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return min(deadline - self.current_time(), TICK_SECONDS)
