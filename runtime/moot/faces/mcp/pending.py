"""The runs whose results no caller has had yet.

A client that gives up on a call never learns the run's id, and all that its model can do is call again. So
the same request joins the run that it started before, until that run's result has been handed over.
"""

import hashlib
import json
import secrets
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from moot.faces.host.host import Pending
from moot.faces.mcp.consent import Consent
from moot_actors.kernel.results import RunResult

MAX_PENDING_RUNS = 1_024
# After this long, the same question may be about other code.
FRESH_FOR = timedelta(minutes=10)


@dataclass
class PendingRun:
    consent: Consent
    run_id: str | None = None
    """None until the host has accepted it."""
    key: str = field(default_factory=secrets.token_hex)
    """For the host, so that calls that race to submit it make one run."""


class PendingRuns:
    """The runs whose results have not been collected, by the JSON of their requests."""

    def __init__(self) -> None:
        self._open: dict[str, PendingRun] = {}

    def earlier(self, request: str) -> PendingRun | None:
        return self._open.get(_fingerprint(request))

    def add(self, request: str, pending_run: PendingRun) -> PendingRun:
        self._open[_fingerprint(request)] = pending_run
        if len(self._open) > MAX_PENDING_RUNS:
            del self._open[next(iter(self._open))]
        return pending_run

    def of_run(self, run_id: str) -> PendingRun | None:
        return next(
            (pending_run for pending_run in self._open.values() if pending_run.run_id == run_id), None
        )

    def close(self, pending_run: PendingRun) -> None:
        self._open = {name: other for name, other in self._open.items() if other is not pending_run}


def is_worth_joining(state: Pending | RunResult, now: datetime) -> bool:
    """A refusal cost nothing and its cause may be gone, and a cancelled run was not wanted."""
    if isinstance(state, Pending):
        return state.status != "interrupted"
    if state.status == "cancelled" or not state.cost.calls or state.started_at is None:
        return False
    return now - state.started_at - timedelta(milliseconds=state.duration_ms) < FRESH_FOR


def _fingerprint(request: str) -> str:
    # A local-only host sets `localOnly` in the requests that it stores.
    return hashlib.sha256(ascii(json.loads(request) | {"localOnly": None}).encode()).hexdigest()
