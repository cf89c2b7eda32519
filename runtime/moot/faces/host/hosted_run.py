"""Follows a run that a host owns, from its entry in the queue to its result."""

import logging

import trio

from moot.errors import MootError
from moot.faces.host.queue import QueueEntry
from moot.operations import job_type
from moot.requests import Request
from moot.runs.approval import Approver
from moot.runs.run import Run
from moot.runs.services import Services
from moot.state.stored_run import StoredRun
from moot_actors.kernel.events import Event
from moot_actors.kernel.results import RunResult
from moot_actors.kernel.supervision import describe_crash

logger = logging.getLogger("moot.faces.host")


class HostedRun:
    """Wraps a `Run` so that it waits for its turn. Making one raises `ConfigError` if the config is wrong."""

    queue_entry: QueueEntry
    stored: StoredRun

    def __init__(
        self,
        request: Request,
        services: Services,
        approver: Approver | None,
        resumed: StoredRun | None = None,
    ) -> None:
        self.run = Run(job_type, request, services, approver, self._notify_readers, resumed)
        # Only a caller's own cancel is final. Any other end of the host leaves the run for the next one.
        self.run.leave_unfinished = True
        self.run.wait_for_turn = self._wait_for_turn
        self.changed = trio.Event()
        """Set, and replaced, at each event. A run waits for no reader: they read from the store."""
        self.done = trio.Event()
        self.absorbs_a_repeat = False
        """Set once it is approved. A client that then sends the request again must not pay twice."""

    def enqueue(self, queue_entry: QueueEntry, stored: StoredRun) -> None:
        """Give the run its entry in the queue and its record in the store. Call this before `execute`."""
        self.queue_entry, self.stored = queue_entry, stored
        self.run.store_in(stored)

    async def execute(self) -> RunResult:
        """Wait for the turn, run, and leave the queue. An error becomes a `failed` result."""
        try:
            return await self.run.conduct()
        except MootError as error:
            return self.run.job.empty_result("failed", str(error))
        except Exception as error:  # A fault in one run's last step must not end the host's other runs.
            logger.exception("run crashed", extra={"fields": {"runId": self.run.id}})
            self.stored.release()
            return self.run.job.empty_result("failed", describe_crash(error))
        finally:
            self.queue_entry.lane.leave(self.queue_entry)
            self.done.set()
            self.changed.set()

    def cancel(self) -> None:
        """End the run for good, with what it has."""
        self.run.leave_unfinished = False
        self.run.cancel_scope.cancel()

    def suspend(self) -> None:
        """Stop the run, and leave it for the next host to resume."""
        self.run.cancel_scope.cancel()

    async def _wait_for_turn(self) -> None:
        await self.queue_entry.turn.wait()
        self.stored.mark("running")

    def _notify_readers(self, event: Event) -> None:
        self.changed.set()
        self.changed = trio.Event()
