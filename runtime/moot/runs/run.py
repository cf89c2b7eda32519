"""The life of one run: preflight, approval, its coordinator, and its stored result."""

import inspect
import logging
import re
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, cast

import trio

from moot.config.schema import Config
from moot.errors import MootError, Refused, UsageError
from moot.own_code import OwnCode
from moot.requests import FanOutRequest, Request
from moot.runs.approval import Approver
from moot.runs.attachments import Attachments
from moot.runs.job import Coordinator, Job, JobChooser
from moot.runs.resuming import RunStart, approved_plan, record_gathered, record_start, recorded_start
from moot.runs.services import Services
from moot.state.results import to_json
from moot.state.stored_run import NewRun, StoredRun
from moot_actors.kernel.events import Event, MemberChanged, ModelCalled, OnEvent, RunFinished, RunStarted
from moot_actors.kernel.results import RunPlan, RunResult
from moot_actors.kernel.supervision import describe_crash
from moot_actors.kernel.tracing import Tracer
from moot_sandbox.secrets.project import learn_secret_files

if TYPE_CHECKING:
    from moot.requests.agent import AgentRequest

logger = logging.getLogger("moot")


def new_run(
    run_id: str, request: Request, services: Services, config: Config, queued: bool = False
) -> NewRun:
    return NewRun(
        id=run_id,
        project=services.project,
        tool=request.tool,
        title=request.title,
        request=to_json(request),
        keep_days=config.modes.retention_days,
        queued=queued,
    )


@dataclass(frozen=True)
class Part:
    """Marks a run as part of a campaign, whose approval covers it."""

    id: str
    approved: RunPlan | None

    def require_covered(self, plan: RunPlan) -> None:
        if not self.approved or (new := set(plan.hosts) - set(self.approved.hosts)):
            hosts = ", ".join(sorted(new if self.approved else plan.hosts))
            raise Refused("approval_required", f"It would send text to {hosts}, which was not approved.")


