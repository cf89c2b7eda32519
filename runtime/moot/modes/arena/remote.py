"""This module prepares an implement arena whose jobs run on workers."""

import hashlib
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property

from moot.errors import Refused, UsageError
from moot.modes.arena.implement import ImplementJob, RecheckRun
from moot.modes.extending.toolbox import Toolbox
from moot.runs.members import Roster, by_family_first, implement_timeout
from moot.runs.services import credentials
from moot.workers import messages as m
from moot.workers.coordinator.directory import WorkerDirectory, discover_workers
from moot.workers.coordinator.dispatcher import open_dispatcher
from moot.workers.coordinator.executor import RemoteExecutor
from moot.workers.coordinator.scheduler import JobScheduler
from moot.workers.messages import Unreachable
from moot_actors.arena.implement.coordinator import ImplementArena
from moot_actors.arena.results import ArenaResult
from moot_actors.calls.members import Member
from moot_actors.calls.model import ModelRequest, OnOutput, Reply
from moot_actors.kernel.results import RunPlan
from moot_sandbox.confinement.mechanisms import weakest
from moot_sandbox.confinement.policy import Mechanism
from moot_sandbox.git.filters import filtered_paths
from moot_sandbox.git.program import git, list_paths
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.secrets.known import KnownSecrets
from moot_sandbox.workspace.dependencies import find_dependencies


class _WorkerRoster(Roster):
    """The members that the workers offer, in place of this machine's."""

    directory: WorkerDirectory
    """Set by `candidates`."""

    def __init__(
        self,
        job: ImplementJob,
        discover: Callable[[], Awaitable[WorkerDirectory]],
        as_member: Callable[[m.MemberSpec], Member],
    ) -> None:
        super().__init__(job)
        self._discover, self._as_member = discover, as_member

    async def candidates(self, kind: str) -> list[Member]:
        await self.job.require_trust()  # A project's own config may have named the server.
        self.directory = await self._discover()
        return await super().candidates(kind)

    async def selectable(self, kind: str) -> list[Member]:
        biases = self.job.services.state.memory.biases(kind)
        allowed = await self.named([spec.id for spec in self.directory.specs()])
        return by_family_first(allowed, lambda one: biases.get(one.id, 0))

    async def named(self, names: Sequence[str]) -> list[Member]:
        note = self.job.run.note
        members: dict[str, Member] = {}
        for name in names:
            if name in self.job.attached.own.models:
                note(f"{name} was left out: a model object cannot be sent to a worker.")
            elif (spec := self.directory.named(name)) is None:
                note(f"{name} was left out: no worker has it. {self.directory.why_lacking(name)}")
            elif spec.id in members:
                note(f"{spec.id} was named more than once, and counts once.")
            else:
                members[spec.id] = self._as_member(spec)
        return [member for member in members.values() if self.is_allowed(member)]

    async def require_two(self, members: Sequence[Member], cap: int, key: str, hint: str = "") -> None:
        if len(members) >= 2 or cap < 2:
            return await super().require_two(members, cap, key, hint)
        found = f"only {members[0].id}" if members else "none"
        raise Refused(
            "insufficient_members",
            f"At least two members are needed, and the workers can run {found}. {hint}"
            "Members come from each worker's own config, so define them there.",
        )


