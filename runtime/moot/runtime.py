"""The one object behind every face of Moot."""

import os
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import islice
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
from moot.modes.dispatch import job_type
from moot.providers.http.clients import ClientPool
from moot.requests import (
    MAX_TASKS,
    AgentRequest,
    ArenaRequest,
    CampaignRequest,
    CampaignTask,
    CheckRequest,
    CouncilRequest,
    FanOutRequest,
    Request,
    make_request,
)
from moot.runs.approval import Approver, ask, trust_request
from moot.runs.attachments import Attachments, as_member
from moot.runs.handle import RunHandle
from moot.runs.resuming import request_to_resume, services_to_resume
from moot.runs.run import Run
from moot.runs.services import Services
from moot.state.folder import open_state, state_folder
from moot.state.results import parse_result
from moot.state.tables import RunEntry
from moot_actors.agent.results import AgentResult, Complexity, Specialist, UndoResult
from moot_actors.arena.results import ArenaMode, ArenaResult, CheckResult
from moot_actors.calls.members import Member
from moot_actors.calls.model import Effort, Model
from moot_actors.council.results import CouncilKind, CouncilResult, Finding
from moot_actors.council.tiers import Thresholds
from moot_actors.kernel.events import OnEvent
from moot_actors.kernel.results import RunResult
from moot_sandbox.confinement.policy import SandboxMode

if TYPE_CHECKING:
    from moot.modes.arena.clean import Cleaning
    from moot.modes.availability import WorkModes
    from moot.runs.conversation import Conversation
    from moot_actors.arena.application import ApplyResult
    from moot_actors.campaign.results import CampaignResult
    from moot_actors.fan_out.coordinator import FanOutResult
    from moot_actors.fan_out.probe import ProbeResult

T = TypeVar("T", bound=BaseModel)

Members = Iterable[str | Model | Member] | None


class RunOptions(TypedDict, total=False):
    local_only: bool
    effort: Effort | None
    sandbox: SandboxMode | None


class EnsembleOptions(RunOptions, total=False):
    context: str | None
    max_context: int | None
    dry_run: bool
    diff: str | bool | None
    files: Sequence[str]
    exclude: Sequence[str]


class CouncilOptions(EnsembleOptions, total=False):
    fact_check: bool | None
    explore: bool
    since: str | None


