"""The base class of every mode's job: its config, its run context, and the user's approval."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeVar, cast

from moot.errors import Refused, StateError, UsageError
from moot.evidence.summary import EvidenceSummary
from moot.providers.catalog import Catalog
from moot.providers.meter import RunMeter
from moot.providers.spend import SpendCaps
from moot.requests import EnsembleRequest, Request
from moot.runs.approval import (
    ApprovalRequest,
    Approver,
    ask,
    describe_plan,
    shown_project,
    trust_request,
)
from moot.runs.attachments import Attachments
from moot.runs.services import Services, machine_filter
from moot_actors.calls.budget import Headroom, Pricing
from moot_actors.calls.context import CallPolicy, RunContext
from moot_actors.calls.prompt_budget import PromptGate, PromptLimits
from moot_actors.kernel.events import OnEvent
from moot_actors.kernel.journal import MemoryJournal
from moot_actors.kernel.results import ContextAdmission, RunPlan, RunResult, Status, Tool
from moot_sandbox.confinement.policy import Isolation

if TYPE_CHECKING:
    from moot.requests.arena import ArenaRequest

R = TypeVar("R", bound=Request)


class Coordinator(Protocol):
    async def run(self) -> None: ...

    def result(self) -> RunResult:
        """Return the result from the answers so far. This also works after a cancel."""


class Job(ABC, Generic[R]):
    """A job is one mode's part in a run: it does the preflight, and then makes the coordinator."""

    job_type: "JobChooser"
    """Set by the job's `Run`, so that the job can start nested runs."""

    def __init__(
        self,
        request: R,
        services: Services,
        run_id: str,
        approver: Approver | None,
        emit: OnEvent,
        attached: Attachments,
    ) -> None:
        self.request = request
        self.attached = attached
        self.services = services
        self.approver = approver
        self.loaded = services.load_config()
        self.config = self.loaded.config
        names_its_models = getattr(request, "model", None) or getattr(request, "members", ())
        kept_local = self.config.modes.default == "local" and not names_its_models
        self.local_only = services.local_only or request.local_only or self.config.local_only or kept_local
        modes = self.config.modes
        self.caps = SpendCaps(run_usd=modes.budget.max_spend_usd, daily_usd=modes.budget.max_daily_usd)
        self.meter = RunMeter(
            run_id=run_id,
            tool=request.tool,
            gates=services.gates,
            caps=self.caps,
            spending=services.state.spending,
            ledger=services.state.ledger if modes.ensemble_ledger else None,
        )
        self.run = RunContext(
            id=run_id,
            meter=self.meter,
            journal=MemoryJournal(),
            emit=emit,
            tracer=services.tracer(),
            policy=CallPolicy(
                stall_timeout_ms=modes.stall_timeout_ms,
                hedge_after_ms=_hedge(modes.council.hedge_after_ms, request.tool),
                max_tries=2 if request.tool == "probe" else None,
                effort=request.effort,
                outlasts_outages=attached.outlasts_outages,
            ),
            prompts=PromptGate(PromptLimits(modes.max_prompt_bytes, modes.bytes_per_token)),
            secrets=machine_filter(self.config, services.environ, services.state.folder),
        )
        self.base_commit: str | None = None
        """What the job works on. A resumed run sets it before preflight."""
        self.earlier_judges: list[str] | None = None
        """A resumed run sets this before preflight, so that it is judged as it began."""
        self.backlog_slot: AbstractAsyncContextManager[None] = nullcontext()
        """Held while the coordinator runs. Preflight may set one that has to be waited for."""
        self.pricing = Pricing(modes.budget.estimated_usd_per_member, self.run.prompts.limits)
        self.headroom = Headroom(self.pricing)
        """What is left of the budget for optional calls. `preflight.within_budget` sets the amount."""
        self.run.headroom = self.headroom
        self.admission: ContextAdmission | None = None
        """Set by `preflight.admit_context`."""
        self._trusted_now = False

    async def gather(self) -> None:
        """Read the findings, diff and files that the request names into it, before preflight."""
        self.attached.own.require(self.request.own)
        if self.attached.own.names != self.request.own:
            self.request = self.request.model_copy(update={"own": self.attached.own.names})
        if getattr(self.request, "from_run", None):
            from moot.runs.earlier import with_findings

            self.request = cast(R, await with_findings(cast("ArenaRequest", self.request), self.services))
        if isinstance(self.request, EnsembleRequest) and self.request.lacks_evidence:
            from moot.runs.gathering import with_evidence

            self.request = cast(R, await with_evidence(self.request, self.services))

    @abstractmethod
    async def prepare(self) -> RunPlan:
        """Preflight, which calls no model and writes nothing. Raises `Refused` or `UsageError`."""

    async def write_inputs(self) -> None:
        """Write what the coordinator needs but preflight may not write, since it precedes the approval."""

    def connections(self) -> AbstractAsyncContextManager[None]:
        """Return what must be open while the coordinator is made and runs."""
        return nullcontext()

    @abstractmethod
    def coordinator(self) -> Coordinator:
        """Called once, when the plan has been approved."""

    @abstractmethod
    def empty_result(self, status: Status, message: str) -> RunResult:
        """Return the result of a run that was refused, crashed or was cancelled before it began."""

    def learn(self, result: RunResult) -> None:
        """Record how the members did in a run that has finished."""
        self.services.state.memory.learn(result)

    def send(self, text: str) -> None:
        """Pass a message to the agent at its next step."""
        # An arena's patches are examined against its task, which a message would change behind their back.
        raise UsageError(f"Only a single agent takes messages, and this is a run of `{self.request.tool}`.")

    async def add(self, task: object) -> str:
        """Give a campaign one more task, and return its id."""
        raise self._not_a_campaign()

    async def answer(self, task_id: str, text: str) -> None:
        """Add the text to a campaign's task, and run that again."""
        raise self._not_a_campaign()

    def close(self) -> None:
        """Let a campaign end once it has done the tasks that it has."""
        raise self._not_a_campaign()

    def _not_a_campaign(self) -> UsageError:
        return UsageError(f"Only a campaign has tasks, and this is a run of `{self.request.tool}`.")

    async def recover_changes(self) -> None:
        """Find out what an interrupted run changed in the project, so that its result can say so."""

    def own_fields(self) -> dict[str, object]:
        """Return the fields that preflight adds to every result of this job."""
        return {}

    def config_changes(self) -> list[str]:
        """Describe what approving would write to the config. An earlier approval never covers that."""
        needs_arenas = self.request.tool in ("arena", "campaign")
        if needs_arenas and not self.config.modes.arena.enabled and not self.services.fixed_config:
            return [f"Turns arenas on in: {self.loaded.editable}"]
        return []

    def inherited_by(self, request: Request) -> Request:
        """Return a nested run's request, with this job's local-only setting, effort and sandbox."""
        own = {"local_only": self.local_only, "effort": self.request.effort, "sandbox": self.request.sandbox}
        return request.model_copy(update=own)

    @property
    def max_context(self) -> int:
        return getattr(self.request, "max_context", None) or self.config.modes.max_context_chars

    @property
    def evidence(self) -> EvidenceSummary:
        return getattr(self.request, "evidence", None) or EvidenceSummary.model_construct()

    @property
    def isolation(self) -> Isolation:
        asked = self.request.sandbox
        return self.config.isolation.model_copy(update={"mode": asked}) if asked else self.config.isolation

    async def trusted_catalog(self) -> Catalog:
        """Return the catalog once the config is trusted, so that no untrusted host is contacted."""
        await self.require_trust()
        return self.services.catalog(self.config, self.local_only)

    async def require_trust(self) -> None:
        """Raises `Refused` unless the user trusts the project's config, now or earlier."""
        trust = self.loaded.trust
        if trust and not self._trusted_now:
            if not self.services.is_trusted(self.loaded):
                request = trust_request(trust, self.request.tool, self.services.project)
                if not await self.ask_user(request):
                    raise Refused(
                        "approval_required",
                        f"{trust.file} is not trusted, and it sets: {'; '.join(trust.lines)}. "
                        "Read it, then pass --trust-project.",
                    )
            self._trusted_now = True

    async def approve(self, plan: RunPlan, *, ask_again: bool = False) -> None:
        """Raises `Refused` unless the user approves the plan, now or earlier."""
        approvals, project, tool = self.services.state.approvals, self.services.project, self.request.tool
        # An arena's approval covers its commands, so it covers a check of them.
        covering = (tool, "arena") if tool == "check" else (tool,)
        is_new = not any(approvals.is_approved(project, each, plan) for each in covering)
        if is_new or ask_again or self.config_changes():
            details = [*describe_plan(plan), *self.config_changes()]
            request = self.approval_request("run", f"Start this {tool} in {project}?", details)
            if not await self.ask_user(request.model_copy(update={"plan": plan})):
                declined = (
                    "It was not approved."
                    if self.approver
                    else "It needs approval, and there is no way to ask for it here."
                )
                raise Refused("approval_required", f"{declined} Check the plan, then pass --yes.")
        trust = self.loaded.trust
        try:
            if is_new:
                await approvals.approve(project, tool, plan)
            if trust and not approvals.is_trusted(project, trust.digest):
                await approvals.trust(project, trust.digest)
        except StateError as error:
            self.run.note(f"The approval could not be saved: {error}")
        if self.config_changes():
            from moot.config.editing import enable_arena

            self.run.note(f"Arenas were switched on in {enable_arena(self.loaded)}.")

    def approval_request(
        self, kind: Literal["run", "action"], question: str, details: list[str]
    ) -> ApprovalRequest:
        project = shown_project(self.services.project)
        return ApprovalRequest(
            kind=kind, tool=self.request.tool, project=project, question=question, details=details
        )

    async def ask_about_action(self, question: str, details: list[str]) -> bool:
        return await self.ask_user(self.approval_request("action", question, details))

    async def ask_user(self, request: ApprovalRequest) -> bool:
        """Return the user's answer, or False if there is no approver."""
        return self.approver is not None and await ask(self.approver, request)


def _hedge(setting: int | Literal["auto"] | None, tool: Tool) -> int | Literal["auto"] | None:
    """A fixed `hedgeAfterMs` is tuned for reviews, so other tools use the automatic delay."""
    if setting is None or setting is False or tool == "probe":
        return None
    return setting if tool in ("council", "fan_out") else "auto"


JobChooser = Callable[[Request, Services], type[Job[Any]]]
