"""A circuit breaker that tells a dead model from a flaky one. It is given the time, and never waits.

Errors come back faster than answers, so a run of them proves nothing. The circuit opens only when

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
FIRST_COOLDOWN_SECONDS = 5.0
MAX_COOLDOWN_SECONDS = 60.0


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
        self._awaited: set[BreakerAttempt] | None = None
        self._cooldown_seconds = 0.0
        self._open_until: float | None = None
        self._trial: BreakerAttempt | None = None

    def check(self, member_id: str, now: float) -> None:
        """Raise `ModelError` if the circuit is open, and it is not yet time for a trial call."""
        if self._trial and self._trial.has_output():
            self._close()
        if self._open_until is not None and (self._trial or now < self._open_until):
            again = (
                "is being tried again" if self._trial else f"is tried again in {self._open_until - now:.0f} s"
            )
            raise ModelError(
                "circuit_open",
                f"{member_id} is paused by the circuit breaker: its last {self._failures} calls failed, "
                f"and it {again}. The last failure: {self._cause}",
            )

    def admit(self, member_id: str, attempt: BreakerAttempt) -> None:
        """Like `check`. An attempt that is admitted must be reported as answered, failed or abandoned."""
        self.check(member_id, attempt.started)
        self._in_flight.add(attempt)
        if self._open_until is not None:
            self._trial = attempt

    def answered(self, attempt: BreakerAttempt) -> None:
        """The server responded, even if it refused the request."""
        self._in_flight.discard(attempt)
        self._close()

    def failed(self, attempt: BreakerAttempt, now: float, cause: str) -> None:
        self._failures += 1
        self._cause = cause
        if attempt is self._trial:
            self._open(now, min(2 * self._cooldown_seconds, MAX_COOLDOWN_SECONDS))
        elif self._failures == FAILURES_BEFORE_PROBING:
            self._next_probe = now
        elif self._next_probe is not None and attempt.started >= self._next_probe:
            self._failed_probes += 1
            self._next_probe = max(now, attempt.started + PROBE_SPACING_SECONDS)
            if self._failed_probes == PROBES:
                self._next_probe = None
                self._awaited = set(self._in_flight)
        self.abandoned(attempt, now)

    def abandoned(self, attempt: BreakerAttempt, now: float) -> None:
        """It ended in a way that says nothing about the model."""
        self._in_flight.discard(attempt)
        if attempt is self._trial:
            self._trial = None
        if self._awaited is not None:
            self._awaited.discard(attempt)
            if not self._awaited:
                self._awaited = None
                self._open(now, FIRST_COOLDOWN_SECONDS)

    def _open(self, now: float, seconds: float) -> None:
        self._cooldown_seconds = seconds
        self._open_until = now + seconds
