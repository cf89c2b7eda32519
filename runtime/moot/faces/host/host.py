"""A host accepts runs for one project, and gives each a result even across restarts."""

import functools
import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal, cast, get_args

import trio
from pydantic import TypeAdapter

from moot._util.nurseries import open_background
from moot.errors import MootError, StateError
from moot.faces.host.hosted_run import HostedRun
from moot.faces.host.manager import OnResult, RunManager
from moot.faces.host.queue import Queue, QueueLimits
from moot.faces.host.submissions import as_run_submission
from moot.operations import Action, Call
from moot.operations.show import report_so_far
from moot.providers.connection import NotConnected
from moot.requests import Request
from moot.requests.agent import AgentRequest
from moot.runs.approval import Approver
from moot.runs.job import Job
from moot.runs.resuming import has_started, record_approved_plan
from moot.runs.run import new_run
from moot.runtime import Runtime, services_of
from moot.state.results import parse_result
from moot.state.store import RunConflict, RunStore, UnknownRun
from moot.state.stored_run import StoredRun
from moot.state.tables import RunEntry
from moot_actors.kernel.events import Event
from moot_actors.kernel.results import RefusalStatus, RunPlan, RunResult, Tool
from moot_records import Record

logger = logging.getLogger("moot.faces.host")

NAME_CHECK_SECONDS = 2
CANCEL_WAIT_SECONDS = 20
# Another process's run can only be watched through the store.
POLL_SECONDS = 0.5
# Reading events forces a commit, so let a burst of them gather first.
GATHER_SECONDS = 0.03

_EVENT: TypeAdapter[Event] = TypeAdapter(Event)


class Draining(MootError):
    """The host is stopping, and accepts no more runs."""

    def __init__(self) -> None:
        super().__init__("The host is stopping. Send the request again when it is back.")


class Pending(Record):
    """A run without a result."""

    version: Literal[1] = 1
    run_id: str
    tool: Tool
    status: Literal["queued", "running", "interrupted"]
    """`interrupted` only if the host could not resume the run. `message` then says why."""
    message: str
    plan: RunPlan | None = None
    """What has to be approved before an interrupted run can continue."""


class RunPrompt(Record):
    """What a run was asked."""

    text: str
    context: str
    diff: str | None = None
    """The revision whose changes were added. Empty for the uncommitted ones, and null for no diff."""
    request: dict[str, Any] | None = None
    """A body for `POST /v1/runs` that asks the same again. Null if it had options that HTTP does not take."""


def _pending(entry: RunEntry, failure: str | None, plan: RunPlan | None = None) -> Pending:
    """Describe an unfinished run. `failure` says why it could not be resumed, if that was tried."""
    describe = functools.partial(Pending, run_id=entry.run_id, tool=entry.tool)
    match entry.status:
        case "interrupted" if failure:
            return describe(status="interrupted", message=f"It could not be resumed: {failure}", plan=plan)
        case "interrupted":
            return describe(status="queued", message="The run continues when the host has restarted.")
        case "queued":
            return describe(status="queued", message="The run is waiting for its turn.")
    return describe(status="running", message="The run is in progress.")


@dataclass(frozen=True)
class EventPage:
    """Holds the next events of a run."""

    events: list[tuple[int, Event]]
    """Each with its number, from which a reader can continue."""
    ended: bool
    """This host will have no more."""