class RemoteImplementJob(ImplementJob):
    """Takes its members and sandbox from the workers. The rules, the caps and the result stay here."""

    _executor: RemoteExecutor | None = None

    async def prepare(self) -> RunPlan:
        assert self.config.modes.arena.workers
        self._settings = settings = self.config.modes.arena.workers
        self._used: set[str] = set()
        plan = await super().prepare()
        checkout = self._workspaces.checkout
        self._project = m.ProjectRef(
            key=await _project_key(checkout),
            base=checkout.commit,
            prefix=checkout.prefix,
            own_dependencies=self._workspaces.own_dependencies,
        )
        self._refuse_credentials()
        self._refuse_own_paths(checkout)
        for note in self.roster.directory.missing_member_notes({seat.member.id for seat in self._seats}):
            self.run.note(note)
        await self._note_what_workers_lack(checkout)
        workers = (
            f"{settings.address} (Temporal, and its workers on {settings.namespace}/{settings.task_queue})"
        )
        return plan.model_copy(update={"hosts": [workers, *plan.hosts]})

    @cached_property
    def roster(self) -> "_WorkerRoster":
        return _WorkerRoster(self, self._discover_workers, self._member)

    def _choose_tools(self) -> Toolbox:
        if self.attached.own.tools:
            raise UsageError("Contestants on workers (modes.arena.workers) cannot call your own tools.")
        if any(server.enabled for server in self.config.mcp_servers.values()):
            self.run.note("Contestants on workers do not get the tools of mcpServers.")
        return Toolbox(self, with_servers=False)

    async def possible_judges(self) -> list[Member]:
        return [self._member(spec) for spec in self.roster.directory.specs()]

    @property
    def _names(self) -> list[str]:
        """Return the members that workers are asked for. With none, they offer all that they have."""
        judges = self.earlier_judges or self.request.judges or self.config.modes.arena.judges
        return [*self.request.members, *judges] if self.request.members else []

    def coordinator(self) -> "_RemoteArena":
        return _RemoteArena(
            self._open_arena, self.empty_result("cancelled", "No job had been sent."), self._used
        )

    @asynccontextmanager
    async def _open_arena(self) -> AsyncIterator[ImplementArena | RecheckRun]:
        protected = (*self.isolation.protected, *self._workspaces.checkout.config_paths)
        run_settings = self._run_settings().model_copy(
            update={
                "isolation": self.isolation.model_copy(update={"protected": protected}),
                "mechanisms": sorted(
                    {offer.mechanism.name for offer in self.roster.directory.offers.values()}
                ),
            }
        )
        async with open_dispatcher(self._settings, run_settings) as dispatcher:
            scheduler = JobScheduler(
                run=self.run,
                account=self.meter.account,
                git_dir=self._workspaces.checkout.git_dir,
                dispatcher=dispatcher,
                directory=self.roster.directory,
                members=self._names,
                used=self._used,
            )
            specs = {spec.id: spec for spec in self.roster.directory.specs()}
            self._executor = RemoteExecutor(scheduler, self._project, specs, self.local_executor())
            yield self.arena(self._executor)

    def _refuse_credentials(self) -> None:
        """A `${KEY}` in a command is expanded here, and so would travel."""
        policy, secrets = (
            self._contest.policy,
            KnownSecrets(credentials(self.config, self.services.environ)),
        )
        texts = {
            "A setup command": " ".join(policy.setup),
            "A check's command": " ".join(check.command for check in policy.checks),
            "The task or its context": self._contest.prompt,
        }
        for what, text in texts.items():
            if secrets.hide(text) != text:
                raise UsageError(
                    f"{what} holds one of this machine's keys, which Temporal would store. Take it out."
                )

    def _refuse_own_paths(self, checkout: UserCheckout) -> None:
        """On a worker such a path is missing, or worse, is not the patch."""
        for command in self._contest.policy.commands:
            if f"{checkout.root}/" in command or str(checkout.root) in command.split():
                raise UsageError(f"`{command}` names this checkout, which workers lack. Use a relative path.")

    def _member(self, spec: m.MemberSpec) -> Member:
        return Member(
            model=_RemoteModel(spec.id, self._generate),
            family=spec.family,
            host=spec.host,
            local=spec.local,
            reasoning=spec.reasoning,
            limits=spec.limits,
            price=spec.price,
            command=(spec.host,) if spec.is_program else (),
        )

    async def _generate(self, member: str, request: ModelRequest) -> Reply:
        assert self._executor
        model = next(seat.member for seat in (*self._judges, *self._seats) if seat.member.id == member)
        return await self._executor.generate(member, request, implement_timeout(model, self.config.modes).ms)

    def _run_settings(self) -> m.RunSettings:
        return m.RunSettings(
            run_id=self.run.id,
            isolation=self.isolation,
            local_only=self.local_only,
            policy=self.run.policy,
            prompt_limits=self.run.prompts.limits,
        )

    async def _discover_workers(self) -> WorkerDirectory:
        settings = self._settings
        if self.local_only and not settings.local:
            raise Refused(
                "local_unavailable",
                f"This run is local-only, and its code would go to {settings.address} and the workers there. "
                "If they are all your own machines, set modes.arena.workers.local to true.",
            )
        try:
            async with open_dispatcher(settings, self._run_settings()) as dispatcher:
                directory = await discover_workers(dispatcher, self._names)
        except Unreachable as error:
            raise Refused("failed", str(error)) from None
        if not directory.offers:
            start = (
                f"moot worker --address {settings.address} --task-queue {shlex.quote(settings.task_queue)}"
            )
            lacking = f"The queue {settings.task_queue} at {settings.address} has no worker for this run."
            raise Refused(
                "failed", " ".join([lacking, *directory.exclusion_notes(), f"Start one with: {start}"])
            )
        for note in directory.exclusion_notes():
            self.run.note(note)
        for name, offer in sorted(directory.offers.items()):
            if offer.memory_mb < self.isolation.memory_mb:
                self.run.note(f"The worker {name} allows a command only {offer.memory_mb} MB of memory.")
        return directory

    async def _choose_mechanism(self) -> Mechanism:
        """The weakest of the workers', since any of them may get a job."""
        mechanisms = [offer.mechanism for offer in self.roster.directory.offers.values()]
        return weakest(mechanisms)

    async def _note_what_workers_lack(self, checkout: UserCheckout) -> None:
        dependencies = [each.path for each in await find_dependencies(checkout, self.services.environ)]
        if dependencies and not self._contest.policy.setup:
            self.run.note(
                f"Workers do not get these ignored paths: {list_paths(dependencies)}. "
                "Build what the checks need with modes.arena.setup."
            )
        if (checkout.root / ".gitmodules").is_file():
            self.run.note("Submodules are empty on workers.")
        if filtered := await filtered_paths(checkout.root):
            self.run.note(
                f"Workers get these files as committed, without their filter: {list_paths(filtered)}."
            )


