"""The one object behind every face of Moot."""

import os
from collections.abc import AsyncIterable, AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, cast
from weakref import WeakSet

import trio
from pydantic import BaseModel

from moot._util.collector import collecting_less_often
from moot._util.nurseries import open_background
from moot._util.user_folders import named_path
from moot.config.loading import load_mapping
from moot.errors import UsageError
from moot.methods import AsyncMethods
from moot.operations import AnyOperation, Call, RunOperation, job_type, load
from moot.own_code import OwnCode, OwnModel, take_own_code
from moot.providers.http.clients import ClientPool
from moot.registry import OPERATIONS
from moot.requests import Checks, FanOutRequest, Members, Request, Tools, make_request
from moot.runs.approval import Approver, ask, trust_request
from moot.runs.attachments import Attachments
from moot.runs.handle import RunHandle
from moot.runs.resuming import request_to_resume, services_to_resume
from moot.runs.run import Run
from moot.runs.services import Services
from moot.state.folder import open_state, state_folder
from moot.state.results import parse_result
from moot.state.stored_run import StoredRun
from moot_actors.calls.model import Effort
from moot_actors.kernel.events import OnEvent
from moot_actors.kernel.results import RunResult
from moot_sandbox.confinement.policy import SandboxMode

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from moot.modes.availability import WorkModes
    from moot.requests.campaign import GivenTask
    from moot.runs.conversation import Conversation
    from moot_actors.fan_out.coordinator import FanOutResult
    from moot_actors.fan_out.probe import ProbeResult

T = TypeVar("T", bound=BaseModel)

RUNTIME_CLOSED = "The runtime is closed. Call it inside the `with` block that opened it."


class FanOutOptions(TypedDict, total=False):
    """The options that a fan-out shares with a council."""

    local_only: bool
    effort: Effort | None
    sandbox: SandboxMode | None
    context: str | None
    max_context: int | None
    dry_run: bool
    diff: str | bool | None
    files: Sequence[str]
    exclude: Sequence[str]


class StartOptions(TypedDict, total=False):
    """What `start` takes beside a request. Ids and commands given here replace the request's."""

    on_event: OnEvent | None
    approve: Approver | None
    conversation: "Conversation | None"
    members: Members
    model: str | OwnModel | None
    judges: Members
    tools: Tools
    verify: Checks
    schema: type[BaseModel] | None
    tasks: "AsyncIterable[GivenTask] | None"


