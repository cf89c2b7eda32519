"""Starts a host's runs, takes over interrupted ones, and suspends them when the host stops."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

import trio

from moot.errors import MootError
from moot.faces.host.hosted_run import HostedRun
from moot.faces.host.queue import Queue
from moot.runs.resuming import count_crashes, request_to_resume, services_to_resume
from moot.runs.services import Services
from moot.state.store import RunConflict, UnknownRun
from moot.state.stored_run import NewRun, StoredRun
from moot.state.tables import is_part
from moot_actors.kernel.results import RunPlan, RunResult

logger = logging.getLogger("moot.faces.host")

RETRY_RESUME_SECONDS = 30
MAX_CRASHES = 5

OnResult = Callable[[RunResult], None]


@dataclass(frozen=True)
class ResumeFailure:
    """Why a run could not be resumed. The cause may be temporary, as when a model server starts late."""

    reason: str
    plan: RunPlan | None = None
    """The plan that it needs approval for."""
    failed_at: float = field(default_factory=trio.current_time)


class RunManager:
    """Owns the tasks of the runs that are queued or running in this process, which are in `live`."""

    def __init__(
        self, services: Services, queue: Queue, nursery: trio.Nursery, on_result: OnResult | None
    ) -> None:
        self.live: dict[str, HostedRun] = {}
        self.draining = False
        self._resume_failures: dict[str, ResumeFailure] = {}
        self._services = services
        self._store = services.state.store
        self._queue = queue
        self._nursery = nursery
        self._on_result = on_result
        self._claiming = trio.Lock()

    def launch(self, hosted: HostedRun, why: str) -> None:
        """Start the task of a run that has been enqueued, and log `why`."""
        run = hosted.stored.run
        self.live[run.id] = hosted
        self._resume_failures.pop(run.id, None)
        if self.draining:  # The drain began while the run was being stored.
            hosted.suspend()
        _log(why, run, lane=hosted.queue_entry.lane.name)
        self._nursery.start_soon(self._execute, hosted, name=f"run {run.id}")

    async def recover(self) -> None:
        """Queue the project's interrupted runs, oldest first. They were accepted, so no limit applies."""
        for entry in reversed(await self._store.entries(self._services.project, unfinished=True)):
            if entry.status == "interrupted":
                await self.resume(entry.run_id)

    def resume_failure(self, run_id: str) -> str | None:
        """Return why the last try to resume the run failed, or None."""
        return self._resume_failures[run_id].reason if run_id in self._resume_failures else None

    def awaited_plan(self, run_id: str) -> RunPlan | None:
        """Return the plan that must be approved before an interrupted run can continue."""
        return self._resume_failures[run_id].plan if run_id in self._resume_failures else None

    def may_retry_resume(self, run_id: str) -> bool:
        """Return whether enough time has passed since the last failure to resume the run."""
        failure = self._resume_failures.get(run_id)
        return failure is None or trio.current_time() >= failure.failed_at + RETRY_RESUME_SECONDS

    async def resume(self, run_id: str, *, to_cancel: bool = False) -> None:
        """Take over an interrupted run, unless another process is quicker."""
        async with self._claiming:
            if self.draining or run_id in self.live or is_part(run_id):  # A task resumes with its campaign.
                return
            try:
                with trio.CancelScope(shield=True):
                    stored = await self._store.claim(run_id, cancelled_too=False)
                    crashes = await count_crashes(stored)
            except RunConflict:
                return
            except UnknownRun as error:
                self._record_resume_failure(run_id, str(error))
                return
            try:
                if crashes >= MAX_CRASHES and not to_cancel:
                    raise MootError(
                        f"its process died {crashes} times without finishing a step, so the run may be the "
                        f"cause. Cancel it, or try it alone with `moot resume {run_id}`."
                    )
                hosted = self._host_stored(stored)
            except MootError as error:
                stored.release()
                self._record_resume_failure(run_id, str(error))
                return
            self._requeue(hosted, stored)
            if to_cancel:
                hosted.cancel()
            self.launch(hosted, "run resumed")

    def start_stored(self, stored: StoredRun, why: str) -> None:
        """Queue a run that the caller has claimed. If that raises, the run is left to be resumed."""
        try:
            hosted = self._host_stored(stored)
        except BaseException:
            stored.release()
            raise
        self._requeue(hosted, stored)
        self.launch(hosted, why)

    async def drain(self, seconds: float) -> None:
        """Give running runs this long, suspend the rest, and return when none is left."""
        self.draining = True
        for hosted in self.live.values():
            # One that is not on disk has no next start, so it keeps its chance of a turn.
            if not hosted.queue_entry.turn.is_set() and hosted.run.job.config.modes.run_store:
                hosted.suspend()
        with trio.move_on_after(seconds):
            await self._idle()
        for hosted in self.live.values():
            hosted.suspend()
        await self._idle()

    def _host_stored(self, stored: StoredRun) -> HostedRun:
        services = services_to_resume(stored, self._services)
        return HostedRun(request_to_resume(stored), services, services.approver, stored)

    def _requeue(self, hosted: HostedRun, stored: StoredRun) -> None:
        stored.mark("queued")
        hosted.enqueue(self._queue.lane_for(hosted.run.job.request).join("resumed"), stored)

    async def _idle(self) -> None:
        while self.live:
            await next(iter(self.live.values())).done.wait()

    async def _execute(self, hosted: HostedRun) -> None:
        run = hosted.stored.run
        try:
            result = await hosted.execute()
        finally:
            del self.live[run.id]
        if hosted.stored.has_finished:
            cost = result.cost
            _log(
                "run finished",
                run,
                status=result.status,
                calls=cost.calls,
                costUsd=cost.usd,
                durationMs=result.duration_ms,
            )
            if self._on_result:
                self._on_result(result)
        elif result.status == "cancelled":
            _log("run suspended", run)
        else:
            can_be_approved = result.status == "approval_required" and not hosted.run.job.config_changes()
            self._record_resume_failure(run.id, result.message, result.plan if can_be_approved else None)

    def _record_resume_failure(self, run_id: str, reason: str, plan: RunPlan | None = None) -> None:
        # The reason is for the run's caller: it may quote the request or the config.
        self._resume_failures[run_id] = ResumeFailure(reason, plan)
        logger.warning("run not resumed", extra={"fields": {"runId": run_id}})


def _log(message: str, run: NewRun, **fields: object) -> None:
    logger.info(message, extra={"fields": {"runId": run.id, "tool": run.tool, **fields}})
