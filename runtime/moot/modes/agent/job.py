"""Preparing a single agent's run: its models, sandbox and checks."""

import shlex
from contextlib import AbstractAsyncContextManager
from functools import cached_property, partial
from typing import get_args

import trio

from moot.errors import Refused
from moot.modes.agent.coordinator import AgentCoordinator
from moot.modes.agent.ensembles import Ensembles, ensembles_asked_for
from moot.modes.agent.guard import Guard
from moot.modes.agent.placement import PlacementOptions, choose
from moot.modes.agent.recorder import RecordedChanges, Recorder, changes_before_crash
from moot.modes.agent.verifying import checks_in
from moot.modes.agent.workspace import AgentWorkspace, inspect_workspace
from moot.modes.extending.toolbox import Toolbox, own_answer
from moot.providers.catalog import Catalog, NotConnected, ProviderStatus
from moot.providers.charges import cost_is_bounded
from moot.requests.agent import AgentRequest
from moot.runs.approval import approve_runs
from moot.runs.conversation import Conversation, Inbox
from moot.runs.job import Job
from moot.runs.run import run_nested
from moot_actors.agent.assignment import own_agent
from moot_actors.agent.results import AgentResult, Complexity
from moot_actors.calls.members import Member
from moot_actors.kernel.results import RunPlan, Status
from moot_sandbox.check_records import CheckSpec
from moot_sandbox.checkpoint.scope import TooLarge
from moot_sandbox.errors import SandboxUnavailable