class Runtime(AsyncMethods[RunHandle]):
    """Serves many runs at once. Make one with `open_runtime`.

    It has a method for each operation, such as `council` and `apply`, and the methods below. A refusal or a
    failure is a result, and only a `MootError` is raised. Cancelling the calling task cancels its run.
    `on_event` is called with each progress event, and must not block.
    """

    def __init__(self, services: Services, nursery: trio.Nursery) -> None:
        self._open_services: Services | None = services
        self._nursery = nursery
        self._handles: WeakSet[RunHandle] = WeakSet()

    @property
    def _services(self) -> Services:
        if self._open_services is None:
            raise UsageError(RUNTIME_CLOSED)
        return self._open_services

    async def fan_out(
        self,
        prompt: str,
        *,
        schema: type[T],
        members: Members = (),
        quorum: int | None = None,
        instructions: str = "",
        timeout_ms: int | None = None,
        tools: Tools = None,
        on_event: OnEvent | None = None,
        **options: Unpack[FanOutOptions],
    ) -> "FanOutResult[T]":
        """Ask several models for a reply of your own schema, as a council asks for reviews."""
        if schema is None:
            raise UsageError("schema must be a subclass of pydantic.BaseModel.")
        fields = {"prompt": prompt, "quorum": quorum, "instructions": instructions, "timeout_ms": timeout_ms}
        own = {"members": members, "tools": tools, "schema": schema}
        result = await self._fan_out({**fields, **options, **own}, on_event)
        return cast("FanOutResult[T]", result)

    async def probe(self, *, members: Members = (), on_event: OnEvent | None = None) -> "ProbeResult":
        """Make one tiny structured call and one tool call to each member, named or chosen by Moot."""
        fields = {"tool": "probe", "prompt": "Do they work?", "members": members}
        return cast("ProbeResult", await self._fan_out(fields, on_event))

    async def result(self, run_id: str = "last") -> RunResult:
        """Return a stored run's result. Raises `UsageError` if there is no such run, or it has none yet."""
        store = self._services.state.store
        entry = await store.find(run_id, self._services.project)
        if (stored := await store.result(entry.run_id)) is None:
            raise UsageError(f"Run {entry.run_id} has no result: it is {entry.status}.")
        return parse_result(entry.tool, stored)

    async def conversation(self, run_id: str = "last") -> "Conversation":
        """Return the conversation as an agent's stored run left it, to pass to `run`. Raises `UsageError`."""
        from moot.runs.conversation import stored_conversation

        return await stored_conversation(self._services.state.store, self._services.project, run_id)

    def start(self, request: Request, **options: Unpack[StartOptions]) -> RunHandle:
        """Start a run that outlives its caller, though not the runtime. `approve` replaces the runtime's."""
        if not isinstance(request, Request) or request.tool not in OPERATIONS:
            raise UsageError(
                "request must be a CouncilRequest, ArenaRequest, CampaignRequest, CheckRequest "
                "or AgentRequest."
            )
        on_event, approve = options.pop("on_event", None), options.pop("approve", None)
        conversation = options.pop("conversation", None)
        fields, own = _take_own_code(load(request.tool), options)
        if fields:
            request = make_request(type(request), **{**dict(request), **fields})
        attached = Attachments(own=own, conversation=conversation, has_handle=True)
        return self._launch(self._new_run(request, attached, on_event, approve))

    async def modes(self) -> "WorkModes":
        """Which of Agent, Council and Arena can be used now. Nothing untrusted is contacted to find out."""
        from moot.modes.availability import describe_modes

        services = self._services
        loaded = services.load_config()
        untrusted = None if services.is_trusted(loaded) else loaded.trust
        config = loaded.without_untrusted if untrusted else loaded.config
        local_only = services.local_only or config.local_only
        selectable = await services.catalog(config, local_only).selectable()
        config = config.model_copy(update={"local_only": local_only})
        return describe_modes(config, selectable, str(untrusted.file) if untrusted else None)

    async def trust(self, approve: Approver) -> bool:
        """Ask about the project's own config before a run has to, and remember a yes."""
        services = self._services
        loaded = services.load_config()
        if loaded.trust is None or services.is_trusted(loaded):
            return True
        agreed = await ask(approve, trust_request(loaded.trust, "run", services.project))
        if agreed:
            await services.state.approvals.trust(services.project, loaded.trust.digest)
        return agreed

    async def _perform(self, operation: AnyOperation, given: dict[str, Any]) -> Any:
        """What the method of each operation calls."""
        on_event = given.pop("on_event", None) if operation.interactive else None
        call = Call.within(self._services, "python", on_event)
        if isinstance(operation, RunOperation):
            if not given.get("dry_run"):  # So that `last` is not an older run if an argument is wrong.
                call.state.store.note_attempt(call.project, operation.name)
            given, own = _take_own_code(operation, given)
            request = await operation.read_request(given, call)
            attached = replace(await operation.attach(given, call), own=own)
            return await self._new_run(request, attached, on_event).conduct()
        given, own = _take_own_code(operation, given)
        call.runtime_services = replace(self._services, check_functions=own.checks)
        result = await operation.handler(await operation.read_request(given, call), call)
        if isinstance(result, StoredRun):
            return continue_run(self, result, on_event, Attachments(own=own, has_handle=True))
        return operation.to_python(result) if operation.to_python else result

    async def _fan_out(self, given: dict[str, Any], on_event: OnEvent | None) -> RunResult:
        given, own = take_own_code(given)
        attached = Attachments(own=own)
        return await self._new_run(make_request(FanOutRequest, **given), attached, on_event).conduct()

    def _new_run(
        self,
        request: Request,
        attached: Attachments,
        on_event: OnEvent | None,
        approver: Approver | None = None,
    ) -> Run:
        if attached.conversation:
            request = attached.conversation.admit(request)
        approver = approver or self._services.approver
        return Run(job_type, request, self._services, approver, on_event, attached=attached)

    def _launch(self, run: Run) -> RunHandle:
        handle = RunHandle(run, self._nursery)
        self._handles.add(handle)
        return handle

    def _mark_closed(self) -> None:
        self._open_services = None

    def _cancel_started_runs(self) -> None:
        for handle in self._handles:
            handle.cancel()


