"""Tells a dead model from a flaky one. It takes the time as an argument, and never holds a call back.

Errors come back faster than answers, so a run of them proves nothing. A model is given up only when

1. several calls in a row have failed, and then
2. several probes have failed too: ordinary calls, one after another and a while apart, and
3. every call that was in flight at that point has ended without an answer.
"""

from collections.abc import Callable
from dataclasses import dataclass

from moot_actors.calls.model import ModelError

FAILURES_BEFORE_PROBING = 5
PROBES = 5
PROBE_SPACING_SECONDS = 1.0
FIRST_REST_SECONDS = 5.0
MAX_REST_SECONDS = 60.0


@dataclass(frozen=True, eq=False)
class BreakerAttempt:
    started: float
    has_output: Callable[[], bool]


class Breaker:
    def __init__(self) -> None:
        self._in_flight: set[BreakerAttempt] = set()
        self._close()

    def _close(self) -> None:
        self._failures = 0
        self._cause = ""
        self._failed_probes = 0
        self._next_probe: float | None = None
        self._last_hopes: set[BreakerAttempt] | None = None
        self._rest_seconds = 0.0
        self._resting_until: float | None = None
        self._trial: BreakerAttempt | None = None

    def check(self, member_id: str, now: float) -> None:
        """Raise `ModelError` if the model has been given up, and it is not time to try it again."""
        if self._trial and self._trial.has_output():
            self._close()
        if self._resting_until is not None and (self._trial or now < self._resting_until):
            again = (
                "is being tried again"
                if self._trial
                else f"is tried again in {self._resting_until - now:.0f} s"
            )
            raise ModelError(
                "circuit_open",
                f"{member_id} is given up for now: its last {self._failures} calls failed, and it {again}. "
                f"The last failure: {self._cause}",
            )

    def admit(self, member_id: str, attempt: BreakerAttempt) -> None:
        """As `check`. An attempt that is let in must be reported as answered, failed or abandoned."""
        self.check(member_id, attempt.started)
        self._in_flight.add(attempt)
        if self._resting_until is not None:
            self._trial = attempt

    def answered(self, attempt: BreakerAttempt) -> None:
        """The server showed life, if only by refusing the request."""
        self._in_flight.discard(attempt)
        self._close()

    def failed(self, attempt: BreakerAttempt, now: float, cause: str) -> None:
        self._failures += 1
        self._cause = cause
        if attempt is self._trial:
            self._rest(now, min(2 * self._rest_seconds, MAX_REST_SECONDS))
        elif self._failures == FAILURES_BEFORE_PROBING:
            self._next_probe = now
        elif self._next_probe is not None and attempt.started >= self._next_probe:
            self._failed_probes += 1
            self._next_probe = max(now, attempt.started + PROBE_SPACING_SECONDS)
            if self._failed_probes == PROBES:
                self._next_probe = None
                self._last_hopes = set(self._in_flight)
        self.abandoned(attempt, now)

    def abandoned(self, attempt: BreakerAttempt, now: float) -> None:
        """It ended in a way that says nothing about the model."""
        self._in_flight.discard(attempt)
        if attempt is self._trial:
            self._trial = None
        if self._last_hopes is not None:
            self._last_hopes.discard(attempt)
            if not self._last_hopes:
                self._last_hopes = None
                self._rest(now, FIRST_REST_SECONDS)

    def _rest(self, now: float, seconds: float) -> None:
        self._rest_seconds = seconds
        self._resting_until = now + seconds
