"""Accepts runs for one project, and keeps its promise of a result across restarts."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, cast

import trio
from pydantic import TypeAdapter

from moot.agent.routing import route
from moot.errors import MootError, StateError
from moot.host.hosted_run import HostedRun
from moot.host.queue import Limits, Queue
from moot.host.submissions import ApplySubmission
from moot.host.views import EventPage, Pending, PendingStatus
from moot.jobs.job import Job
from moot.preflight.approval import Approver
from moot.providers.connection import NotConnected
from moot.requests import AgentRequest, Request
from moot.resuming import request_to_resume, services_to_resume
from moot.runs import new_run
from moot.runtime import Runtime
from moot.state.results import parse_result
from moot.state.store import RunConflict, RunStore, UnknownRun
from moot.state.tables import RunEntry
from moot_actors.events import Event
from moot_actors.results import RunPlan, RunResult

if TYPE_CHECKING:
    from moot_actors.arena.application import ApplyResult

logger = logging.getLogger("moot.host")

NAME_CHECK_SECONDS = 2
CANCEL_WAIT_SECONDS = 20
# Another process's run can only be watched through the store.
POLL_SECONDS = 0.5
# Reading events forces a commit, so let a burst of them gather first.
GATHER_SECONDS = 0.03

_EVENT: TypeAdapter[Event] = TypeAdapter(Event)
_MESSAGES: dict[PendingStatus, str] = {
    "queued": "The run is waiting for its turn.",
    "running": "The run is going on.",
    "interrupted": "The host is stopping. The run goes on when it starts again.",
}


class Draining(MootError):
    """The host is stopping, and accepts no more runs."""

    def __init__(self) -> None:
        super().__init__("The host is stopping. Send the request again when it is back.")


class Host:
    """Make one with `open_host`.

    It knows the runs of its own project, by their whole id, and raises `UnknownRun` for any other. Every
    method may raise `StateError`. What it knows of a finished run is in the store alone.
    """

    def __init__(
        self,
        runtime: Runtime,
        limits: Limits,
        nursery: trio.Nursery,
        on_result: Callable[[RunResult], None] | None,
    ) -> None:
        self.runtime = runtime
        self.queue = Queue(limits)
        self.draining = False
        self._services = runtime.services
        self._store, self._transient = runtime.services.state.store, runtime.services.state.transient
        self._nursery = nursery
        self._on_result = on_result
        self._live: dict[str, HostedRun] = {}
        self._obstacles: dict[str, str] = {}
        """Why each interrupted run could not be resumed."""
        self._claiming = trio.Lock()

    async def submit(
        self,
        request: Request,
        *,
        client: str = "",
        approve: Approver | None = None,
        idempotency_key: str | None = None,
    ) -> str:
        """Queue a request, and return its run's id once it is stored. `approve` replaces the runtime's.

        Raises `UsageError` for an unknown member, `RunConflict` if the key was used for another request,
        `QueueFull`, `Draining` or `ConfigError`. Nothing is then left behind.
        """
        services = self._services
        if services.local_only:  # Whichever host resumes it.
            request = request.model_copy(update={"local_only": True})
        if isinstance(request, AgentRequest):
            request = route(request, services.load_config().config)
        hosted = HostedRun(request, services, approve or self.runtime.approver)
        config = hosted.run.job.config
        store = self._store if config.modes.run_store else self._transient
        new = new_run(hosted.run.id, request, services, config, queued=True)
        # A retry gets its answer even from a host that would not accept the run now.
        if idempotency_key is not None and (earlier := await store.begun_with(new, idempotency_key)):
            return earlier
        await _check_names(request, hosted.run.job)
        if self.draining:
            raise Draining
        lane = self.queue.lane_for(request)
        lane.require_room(client)
        place = lane.join(client)
        stored = None
        try:
            with trio.CancelScope(shield=True):
                stored = await store.begin_once(new, idempotency_key)
        finally:
            if stored is None or isinstance(stored, str):
                lane.leave(place)
        if isinstance(stored, str):
            return stored
        hosted.enter(place, stored)
        self._launch(hosted, "run accepted")
        return new.id

    async def status(self, run_id: str) -> Pending | RunResult:
        store, entry = await self._locate(run_id)
        if entry.status == "interrupted" and run_id not in self._obstacles and await self._resume(run_id):
            store, entry = await self._locate(run_id)
        if entry.status not in _MESSAGES and (result := await store.result(run_id)):
            return parse_result(entry.tool, result)
        # A cancelled run loses its result when another process resumes it.
        status = cast(PendingStatus, entry.status if entry.status in _MESSAGES else "running")
        obstacle = self._obstacles.get(run_id) if status == "interrupted" else None
        message = f"It could not be resumed: {obstacle}" if obstacle else _MESSAGES[status]
        return Pending(run_id=run_id, tool=entry.tool, status=status, message=message)

    async def wait(self, run_id: str, seconds: float) -> Pending | RunResult:
        """The result, or the status when the time is up. Cancelling the wait leaves the run going."""
        with trio.move_on_after(seconds):
            while True:
                if hosted := self._live.get(run_id):
                    await hosted.done.wait()
                status = await self.status(run_id)
                if self._is_settled(status):
                    return status
                await trio.sleep(POLL_SECONDS)
        return await self.status(run_id)

    async def cancel(self, run_id: str) -> Pending | RunResult:
        """Returns what the run had, or its result. Raises `RunConflict` if another process owns it."""
        if run_id not in self._live and (await self._locate(run_id))[1].status == "interrupted":
            await self._resume(run_id, to_cancel=True)
        if hosted := self._live.get(run_id):
            hosted.cancel()
            return await self.wait(run_id, CANCEL_WAIT_SECONDS)
        status = await self.status(run_id)
        if isinstance(status, Pending):
            raise RunConflict(f"Run {run_id} cannot be cancelled here: {self._why_not_ours(status)}")
        return status

    async def events(self, run_id: str, *, after: int = 0, seconds: float = 0) -> EventPage:
        """The next events after number `after`, waiting up to `seconds` for the first."""
        deadline = trio.current_time() + seconds
        store, _ = await self._locate(run_id)
        while True:
            hosted = self._live.get(run_id)
            changed = hosted.changed if hosted else trio.Event()
            # In this order, so that no event comes between the last one read and the end.
            ended = hosted is None and self._is_settled(await self.status(run_id))
            rows = await store.events(run_id, after=after)
            if rows or ended or trio.current_time() >= deadline:
                events = [(number, _EVENT.validate_json(event)) for number, event in rows]
                return EventPage(events, ended=ended and not rows)
            with trio.move_on_at(deadline if hosted else min(deadline, trio.current_time() + POLL_SECONDS)):
                await changed.wait()
                await trio.sleep(GATHER_SECONDS)

    async def runs(self, limit: int) -> list[RunEntry]:
        """The newest first."""
        project = self._services.project
        found = await self._store.entries(project, limit=limit) + await self._transient.entries(limit=limit)
        return sorted(found, key=lambda entry: entry.created_at, reverse=True)[:limit]

    def requests(self) -> dict[str, str]:
        """The request, as JSON, of each run that is queued or going here, by the run's id."""
        return {run_id: hosted.stored.run.request for run_id, hosted in self._live.items()}

    async def apply(self, run_id: str, how: ApplySubmission) -> "ApplyResult":
        """Raises `UsageError` unless the run is a finished implement arena with such a contestant."""
        await self._locate(run_id)
        if self.draining:
            raise Draining
        return await self.runtime.apply(
            run_id, contestant=how.contestant, commit=how.commit, verify=how.verify
        )

    async def approve_plan(self, run_id: str) -> RunPlan:
        """Approve the plan of a run that was refused for want of that. It never trusts a project's config."""
        result = await self.status(run_id)
        if isinstance(result, Pending) or result.status != "approval_required" or not result.plan:
            raise RunConflict(f"Run {run_id} has no plan that awaits approval.")
        await self._services.state.approvals.approve(self._services.project, result.tool, result.plan)
        return result.plan

    async def drain(self, seconds: float) -> None:
        """Accept nothing more, give running runs this long, and leave the rest for the next start."""
        self.draining = True
        for hosted in self._live.values():
            # One that is not on disk has no next start, so it keeps its chance of a turn.
            if not hosted.place.turn.is_set() and hosted.run.job.config.modes.run_store:
                hosted.suspend()
        with trio.move_on_after(seconds):
            await self._idle()
        for hosted in self._live.values():
            hosted.suspend()
        await self._idle()

    async def recover(self) -> None:
        """Queue the project's interrupted runs, oldest first. They were accepted, so no limit applies."""
        for entry in reversed(await self._store.entries(self._services.project, unfinished=True)):
            if entry.status == "interrupted":
                await self._resume(entry.run_id)

    async def _resume(self, run_id: str, *, to_cancel: bool = False) -> bool:
        """Return whether the run has an owner now."""
        async with self._claiming:
            if self.draining or run_id in self._live:
                return run_id in self._live
            with trio.CancelScope(shield=True):
                try:
                    stored = await self._store.claim(run_id, cancelled_too=False)
                except RunConflict:
                    return True
                except UnknownRun as error:
                    self._held_back(run_id, str(error))
                    return False
            try:
                request = request_to_resume(stored)
                services = services_to_resume(stored, self._services)
                hosted = HostedRun(request, services, self.runtime.approver, stored)
            except MootError as error:
                stored.release()
                self._held_back(run_id, str(error))
                return False
            stored.mark("queued")
            hosted.enter(self.queue.lane_for(request).join("resumed"), stored)
            if to_cancel:
                hosted.cancel()
            self._launch(hosted, "run resumed")
            return True

    def _launch(self, hosted: HostedRun, why: str) -> None:
        run = hosted.stored.run
        self._live[run.id] = hosted
        self._obstacles.pop(run.id, None)
        if self.draining:  # It began while the run was being stored.
            hosted.suspend()
        logger.info(
            why, extra={"fields": {"runId": run.id, "tool": run.tool, "lane": hosted.place.lane.name}}
        )
        self._nursery.start_soon(self._conduct, hosted, name=f"run {run.id}")

    async def _conduct(self, hosted: HostedRun) -> None:
        try:
            result = await hosted.conduct()
        finally:
            del self._live[hosted.run.id]
        fields = {"runId": result.run_id, "tool": result.tool}
        if hosted.stored.has_finished:
            cost = {"calls": result.cost.calls, "costUsd": result.cost.usd, "durationMs": result.duration_ms}
            logger.info("run finished", extra={"fields": {**fields, "status": result.status, **cost}})
            if self._on_result:
                self._on_result(result)
        elif result.status == "cancelled":
            logger.info("run suspended", extra={"fields": fields})
        else:
            self._held_back(result.run_id, result.message)

    def _held_back(self, run_id: str, reason: str) -> None:
        self._obstacles[run_id] = reason
        logger.warning("run not resumed", extra={"fields": {"runId": run_id}})

    async def _idle(self) -> None:
        while self._live:
            await next(iter(self._live.values())).done.wait()

    async def _locate(self, run_id: str) -> tuple[RunStore, RunEntry]:
        if run_id.isascii() and run_id.isalnum():
            for store in (self._store, self._transient):
                if entry := await store.entry(run_id, self._services.project):
                    return store, entry
        raise UnknownRun(f"This project has no run {run_id[:80]!a}. It may have expired.")

    def _is_settled(self, status: Pending | RunResult) -> bool:
        return not isinstance(status, Pending) or status.status == "interrupted" or self.draining

    def _why_not_ours(self, status: Pending) -> str:
        return status.message if status.status == "interrupted" else "another process owns it."


async def _check_names(request: Request, job: Job[Request]) -> None:
    """Raises `UsageError` for a member that preflight would, so that the caller hears of it at once."""
    if not job.services.is_trusted(job.loaded):
        return
    names = [request.model] if isinstance(request, AgentRequest) else request.members
    catalog = job.services.catalog(job.config, job.local_only)
    # A provider that is slow to list its models is left to preflight.
    with trio.move_on_after(NAME_CHECK_SECONDS):
        for name in filter(None, names):
            with suppress(NotConnected):
                await catalog.named(name)


@asynccontextmanager
async def open_host(
    runtime: Runtime, limits: Limits | None = None, on_result: Callable[[RunResult], None] | None = None
) -> AsyncIterator[Host]:
    """Resumes the project's interrupted runs. Leaving suspends the runs that are still going."""
    try:
        async with trio.open_nursery() as nursery:
            host = Host(runtime, limits or Limits(), nursery, on_result)
            try:
                await host.recover()
            except StateError as error:
                logger.error("interrupted runs were not resumed: %s", error)
            yield host
            await host.drain(0)
    except BaseExceptionGroup as group:
        # Runs do not raise into the nursery, so this is only its wrapping of the caller's own error.
        error = group.exceptions[0]
        raise error from error.__cause__