class Runtime:
    """Serves many runs at once. Make one with `open_runtime`.

    A refusal or a failure is a result. Only `UsageError` and `ConfigError` are raised. Cancelling the calling
    task cancels its run. `on_event` is called with each progress event, and must not block.
    """

    def __init__(self, services: Services, nursery: trio.Nursery) -> None:
        self._services = services
        self._nursery = nursery
        self._handles: WeakSet[RunHandle] = WeakSet()

    async def council(
        self,
        question: str,
        *,
        members: Members = (),
        kind: CouncilKind = "review",
        debate_rounds: int | None = None,
        split: bool = False,
        thresholds: Thresholds | None = None,
        on_event: OnEvent | None = None,
        **options: Unpack[CouncilOptions],
    ) -> CouncilResult:
        """Have several models review a question, and tier their findings by agreement."""
        fields = {"question": question, "kind": kind, "debate_rounds": debate_rounds, "split": split}
        attached = Attachments(thresholds=thresholds or Thresholds())
        run = self._ensemble(CouncilRequest, {**fields, **options}, members, on_event, attached)
        return cast(CouncilResult, await run.conduct())

    async def arena(
        self,
        /,
        task: str,
        *,
        mode: ArenaMode = "plan",
        members: Members = (),
        on_event: OnEvent | None = None,
        **options: Any,
    ) -> ArenaResult:
        """Have several models plan or implement a task, and rank them by verification first.

        `options` are the other fields of `ArenaRequest`.
        """
        if not options.get("dry_run"):  # Wrong arguments raise before there is a run.
            self._services.state.store.note_attempt(self._services.project, "arena")
        run = self._ensemble(
            ArenaRequest, {"task": task, "mode": mode, **options}, members, on_event, Attachments()
        )
        return cast(ArenaResult, await run.conduct())

    async def campaign(
        self,
        /,
        tasks: str | os.PathLike[str] | Iterable[str | Mapping[str, Any] | CampaignTask],
        *,
        members: Members = (),
        on_event: OnEvent | None = None,
        **options: Any,
    ) -> "CampaignResult":
        """Hold an implement arena for each task, and land the winners on a new branch.

        `tasks` is a file, or the tasks themselves. `options` are the other fields of `CampaignRequest`.
        """
        if isinstance(tasks, str | os.PathLike):
            from moot.modes.campaign.task_file import read_tasks

            listed = await trio.to_thread.run_sync(read_tasks, self._services.project / tasks)
            tasks, options = listed.tasks, {"name": listed.name, **options}
        fields = {"tasks": list(islice(tasks, MAX_TASKS + 1)), **options}
        run = self._ensemble(CampaignRequest, fields, members, on_event, Attachments())
        return cast("CampaignResult", await run.conduct())

    async def check(self, /, *, on_event: OnEvent | None = None, **options: Any) -> CheckResult:
        """Run an implement arena's checks on its base alone, and name what the sandbox keeps from them.

        `options` are the fields of `CheckRequest`.
        """
        run = self._new_run(make_request(CheckRequest, **options), self._services.approver, on_event, None)
        return cast(CheckResult, await run.conduct())

    async def fan_out(
        self,
        prompt: str,
        *,
        schema: type[T],
        members: Members = (),
        quorum: int | None = None,
        instructions: str = "",
        timeout_ms: int | None = None,
        on_event: OnEvent | None = None,
        **options: Unpack[EnsembleOptions],
    ) -> "FanOutResult[T]":
        """Ask several models for a reply of your own schema, as a council asks for reviews."""
        if not (isinstance(schema, type) and issubclass(schema, BaseModel)) or schema is BaseModel:
            raise UsageError("schema must be a subclass of pydantic.BaseModel.")
        fields = {"prompt": prompt, "quorum": quorum, "instructions": instructions, "timeout_ms": timeout_ms}
        run = self._ensemble(
            FanOutRequest, {**fields, **options}, members, on_event, Attachments(schema=schema)
        )
        return cast("FanOutResult[T]", await run.conduct())

    async def probe(self, *, members: Members = (), on_event: OnEvent | None = None) -> "ProbeResult":
        """Make one tiny structured call and one tool call to each member, or to each that would be seated."""
        fields = {"tool": "probe", "prompt": "Do they work?"}
        run = self._ensemble(FanOutRequest, fields, members, on_event, Attachments())
        return cast("ProbeResult", await run.conduct())

    async def run(
        self,
        text: str,
        *,
        model: str | None = None,
        complexity: Complexity | None = None,
        specialist: Specialist | None = None,
        conversation: "Conversation | None" = None,
        verify: bool = False,
        on_event: OnEvent | None = None,
        **options: Unpack[RunOptions],
    ) -> AgentResult | CouncilResult | ArenaResult:
        """Have one agent work in the project, on a local or a cloud model, going on from `conversation`.

        Where `modes.default` is `council` or `arena` and no model is pinned, that tool gets the text.
        """
        fields = {"text": text, "model": model, "complexity": complexity, "specialist": specialist}
        request = make_request(AgentRequest, verify=verify, **fields, **options)
        run = self._new_run(request, self._services.approver, on_event, conversation)
        return cast(AgentResult | CouncilResult | ArenaResult, await run.conduct())

    async def apply(
        self, run_id: str, *, contestant: str | None = None, commit: bool = False, verify: bool = False
    ) -> "ApplyResult":
        """Bring the patch of an implement arena's winner, or of `contestant`, into the checkout."""
        from moot.modes.arena.apply import apply_run

        return await apply_run(self._services, run_id, contestant=contestant, commit=commit, verify=verify)

    async def dismiss(self, run_id: str, finding: str, *, undo: bool = False) -> Finding:
        """Have later reviews of this repository no longer count a council's finding, such as `I2`."""
        from moot.modes.council.dismissing import dismiss

        return await dismiss(self._services, run_id, finding, undo=undo)

    async def runs(self, limit: int | None = 100) -> list[RunEntry]:
        """Return the project's stored runs, newest first."""
        return await self._services.state.store.entries(self._services.project, limit=limit)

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

    async def undo(self, run_id: str = "last", *, force: bool = False) -> UndoResult:
        """Put back the files that an agent's run changed, unless that would overwrite a later edit."""
        from moot.modes.agent.undo import undo_run

        return await undo_run(self._services.state, self._services.project, run_id, force=force)

    async def clean(
        self, run_id: str | None = None, *, branches: bool = False, dry_run: bool = False, force: bool = False
    ) -> "Cleaning":
        """Free the worktrees of one run, or of all that have ended, as `moot clean` does."""
        from moot.modes.arena.clean import Cleaner

        services = self._services
        cleaner = Cleaner(
            state=services.state,
            project=services.project,
            environ=services.environ,
            branches=branches,
            dry_run=dry_run,
            force=force,
        )
        return await cleaner.clean(run_id)

    def start(
        self,
        request: Request,
        *,
        on_event: OnEvent | None = None,
        approve: Approver | None = None,
        conversation: "Conversation | None" = None,
    ) -> RunHandle:
        """Begin a run that outlives its caller, though not the runtime. `approve` replaces the runtime's."""
        if not isinstance(request, Request):
            raise UsageError(
                "request must be a CouncilRequest, ArenaRequest, CampaignRequest or AgentRequest."
            )
        return self._launch(
            self._new_run(request, approve or self._services.approver, on_event, conversation)
        )

    async def resume(self, run_id: str, *, on_event: OnEvent | None = None) -> RunHandle:
        """Take over a run that crashed or was cancelled, in its own project, and do what it had not finished.

        Raises `UsageError` if there is no such run, it has finished, or a live process owns it.
        """
        store = self._services.state.store
        stored = await store.claim((await store.find(run_id)).run_id)
        try:
            services = services_to_resume(stored, self._services)
            return self._launch(
                Run(job_type, request_to_resume(stored), services, self._services.approver, on_event, stored)
            )
        except BaseException:
            stored.release()
            raise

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

    def _launch(self, run: Run) -> RunHandle:
        handle = RunHandle(run, self._nursery)
        self._handles.add(handle)
        return handle

    def _new_run(
        self,
        request: Request,
        approver: Approver | None,
        on_event: OnEvent | None,
        conversation: "Conversation | None",
    ) -> Run:
        if conversation:
            request = conversation.admit(request)
        return Run(
            job_type,
            request,
            self._services,
            approver,
            on_event,
            attached=Attachments(conversation=conversation),
        )

    def _ensemble(
        self,
        kind: type[CouncilRequest | ArenaRequest | CampaignRequest | FanOutRequest],
        fields: Mapping[str, object],
        members: Members,
        on_event: OnEvent | None,
        attached: Attachments,
    ) -> Run:
        if isinstance(members, str):
            raise UsageError("members must be a list of ids, not one string.")
        seated = [member if isinstance(member, str) else as_member(member) for member in members or ()]
        ids = [member if isinstance(member, str) else member.id for member in seated]
        own = {member.id: member for member in seated if isinstance(member, Member)}
        request = make_request(kind, members=ids, **{k: v for k, v in fields.items() if v is not None})
        services = self._services
        return Run(
            job_type, request, services, services.approver, on_event, attached=replace(attached, members=own)
        )

    def _cancel_started_runs(self) -> None:
        for handle in self._handles:
            handle.cancel()


def services_of(runtime: Runtime) -> Services:
    """For Moot's own hosts. Not an attribute, since those of a runtime are public."""
    return runtime._services


@asynccontextmanager
async def open_runtime(
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    project: str | os.PathLike[str] | None = None,
    approve: Approver | None = None,
    trust_project: bool = False,
    local_only: bool = False,
    environ: Mapping[str, str] | None = None,
) -> AsyncIterator[Runtime]:
    """Open a runtime for work in `project`, by default the current folder.

    `config` names one file to use in place of the user's and the project's; it is read afresh for every run.
    It may also be a mapping with what such a file would hold.
    `approve` is asked about a tool's first use; without it such a run is refused. `environ` stands in for the
    process's variables where keys and programs are looked up. Leaving cancels the runs that are still going.
    """
    environ = os.environ if environ is None else environ
    folder = Path(project or Path.cwd()).resolve()
    if not folder.is_dir():
        raise UsageError(f"The project {folder} is not a folder.")
    async with open_state(state_folder(environ)) as state, ClientPool() as pool:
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
        )
        async with open_background() as nursery:
            runtime = Runtime(services, nursery)
            try:
                with collecting_less_often():
                    yield runtime
            finally:
                runtime._cancel_started_runs()
