"""A run that a host owns, from its place in the queue to its result."""

import logging

import trio

from moot.errors import MootError
from moot.host.queue import Place
from moot.preflight.approval import Approver
from moot.requests import Request
from moot.runs.run import Run
from moot.services import Services
from moot.state.stored_run import StoredRun
from moot_actors.events import Event
from moot_actors.results import RunResult
from moot_actors.supervision import describe_crash

logger = logging.getLogger("moot.host")


class HostedRun:
    """Raises `ConfigError` when made, if the config is wrong."""

    place: Place
    stored: StoredRun

    def __init__(
        self,
        request: Request,
        services: Services,
        approver: Approver | None,
        resumed: StoredRun | None = None,
    ) -> None:
        self.run = Run(request, services, approver, self._announce, resumed)
        # Only a caller's own cancel is final. Any other end of the host leaves the run for the next one.
        self.run.leave_unfinished = True
        self.run.wait_for_turn = self._wait_for_turn
        self.changed = trio.Event()
        """Set, and replaced, at each event. A run waits for no reader: they read from the store."""
        self.done = trio.Event()

    def enter(self, place: Place, stored: StoredRun) -> None:
        self.place, self.stored = place, stored
        self.run.store_in(stored)

    async def conduct(self) -> RunResult:
        try:
            return await self.run.conduct()
        except MootError as error:
            return self.run.job.empty_result("failed", str(error))
        except Exception as error:  # A fault in one run's last step must not end the host's other runs.
            logger.exception("run broke down", extra={"fields": {"runId": self.run.id}})
            self.stored.release()
            return self.run.job.empty_result("failed", describe_crash(error))
        finally:
            self.place.lane.leave(self.place)
            self.done.set()
            self.changed.set()

    def cancel(self) -> None:
        self.run.leave_unfinished = False
        self.run.cancel_scope.cancel()

    def suspend(self) -> None:
        self.run.cancel_scope.cancel()

    async def _wait_for_turn(self) -> None:
        await self.place.turn.wait()
        self.stored.mark("running")

    def _announce(self, event: Event) -> None:
        self.changed.set()
        self.changed = trio.Event()
