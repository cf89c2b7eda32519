"""This module carries out one task on a worker, through the same executor as a local arena."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import trio

from moot.config.schema import Config
from moot.errors import UsageError
from moot.providers.meter import RunMeter
from moot.providers.programs.cli_program import CliProgram
from moot.providers.programs.route import NoRoute
from moot.providers.spend import SpendCaps
from moot.runs.services import Services, machine_filter
from moot.workers import messages as m
from moot.workers.messages import Declined, WorkerError
from moot.workers.temporal.workflow import IncomingCall
from moot.workers.worker.client import CoordinatorClient, SharedMeter
from moot.workers.worker.store import CommitStore
from moot_actors.arena.implement.contestant import ContestantRun
from moot_actors.arena.implement.jobs import Work
from moot_actors.arena.implement.local_executor import LocalExecutor
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Member
from moot_actors.calls.metering import Generation
from moot_actors.calls.prompt_budget import PromptGate
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.events import Event, MemberChanged, ToolUsed
from moot_actors.kernel.journal import MemoryJournal, Step
from moot_sandbox.confinement.mechanisms import choose_mechanism
from moot_sandbox.confinement.policy import Isolation, Mechanism
from moot_sandbox.errors import SandboxUnavailable
from moot_sandbox.git.program import GitError, list_paths
from moot_sandbox.git.transfer import pack_commit
from moot_sandbox.git.trees import Trees
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.secrets.known import KnownSecrets
from moot_sandbox.workspace.installing import InstallSettings
from moot_sandbox.workspace.opening import Workspaces

EVENTS_PER_HEARTBEAT = 40
_STRICTEST_FIRST = ("read-only", "workspace-write", "full-access")


@dataclass(frozen=True, kw_only=True)
class WorkerContext:
    """Holds what all of a worker's tasks share."""

    name: str
    config: Config
    services: Services
    secrets: KnownSecrets
    store: CommitStore
    slots: trio.CapacityLimiter