class Host:
    """Accepts, reports on and cancels a project's runs. Make one with `open_host`.

    It knows the runs of its own project, by their whole id, and raises `UnknownRun` for any other. Every
    method may raise `StateError`. What it knows of a finished run is in the store alone.
    """

    def __init__(self, runtime: Runtime, queue: Queue, manager: RunManager) -> None:
        self.runtime = runtime
        self.queue = queue
        self._manager = manager
        self.services = services_of(runtime)
        self._store, self._transient = self.services.state.store, self.services.state.transient

    @property
    def draining(self) -> bool:
        return self._manager.draining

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
        services = self.services
        if services.local_only:  # Whichever host resumes it.
            request = request.model_copy(update={"local_only": True})
        hosted = HostedRun(request, services, approve or services.approver)
        request, config = hosted.run.job.request, hosted.run.job.config  # As `modes.default` routed it.
        store = self._store if config.modes.run_store else self._transient
        new = new_run(hosted.run.id, request, services, config, queued=True)
        # A retry gets its answer even from a host that would not accept the run now.
        if idempotency_key is not None and (earlier := await store.begun_with(new, idempotency_key)):
            return earlier
        for live in self._manager.live.values():
            if live.absorbs_a_repeat and live.stored.run.request == new.request:
                live.absorbs_a_repeat = False
                return live.run.id
        await _check_names(request, hosted.run.job)
        if self.draining:
            raise Draining
        lane = self.queue.lane_for(request)
        lane.require_capacity(client)
        queue_entry = lane.join(client)
        try:
            with trio.CancelScope(shield=True):
                stored = await store.begin_once(new, idempotency_key)
        except BaseException:
            lane.leave(queue_entry)
            raise
        if isinstance(stored, str):  # A request with the same key came in between.
            lane.leave(queue_entry)
            return stored
        hosted.enqueue(queue_entry, stored)
        self._manager.launch(hosted, "run accepted")
        return new.id

    async def status(self, run_id: str) -> Pending | RunResult:
        """Return the run's result or state. A run whose owner has died is taken over here."""
        store, entry = await self._locate(run_id)
        if entry.status == "interrupted" and self._manager.may_retry_resume(run_id):
            await self._manager.resume(run_id)
            store, entry = await self._locate(run_id)
        if entry.finished_at and (result := await store.result(run_id)):
            return parse_result(entry.tool, result)
        return _pending(entry, self._manager.resume_failure(run_id), self._manager.awaited_plan(run_id))

    async def report_so_far(self, run_id: str) -> RunResult | None:
        return await report_so_far(*await self._locate(run_id))

    async def wait(self, run_id: str, seconds: float) -> Pending | RunResult:
        """Return the result, or the state when the time is up. Cancelling the wait leaves the run running."""
        with trio.move_on_after(seconds):
            while True:
                if hosted := self._manager.live.get(run_id):
                    await hosted.done.wait()
                status = await self.status(run_id)
                if self._is_settled(status):
                    return status
                await trio.sleep(POLL_SECONDS)
        return await self.status(run_id)

    async def cancel(self, run_id: str) -> Pending | RunResult:
        """Cancel the run, and return what it had. Raises `RunConflict` if another process owns it."""
        if run_id not in self._manager.live and (await self._locate(run_id))[1].status == "interrupted":
            await self._manager.resume(run_id, to_cancel=True)
        if hosted := self._manager.live.get(run_id):
            hosted.cancel()
            return await self.wait(run_id, CANCEL_WAIT_SECONDS)
        status = await self.status(run_id)
        if isinstance(status, Pending):
            if self.draining:
                raise Draining
            why = status.message if status.status == "interrupted" else "It belongs to another process."
            raise RunConflict(f"Run {run_id} cannot be cancelled here. {why}")
        return status

    async def events(self, run_id: str, *, after: int = 0, seconds: float = 0) -> EventPage:
        """Return the next events after number `after`, waiting up to `seconds` for the first."""
        deadline = trio.current_time() + seconds
        store, _ = await self._locate(run_id)
        while True:
            hosted = self._manager.live.get(run_id)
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

    def requests(self) -> dict[str, str]:
        """Return the request, as JSON, of each run that is queued or running here, by the run's id."""
        return {run_id: hosted.stored.run.request for run_id, hosted in self._manager.live.items()}

    async def perform(self, action: Action[Any, Any], request: Any) -> Record:
        """Perform an operation that starts no new run. If it continues a stored one, return that run's state.

        Raises what its handler raises.
        """
        if "run_id" in action.request.model_fields:
            await self._locate(request.run_id or "")
        if self.draining and not action.read_only:
            raise Draining
        result = await action.handler(request, Call.within(self.services, "remote"))
        if not isinstance(result, StoredRun):
            return cast(Record, result)
        self._manager.start_stored(result, "run resumed")
        return await self.status(result.run.id)

    async def approve(self, run_id: str, shown: RunPlan | None = None) -> RunPlan:
        """Approve the plan of a run that needs approval, and run its stored request under the same id.

        If preflight then makes another plan, the run needs approval again. This never trusts a project's
        config, or changes a config. Raises `RunConflict`, also if the run's plan is not the one `shown`.
        """
        state = await self.wait(run_id, NAME_CHECK_SECONDS)
        store, _ = await self._locate(run_id)
        is_refused = state.status == "approval_required" and not await has_started(store, run_id)
        if not (is_refused or state.status == "interrupted") or not state.plan:
            raise RunConflict(f"Run {run_id} is not waiting for approval.")
        if shown is not None and shown != state.plan:
            raise RunConflict(f"The plan of run {run_id} has changed. Read it again before you approve it.")
        if self.draining:
            raise Draining
        # A wrong config raises here, before the run is claimed and so before it loses its plan.
        config = self.services.load_config().config
        request = json.loads(await store.request(run_id) or "{}")
        if request.get("enableIfDisabled") and not config.modes.arena.enabled:
            raise RunConflict(f"Run {run_id} would turn arenas on in the config, which needs --yes.")
        await self.services.state.approvals.approve(self.services.project, state.tool, state.plan)
        if not is_refused:
            await self._manager.resume(run_id)
            return state.plan
        with trio.CancelScope(shield=True):
            stored = await store.claim(run_id, cancelled_too=False, to_approve=True)
            record_approved_plan(stored, state.plan)
            self._manager.start_stored(stored, "run approved")
            self._manager.live[run_id].absorbs_a_repeat = True
            await stored.settle()
        return state.plan

    async def prompt(self, run_id: str) -> RunPrompt:
        """Return what a run was asked, in full."""
        store, entry = await self._locate(run_id)
        request = json.loads(await store.request(run_id) or "{}")
        tasks = "\n".join(f"- {each['task']}" for each in request.get("tasks", ()))
        text = request.get("question") or request.get("task") or request.get("text") or tasks or entry.title
        return RunPrompt(
            text=text,
            context=request.get("context", ""),
            diff=request.get("diff"),
            request=as_run_submission(entry.tool, request),
        )

    async def forget(self, run_id: str) -> RunEntry:
        """Delete a run that was refused. Raises `RunConflict` for any other."""
        store, entry = await self._locate(run_id)
        if entry.status not in get_args(RefusalStatus) or entry.cost_usd != 0:
            raise RunConflict(f"Run {run_id} is {entry.status}, and only a refused run can be deleted.")
        await store.forget(run_id)
        return entry

    async def drain(self, seconds: float) -> None:
        """Accept nothing more, give running runs this long, and leave the rest for the next start."""
        await self._manager.drain(seconds)

    async def _locate(self, run_id: str) -> tuple[RunStore, RunEntry]:
        if run_id.isascii() and run_id.replace("-", "").isalnum():
            for store in (self._store, self._transient):
                if entry := await store.entry(run_id, self.services.project):
                    return store, entry
        raise UnknownRun(f"This project has no run {run_id[:80]!a}. It may have expired.")

    def _is_settled(self, status: Pending | RunResult) -> bool:
        return not isinstance(status, Pending) or status.status == "interrupted" or self.draining


async def _check_names(request: Request, job: Job[Request]) -> None:
    """Raises `UsageError` for a member that preflight would, so that the caller hears of it at once."""
    if not job.services.is_trusted(job.loaded):
        return
    names = [request.model] if isinstance(request, AgentRequest) else getattr(request, "members", ())
    catalog = job.services.catalog(job.config, job.local_only)
    # A provider that is slow to list its models is left to preflight.
    with trio.move_on_after(NAME_CHECK_SECONDS):
        for name in filter(None, names):
            with suppress(NotConnected):
                await catalog.named(name)


@asynccontextmanager
async def open_host(
    runtime: Runtime, limits: QueueLimits | None = None, on_result: OnResult | None = None
) -> AsyncIterator[Host]:
    """Open a host, and resume the project's interrupted runs. Leaving suspends those still running."""
    async with open_background() as nursery:
        queue = Queue(limits or QueueLimits())
        manager = RunManager(services_of(runtime), queue, nursery, on_result)
        try:
            await manager.recover()
        except StateError as cause:
            logger.error("interrupted runs were not resumed: %s", cause)
        yield Host(runtime, queue, manager)
        await manager.drain(0)