def _take_own_code(operation: AnyOperation, given: Mapping[str, Any]) -> tuple[dict[str, Any], OwnCode]:
    """A tool or a check that the operation has no use for must be refused, and not dropped."""
    fields, own = take_own_code(given)
    accepted = {each.name for each in operation.parameters("python")}
    if "tool" in given and "tools" in accepted:
        raise UsageError(f"{operation.name} takes a list named tools, not tool.")
    if operation.name == "check" and own.checks:
        raise UsageError("check runs on the base commit, so a check function would have no patch.")
    for name in ("tools", "schema", "verify", "tasks"):
        if given.get(name) and name not in accepted:
            raise UsageError(f"{operation.name} takes no {name}.")
    if operation.name == "campaign" and own.tasks is not None:
        fields["keep_open"] = True
    elif operation.name == "resume" and "tasks" in fields:
        raise UsageError(
            "The tasks of a resume must be an async iterable. Add others with the handle's `add`."
        )
    return fields, own


# These three are for Moot's own faces. They are not methods, since the methods of a runtime are public.


def services_of(runtime: Runtime) -> Services:
    return runtime._services


def start_run(runtime: Runtime, request: Request, attached: Attachments, on_event: OnEvent) -> RunHandle:
    return runtime._launch(runtime._new_run(request, attached, on_event))


def continue_run(
    runtime: Runtime, stored: StoredRun, on_event: OnEvent | None, attached: Attachments | None = None
) -> RunHandle:
    """Continue a run that the caller has claimed. If that raises, the run is left to be resumed."""
    try:
        services = services_to_resume(stored, runtime._services)
        request = request_to_resume(stored)
        if attached and attached.own.tasks is not None and not getattr(request, "keep_open", False):
            raise UsageError(f"Run {stored.run.id} does not serve a queue, so it takes no iterable of tasks.")
        run = Run(
            job_type,
            request,
            services,
            services.approver,
            on_event,
            stored,
            attached,
        )
    except BaseException:
        stored.release()
        raise
    return runtime._launch(run)


@asynccontextmanager
async def open_runtime(
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    project: str | os.PathLike[str] | None = None,
    approve: Approver | None = None,
    trust_project: bool = False,
    local_only: bool = False,
    environ: Mapping[str, str] | None = None,
    tracer_provider: "TracerProvider | None" = None,
    trace_content: bool = False,
) -> AsyncIterator[Runtime]:
    """Open a runtime for work in `project`, by default the current folder.

    `config` names one file to use in place of the user's and the project's; it is read again for every run.
    It may also be a mapping with what such a file would hold.
    `approve` is asked about a tool's first use; without it such a run is refused. `environ` replaces the
    process's variables where keys and programs are looked up. Leaving cancels unfinished runs.
    Spans go to `tracer_provider`, or else to OpenTelemetry's global one. They hold prompts, replies and tool
    results only with `trace_content`.
    """
    environ = os.environ if environ is None else environ
    folder = Path(project or Path.cwd()).resolve()
    if not folder.is_dir():
        raise UsageError(f"The project {folder} is not a folder.")
    async with open_state(state_folder(environ)) as state, ClientPool() as pool, AsyncExitStack() as closing:
        services = Services(
            project=folder,
            config_path=named_path(config) if config and not isinstance(config, Mapping) else None,
            fixed_config=load_mapping(folder, config, environ) if isinstance(config, Mapping) else None,
            environ=environ,
            approver=approve,
            trust_project=trust_project,
            local_only=local_only,
            state=state,
            pool=pool,
            tracer_provider=tracer_provider,
            trace_content=trace_content,
        )
        async with open_background() as nursery:
            runtime = Runtime(services, nursery)
            closing.callback(runtime._mark_closed)
            try:
                with collecting_less_often():
                    yield runtime
            finally:
                runtime._cancel_started_runs()