class Run:
    """A run takes one request to its result. Making one raises `ConfigError` if the config is wrong.

    `job_type` says which mode serves a request. `stored` is given for a run to resume.
    """

    def __init__(
        self,
        job_type: JobChooser,
        request: Request,
        services: Services,
        approver: Approver | None,
        on_event: OnEvent | None,
        stored: StoredRun | None = None,
        attached: Attachments | None = None,
        part: Part | None = None,
    ) -> None:
        if inspect.iscoroutinefunction(on_event):
            raise UsageError("on_event must be a plain function, such as a channel's send_nowait.")
        self.id = stored.run.id if stored else part.id if part else secrets.token_hex(6)
        self._part = part
        self.cancel_scope = trio.CancelScope()
        self.leave_unfinished = False
        """Whether a cancel leaves the run to be resumed, with no stored result."""
        self.wait_for_turn: Callable[[], Awaitable[None]] | None = None
        """A host's queue, which holds the run back before its preflight."""
        self.listeners = [on_event] if on_event else []
        self._started_at = datetime.now(UTC)
        self._stored = stored
        self._earlier_start = recorded_start(stored) if stored else None
        self._earlier_ms = 0
        self._plan: RunPlan | None = None
        self._coordinator: Coordinator | None = None
        notes: list[str] = []
        # A stored request has been routed, and only an agent can use the caller's own code.
        attached = attached or Attachments()
        if request.tool == "run" and not stored and attached.own == OwnCode():
            asked = cast("AgentRequest", request)
            request = route(asked, services.load_config().config)
            notes = routing_notes(asked, request)
        if not (stored or part or isinstance(request, FanOutRequest) or getattr(request, "dry_run", False)):
            services.state.store.note_attempt(services.project, request.tool)
        self.job = job_type(request, services)(request, services, self.id, approver, self._emit, attached)
        self.job.run.notes += notes
        self.job.job_type = job_type

    def store_in(self, stored: StoredRun) -> None:
        """For a host, which stores a run when it accepts it. Any other is stored once it is approved."""
        self._stored = stored

    async def conduct(self) -> RunResult:
        """Raises only for wrong arguments, or because the calling task was cancelled."""
        tracer = Tracer() if self._is_dry_run else self.job.run.tracer
        with tracer.run(self.id, self.job.request.tool) as span:
            result = await self._conduct()
            span.set({"moot.cost.usd": result.cost.usd})
            span.end_as(result.status)
            return result

    async def _conduct(self) -> RunResult:
        try:
            with self.cancel_scope:
                result = await self._work()
            if self.cancel_scope.cancelled_caught:
                result = self._cancelled()
        except MootError as error:
            await self._finish(self.job.empty_result("failed", str(error)))
            raise
        except Exception as error:
            logger.debug("run %s crashed", self.id, exc_info=True)
            result = self.job.empty_result("failed", f"The run crashed: {describe_crash(error)}")
        except BaseException:
            await self._finish(self._cancelled())
            raise
        return await self._finish(result)

    async def _work(self) -> RunResult:
        job, run = self.job, self.job.run
        for warning in job.loaded.warnings:
            run.note(warning)
        try:
            if self._earlier_start:
                await self._take_up(self._earlier_start)
            if self.wait_for_turn:
                await self.wait_for_turn()
                self._started_at, run.began = datetime.now(UTC), trio.current_time()
            asked = job.request
            await job.gather()
            if self._stored and job.request is not asked:
                record_gathered(self._stored, job.request)
            self._plan = await job.prepare()
            if self._is_dry_run:
                return job.empty_result("ok", "Preflight passed. This was a dry run, so nothing was called.")
            if self._part:
                self._part.require_covered(self._plan)
            else:
                await job.approve(self._plan, ask_again=self._plan_has_changed())
        except Refused as refusal:
            return job.empty_result(refusal.status, str(refusal))
        self._begin_storing(self._plan)
        works_on_files = job.request.tool == "run" or job.base_commit
        if works_on_files or self._plan.reads:
            await learn_secret_files(run.secrets.known, job.services.secrets_from or job.services.project)
        # Commit the run first: an agent must never start twice, and every worktree needs a stored run.
        if self._stored and works_on_files:
            await self._stored.settle()
        run.began = trio.current_time() - self._earlier_ms / 1000
        self._emit(
            RunStarted(
                run_id=self.id,
                at_ms=self._earlier_ms,
                tool=job.request.tool,
                members=self._plan.members,
                time=datetime.now(UTC),
            )
        )
        async with job.backlog_slot, job.connections():
            await job.write_inputs()
            self._coordinator = job.coordinator()
            await self._coordinator.run()
        result = self._coordinator.result()
        if not run.outages:  # The run may be continued, and an outage says nothing of a member's work.
            job.learn(result)
        return result

    @property
    def _is_dry_run(self) -> bool:
        return getattr(self.job.request, "dry_run", False)

    def _plan_has_changed(self) -> bool:
        """Whether the user approved this very run, and was shown another plan than it has now."""
        shown = approved_plan(self._stored) if self._stored and not self._earlier_start else None
        # The likely cost moves with every arena that ends, and is no part of what is approved.
        likely = {"likely_usd": self._plan.likely_usd if self._plan else None}
        if shown is None or shown.model_copy(update=likely) == self._plan:
            return False
        self.job.run.note("The plan changed after it was approved.")
        return True

    async def _take_up(self, start: RunStart) -> None:
        with trio.CancelScope(shield=True):  # A cancelled result also reports what was spent before.
            await self.job.meter.restore()
            await self.job.recover_changes()
        if not self._part:  # A campaign adds up the times of its parts itself.
            self._earlier_ms = await self.job.services.state.store.elapsed_ms(self.id)
        if self.job.request.tool == "run":
            self._earlier_start = None  # So that this result is final.
            raise Refused(
                "failed",
                "The agent was interrupted. It is not resumed, because that could repeat its commands. "
                "Its edits so far are in the project.",
            )
        self.job.base_commit, self.job.earlier_judges = start.base_commit, start.judges
        for note in start.notes:
            self.job.run.note(note)
        self.job.run.note("This run was interrupted and resumed. Finished steps were not repeated.")

    def _begin_storing(self, plan: RunPlan) -> None:
        job, services = self.job, self.job.services
        if not self._stored:
            if not job.config.modes.run_store or isinstance(job.request, FanOutRequest):
                return
            self._stored = services.state.store.begin(new_run(self.id, job.request, services, job.config))
        job.run.journal = self._stored
        named = not services.fixed_config and (services.config_path or services.environ.get("MOOT_CONFIG"))
        start = RunStart(
            members=list(dict.fromkeys(re.sub(r"#\d+$", "", seat) for seat in plan.members)),
            judges=plan.judges,
            local_only=job.local_only,
            config_file=str(job.loaded.editable) if named else None,
            base_commit=job.base_commit,
            notes=job.run.notes,
        )
        record_start(self._stored, start)

    def _cancelled(self) -> RunResult:
        if self._coordinator is None:
            when = "it was resumed" if self._earlier_start else "it began"
            return self.job.empty_result("cancelled", f"Cancelled before {when}.")
        partial = self._coordinator.result()
        return partial.model_copy(update={"status": "cancelled", "message": f"Cancelled. {partial.message}"})

    async def _finish(self, result: RunResult) -> RunResult:
        run = self.job.run
        # If a resumed run could not start, the user can fix the cause, so keep it resumable.
        held_back = self._earlier_start is not None and self._coordinator is None
        if self._stored and (self.leave_unfinished if result.status == "cancelled" else held_back):
            self._stored.release()
            self._stored = None
        result = result.model_copy(
            update={
                "notes": list(dict.fromkeys([*run.notes, *result.notes])),
                "withheld": run.secrets.withheld,
                "cost": self.job.meter.cost(),
                "dry_run": self._is_dry_run,
                "plan": self._plan,
                "started_at": self._started_at,
                "duration_ms": run.now_ms,
                "timeline": sorted(run.timeline, key=lambda span: (span.started_ms, span.member)),
                **self.job.own_fields(),
            }
        )
        if run.outages:
            result = result.model_copy(update={"outages": run.outages})
        if (conversation := self.job.attached.conversation) and self._coordinator and result.tool != "run":
            conversation.witness(result, private=self.job.local_only)
        self._emit(RunFinished(run_id=self.id, at_ms=run.now_ms, status=result.status, cost=result.cost))
        # Breaks a cycle, so that the run is freed without a garbage collection.
        run.emit = lambda _: None
        if self._stored:
            await self._stored.finish(result)
            result = self._stored.with_problem(result)
        else:
            with trio.CancelScope(shield=True):  # The attempt must be on disk before anyone asks for `last`.
                await self.job.services.state.store.flush()
        return result

    def _emit(self, event: Event) -> None:
        if self._stored and not event.parent_id:  # A part stores its own.
            self._stored.record(event)
        for listener in tuple(self.listeners):
            try:
                listener(event)
            except Exception:
                logger.exception("on_event raised, and is not called again in run %s", self.id)
                self.listeners.remove(listener)