class AgentJob(Job[AgentRequest]):
    _options: PlacementOptions
    _workspace: AgentWorkspace
    _recovered = RecordedChanges()

    @cached_property
    def _inbox(self) -> Inbox:
        return Inbox()

    def send(self, text: str) -> None:
        self._inbox.add(text)

    async def prepare(self) -> RunPlan:
        own = self.attached.own
        self._answer = own_answer(own.schema) if own.schema else None
        self._options = options = await self._gather_options(await self.trusted_catalog())
        services = self.services
        try:
            self._workspace = await inspect_workspace(
                services.project, self.isolation, self.loaded, services.environ
            )
        except SandboxUnavailable as reason:
            raise Refused("sandbox_unavailable", str(reason)) from None
        mechanism = self._workspace.protection.mechanism
        for note in mechanism.fallback_notes:
            self.run.note(note)
        # List every model that might be used, since rating the task can itself be a call that needs approval.
        choices = [choose(options, complexity) for complexity in get_args(Complexity)]
        members = [member for choice in choices for member in (choice.member, choice.fallback) if member]
        self._checks = await self._find_checks() if self.request.verify else []
        self._toolbox = Toolbox(self, with_servers=not all(member.command for member in members))
        self._toolbox.disclose_programs(members)
        programs = (shlex.join(member.command) for member in members if member.command)
        isolation = self._workspace.report()
        network = "on" if isolation.network else "off"
        plan = RunPlan(
            members=list(dict.fromkeys(member.id for member in members)),
            families=list(dict.fromkeys(member.family for member in members)),
            hosts=list(dict.fromkeys(member.host for member in members)),
            commands=[*dict.fromkeys(programs), *(check.command for check in self._checks)],
            isolation=f"{isolation.mode} ({isolation.mechanism}), network {network}",
        )
        return self._toolbox.added_to(plan)

    def connections(self) -> AbstractAsyncContextManager[None]:
        return self._toolbox.open()

    def coordinator(self) -> AgentCoordinator:
        state, keep_days = self.services.state.folder, self.config.modes.retention_days
        guard = Guard(
            self._workspace,
            Recorder(self.run, self._workspace.protection, state, keep_days),
            ask=None if self.config.autonomous else self.ask_about_action,
            has_user=self.approver not in (None, approve_runs),
        )
        return AgentCoordinator(
            context=self.run,
            request=self.request,
            modes=self.config.modes,
            options=self._options,
            workspace=self._workspace,
            guard=guard,
            inbox=self._inbox,
            checks=self._checks,
            check_functions=self.attached.own.checks,
            extra_tools=self._toolbox.tools,
            answer=self._answer,
            ensembles=Ensembles(
                partial(run_nested, self), self.ask_about_action, ensembles_asked_for(self.request.text)
            ),
            conversation=self.attached.conversation or Conversation(),
        )

    def empty_result(self, status: Status, message: str) -> AgentResult:
        files, diff = self._recovered
        return AgentResult(
            run_id=self.run.id, status=status, message=message, changed_files=list(files), diff=diff
        )

    async def recover_changes(self) -> None:
        try:
            self._recovered = await changes_before_crash(
                self.run, self.services.state.folder, self.services.project
            )
        except (OSError, ValueError, TooLarge) as error:
            self.run.note(f"What it changed could not be read from its checkpoint: {error}")

    async def _find_checks(self) -> list[CheckSpec]:
        given = self.request.verify
        configured = given if isinstance(given, tuple) else self.config.modes.arena.verify
        project, extra = self.services.project, self.config.modes.arena.extra_checks
        if not (checks := await trio.to_thread.run_sync(checks_in, project, configured, extra)):
            raise Refused(
                "checks_unavailable", "No check was detected. List your check commands in modes.arena.verify."
            )
        return checks

    async def _gather_options(self, catalog: Catalog) -> PlacementOptions:
        modes, config = self.config.modes, self.config
        if self.request.model:
            requested = await self._requested(catalog, self.request.model)
            return PlacementOptions(
                mode=None, hybrid=modes.hybrid, private=self.local_only, requested=requested
            )
        configured = await self._from_config(catalog, "model", config.model)
        small = await self._from_config(
            catalog, "small_model", config.small_model if config.auto_route else None
        )
        providers = [] if configured else await catalog.providers()
        members = [
            member for provider in providers for member in provider.members if self._is_allowed(member)
        ]
        local = [member for member in members if member.local]
        options = PlacementOptions(
            mode=modes.default if modes.default in ("cloud", "hybrid") else None,
            hybrid=modes.hybrid,
            private=self.local_only,
            local=min(
                local, key=lambda member: member.provider != modes.hybrid.local_provider_id, default=None
            ),
            # An agent program can neither ask for permission nor call a council, so it comes last.
            cloud=min((m for m in members if not m.local), key=lambda m: bool(own_agent(m)), default=None),
            small=small,
            configured=configured,
        )
        if not local and (self.local_only or options.mode != "cloud"):
            self._note_local_outages(providers)
        if choose(options, "medium").member is None:
            raise self._no_model()
        return options

    async def _requested(self, catalog: Catalog, name: str) -> Member:
        try:
            member = self.attached.own.models.get(name) or await catalog.named(name)
            problem = self._why_unusable(member)
        except NotConnected as reason:
            problem = str(reason)
        if problem:
            raise Refused(self._status_without_a_model, f"{name} cannot be used: {problem}")
        return member

    async def _from_config(self, catalog: Catalog, key: str, name: str | None) -> Member | None:
        """Return the model that a config key names. If it cannot be used, add a note and return None."""
        if name is None:
            return None
        try:
            return await self._requested(catalog, name)
        except Refused as refusal:
            self.run.note(f"The config's {key} was ignored. {refusal}")
            return None

    def _why_unusable(self, member: Member) -> str | None:
        if self.local_only and not member.local:
            return "it is not local, and this run is local-only."
        if self.caps.any and not cost_is_bounded(member):
            return "its cost cannot be bounded under a spend cap."
        if member.command and self.attached.own.tools:
            return "it is an agent program, which cannot call your own tools."
        return None

    def _is_allowed(self, member: Member) -> bool:
        if problem := self._why_unusable(member):
            self.run.note(f"{member.id} was left out: {problem}")
        return problem is None

    def _note_local_outages(self, providers: list[ProviderStatus]) -> None:
        for provider in providers:
            settings = self.config.provider.get(provider.id)
            is_local = settings and (settings.kind == "ollama" if settings.local is None else settings.local)
            if is_local and not provider.members:
                self.run.note(f"The local provider {provider.id} is not available: {provider.reason}.")

    @property
    def _status_without_a_model(self) -> Status:
        return "local_unavailable" if self.local_only else "insufficient_members"

    def _no_model(self) -> Refused:
        message = (
            "This run is local-only, and no local model is available. Start a local server, "
            'or set "local": true on a provider that runs locally.'
            if self.local_only
            else "No model is available. Run `moot doctor` to see how to connect one."
        )
        if self.config.modes.default == "local":
            message += ' modes.default is "local"; "hybrid" is the mode that falls back to the cloud.'
        return Refused(self._status_without_a_model, message)