@dataclass(frozen=True)
class _RemoteModel:
    """For the calls that the coordinator makes itself, which are the judge's and the examiner's."""

    id: str
    call: Callable[[str, ModelRequest], Awaitable[Reply]]

    async def generate(self, request: ModelRequest, on_output: OnOutput) -> Reply:
        return await self.call(self.id, request)


@dataclass
class _RemoteArena:
    """The arena, for as long as its connection is open."""

    open_arena: Callable[[], AbstractAsyncContextManager[ImplementArena | RecheckRun]]
    unstarted: ArenaResult
    used: set[str]
    arena: ImplementArena | RecheckRun | None = None
    failure: str | None = None

    async def run(self) -> None:
        try:
            async with self.open_arena() as self.arena:
                await self.arena.run()
        except Unreachable as error:
            self.failure = str(error)

    def result(self) -> ArenaResult:
        result = self.arena.result() if self.arena else self.unstarted
        # A resumed run has contestants that finished before it was interrupted.
        workers = self.used | {entry.worker for entry in result.contestants if entry.worker}
        result = result.model_copy(update={"workers": sorted(workers)})
        return (
            result.model_copy(update={"status": "failed", "message": self.failure})
            if self.failure
            else result
        )


async def _project_key(checkout: UserCheckout) -> str:
    """By the first commit, so that clones share what a worker keeps. A shallow clone has none that lasts."""
    if (checkout.git_dir / "shallow").exists():
        identity = bytes(checkout.git_dir)
    else:
        identity = await git(
            checkout.root, "rev-list", "--first-parent", "--max-parents=0", checkout.commit, "--"
        )
    return hashlib.sha256(identity).hexdigest()[:16]