async def run_nested(parent: Job[Any], request: Request) -> RunResult:
    """Run a request with its own preflight and approval, under the parent's privacy and spend cap."""

    def show_progress(event: Event) -> None:
        if isinstance(event, MemberChanged | ModelCalled):
            parent.run.emit(event.model_copy(update={"run_id": parent.run.id, "at_ms": parent.run.now_ms}))

    nested = Run(
        parent.job_type, parent.inherited_by(request), parent.services, parent.approver, show_progress
    )
    nested.job.meter.count_within(parent.meter)
    return await nested.conduct()


def route(request: "AgentRequest", config: Config) -> Request:
    """Turn free text into a council or an arena if `modes.default` says so.

    A request that names a model or asks for checks always goes to one agent.
    """
    shared = {name: getattr(request, name) for name in Request.model_fields if name != "tool"}
    match None if request.model or request.verify else config.modes.default:
        case "council":
            from moot.requests.council import CouncilRequest

            return CouncilRequest(question=request.text, **shared)
        case "arena":
            from moot.requests.arena import ArenaRequest

            return ArenaRequest(task=request.text, **shared)
        case _:
            return request


def routing_notes(asked: "AgentRequest", routed: Request) -> list[str]:
    return [
        f"The {option} was not used: modes.default sent the text to the {routed.tool}."
        for option in ("complexity", "specialist")
        if routed.tool != asked.tool and getattr(asked, option)
    ]