@dataclass
class JobRunner:
    """Runs one task within the limits of the worker's own config."""

    context: WorkerContext
    coordinator: CoordinatorClient
    call: IncomingCall
    folder: Path
    """The task's own folder, which the caller removes afterwards."""
    _latest: deque[Event] = field(default_factory=lambda: deque(maxlen=EVENTS_PER_HEARTBEAT))
    _events: int = 0
    _logins: list[KnownSecrets] = field(default_factory=list)

    def __post_init__(self) -> None:
        services, modes = self.context.services, self.context.config.modes
        self._settings = settings = self.coordinator.message.settings
        self._local_only = settings.local_only or self.context.config.local_only
        self._catalog = services.catalog(self.context.config, self._local_only)
        own = RunMeter(
            run_id=settings.run_id,
            tool="arena",
            gates=services.gates,
            caps=SpendCaps(run_usd=modes.budget.max_spend_usd, daily_usd=modes.budget.max_daily_usd),
            spending=services.state.spending,
            ledger=services.state.ledger if modes.ensemble_ledger else None,
        )
        self._meter = SharedMeter(own, self.coordinator)
        self._run = RunContext(
            id=settings.run_id,
            meter=self._meter,
            journal=MemoryJournal(),
            emit=self._emit,
            policy=settings.policy,
            prompts=PromptGate(settings.prompt_limits),
            secrets=machine_filter(self.context.config, services.environ, services.state.folder),
        )
        self._update_heartbeat()

    async def run(self) -> dict[str, object]:
        """Run the task, and return its fields of the `TaskOutcome`. `Declined` is raised before any work."""
        self._isolation = _restrict_isolation(self._settings.isolation, self.context.config.isolation)
        try:
            mechanism = await choose_mechanism(self._isolation.mode)
        except SandboxUnavailable as error:
            raise Declined(str(error)) from None
        if self._settings.mechanisms and mechanism.name not in self._settings.mechanisms:
            raise Declined(f"its sandbox is {mechanism.name}, which was not approved for this run")
        task = self.coordinator.message.task
        if isinstance(task, m.ImplementTask):
            return await self._implement(task, mechanism)
        with self.call.cancel_scope:
            if isinstance(task, m.HelloTask):
                return {"offer": await self._offer(task, mechanism)}
            if isinstance(task, m.GenerateTask):
                return await self._generate(task)
            executor = await self._executor(task, mechanism)
            return {"report": await executor.check(task.job)}
        return {"failure": "cancelled"}

    def common_fields(self) -> dict[str, object]:
        """Return the fields that every outcome has, however the task ended."""
        return {"charges": self._meter.charges, "notes": self._run.notes, "progress": self._progress}

    async def _offer(self, hello: m.HelloTask, mechanism: Mechanism) -> m.Offer:
        members = [] if hello.members else await self._catalog.selectable()
        names, lacks = {}, {}
        for name in hello.members:
            try:
                members.append(await self._member(name))
                names[name] = members[-1].id
            except Declined as reason:
                lacks[name] = str(reason)
        return m.Offer(
            mechanism=mechanism,
            memory_mb=self._isolation.memory_mb,
            slots=int(self.context.slots.total_tokens),
            members=[_spec_of(member) for member in members],
            names=names,
            lacks=lacks,
        )

    async def _member(self, name: str) -> Member:
        try:
            member = await self._catalog.named(name)
        except UsageError as error:
            raise Declined(str(error)) from None
        if self._local_only and not member.local:
            whose = "the run" if self._settings.local_only else "the worker"
            raise Declined(f"{member.id} is not local, and {whose} is local-only.")
        return member

    async def _approved(self, spec: m.MemberSpec) -> Member:
        member = await self._member(spec.id)
        if _spec_of(member) != spec:
            raise Declined(f"its {spec.id} has another host, price or limit than the one that was approved.")
        return member

    async def _generate(self, task: m.GenerateTask) -> dict[str, object]:
        """The coordinator meters and retries this call as one of its own."""
        member, own = await self._approved(task.member), self._meter.own
        generation = Generation(member, task.request, Step(member.id, "judge"), Deadline(task.timeout_ms))
        with generation.deadline:
            async with own.turn(member, generation.deadline), own.metered(generation):
                generation.reply = await member.model.generate(task.request, lambda _: None)
                return {"reply": generation.reply}
        return {"failure": "timed out"}

    async def _implement(self, task: m.ImplementTask, mechanism: Mechanism) -> dict[str, object]:
        member = await self._approved(task.member)
        done: list[Work] = []
        with self.call.cancel_scope:
            async with self.context.slots:
                executor = await self._executor(task, mechanism)
                self._read_login(member)
                done.append(await executor.implement(task.job, done.append))
        if not done:
            return {"failure": "cancelled"}
        attempt, snapshot = ContestantRun(self._run, task.job), None
        attempt.work = done[0]
        if patch := attempt.work.patch:
            self._read_login(member)
            try:
                await self._send_snapshot(task.project, executor.workspaces.checkout, patch.commit)
                snapshot = patch.commit
            except (WorkerError, GitError) as error:
                attempt.fail(f"its snapshot was not sent: {error}")
        attempt.amend(patch=None, worktree=None)
        return {"work": attempt.work, "snapshot": snapshot}

    def _read_login(self, member: Member) -> None:
        """An agent program gets a copy of its login, which may be renewed at any time, even during a job."""
        if isinstance(member.model, CliProgram):
            with suppress(NoRoute):  # The program then does not run.
                self._logins.append(member.model.secrets())

    def _hide(self, text: str) -> str:
        for secrets in (self.context.secrets, *self._logins):
            text = secrets.hide(text)
        return text

    async def _executor(self, task: m.ImplementTask | m.CheckTask, mechanism: Mechanism) -> LocalExecutor:
        project, root, policy = task.project, self.folder / "project", task.job.policy
        own = self.context.config.modes.arena
        if asked := [*(set(policy.host_ports) - set(own.host_ports)), *(set(policy.env) - set(own.env))]:
            raise Declined(f"its own modes.arena.hostPorts and env do not list {', '.join(map(str, asked))}")
        workspaces = Workspaces(
            checkout=await self.context.store.repository(
                project, task.commits, self.coordinator.download, root
            ),
            run_id=self._settings.run_id,
            # Structured like a state folder, so that the caches beside `worktrees` go when the job ends.
            folder=self.folder / "worktrees" / self._settings.run_id,
            isolation=self._isolation,
            mechanism=mechanism,
            environ=self.context.services.environ,
            own_dependencies=project.own_dependencies,
            variables=policy.env,
            installs=InstallSettings(
                policy.install_dependencies and own.install_dependencies, own.install_env
            ),
        )
        return LocalExecutor(self._run, workspaces, self._member)

    async def _send_snapshot(self, project: m.ProjectRef, checkout: UserCheckout, commit: str) -> None:
        if commit == project.base:
            return
        if leaks := await trio.to_thread.run_sync(_leaks, checkout, commit, self._hide):
            raise WorkerError(f"it holds one of the worker's credentials, in {list_paths(leaks)}")
        pack = self.folder / "snapshot"
        await pack_commit(checkout.git_dir, commit, [project.base], pack)
        await self.coordinator.upload("snapshot", pack, m.MAX_SNAPSHOT_BYTES)
        await self.context.store.keep(project, commit, pack)

    def _emit(self, event: Event) -> None:
        if isinstance(event, MemberChanged | ToolUsed):
            self._latest.append(event)
            self._events += 1
            self._update_heartbeat()

    @property
    def _progress(self) -> m.TaskProgress:
        return m.TaskProgress(worker=self.context.name, count=self._events, latest=list(self._latest))

    def _update_heartbeat(self) -> None:
        self.call.progress = self.context.secrets.hide(self._progress.model_dump_json()).encode()


def _restrict_isolation(asked: Isolation, allowed: Isolation) -> Isolation:
    """Add the worker's limits. Raises `Declined` rather than run a job in another sandbox than its rivals."""
    if _STRICTEST_FIRST.index(asked.mode) > _STRICTEST_FIRST.index(allowed.mode):
        raise Declined(f"the run asks for the sandbox {asked.mode}, and its isolation.mode is {allowed.mode}")
    if asked.network and not allowed.network and allowed.mode != "full-access":
        raise Declined("the run asks for the network, and its isolation.network is false")
    return asked.model_copy(
        update={
            "protected": (*asked.protected, *allowed.protected),
            "memory_mb": min(asked.memory_mb, allowed.memory_mb),
        }
    )


def _spec_of(member: Member) -> m.MemberSpec:
    return m.MemberSpec(
        id=member.id,
        family=member.family,
        host=member.host,
        is_program=bool(member.command),
        local=member.local,
        reasoning=member.reasoning,
        limits=member.limits,
        price=member.price,
    )


def _leaks(checkout: UserCheckout, commit: str, hide: Callable[[str], str]) -> list[str]:
    """The files to which a contestant added a credential. An agent program can read its own."""

    def hidden(content: bytes) -> int:
        text = content.decode(errors="replace")
        return hide(text).count("[hidden]") - text.count("[hidden]")

    with Trees(checkout) as trees:
        old, new = trees.files(checkout.commit), trees.files(commit)
        changed = trees.changed_paths(checkout.commit, commit)
        return [path for path in changed if hidden(new.get(path, b"")) > hidden(old.get(path, b""))]
