"""An implement arena's preflight."""

from dataclasses import replace

import trio

from moot.errors import UsageError
from moot.modes.arena.acceptance import AcceptanceTests, read_acceptance
from moot.modes.arena.job import ArenaJob
from moot.modes.arena.judges import outside_judge
from moot.providers.charges import cost_is_bounded
from moot.runs.ensemble import seated
from moot.runs.job import Coordinator
from moot.runs.preflight.refusal import Refused
from moot.runs.preflight.timeouts import implement_timeout, plan_timeout
from moot.state.files import make_private_folder, require_writable
from moot_actors.arena.implement.contest import Contest
from moot_actors.arena.implement.coordinator import ImplementArena, Seating
from moot_actors.arena.implement.jobs import Executor
from moot_actors.arena.implement.local_executor import LocalExecutor
from moot_actors.arena.policy import VerificationPolicy, chosen_options
from moot_actors.calls.budget import IMPLEMENT_CALLS, implement_workload
from moot_actors.calls.members import Member, Seat
from moot_actors.kernel.results import IsolationReport, RunPlan
from moot_sandbox.check_records import CheckSpec
from moot_sandbox.checks.detection import detect_build, detect_checks, given_checks
from moot_sandbox.confinement.mechanisms import choose_mechanism
from moot_sandbox.confinement.policy import Mechanism
from moot_sandbox.errors import SandboxUnavailable
from moot_sandbox.git.program import GitError
from moot_sandbox.git.trees import Trees
from moot_sandbox.git.user_checkout import CheckoutRefused, UserCheckout, inspect_checkout
from moot_sandbox.workspace.opening import Workspaces


class ImplementJob(ArenaJob):
    _checkout: UserCheckout | None = None
    _mechanism: Mechanism | None = None
    _acceptance: AcceptanceTests | None = None

    async def prepare(self) -> RunPlan:
        self.require_enabled()
        self.admit_context()
        self._checkout = checkout = await self._inspect_checkout()
        workload = implement_workload()
        self._seats = await self.choose_seats(workload, implement_timeout)
        self._judges = await self._choose_judges()
        self._contest = self._define_contest(checkout, await trio.to_thread.run_sync(self._checks, checkout))
        self.require_room(len(self._contest.prompt.encode()), [seat.member for seat in self._seats])
        self._mechanism = mechanism = await self._choose_mechanism()
        worktrees = self.services.state.folder / "worktrees"
        require_writable(worktrees)
        try:
            self._workspaces = Workspaces(
                checkout=checkout,
                run_id=self.run.id,
                folder=worktrees / self.run.id,
                isolation=self.isolation,
                mechanism=mechanism,
                environ=self.services.environ,
                own_dependencies=bool(self._contest.policy.setup),
                commands=self._contest.policy.commands,
            )
        except GitError as error:
            raise UsageError(str(error)) from None
        self._disclose(mechanism)
        plan, policy = self.plan(self._seats, workload, judges=self._judges), self._contest.policy
        setup = [f"{command} (setup, with the network)" for command in policy.setup]
        network = "on" if self._has_network else "off"
        return plan.model_copy(
            update={
                "commands": [*plan.commands, *setup, *(check.command for check in policy.checks)],
                "isolation": f"{self.isolation.mode} ({mechanism.name}), network {network}",
            }
        )

    def coordinator(self) -> Coordinator:
        return self.arena(self.local_executor())

    def arena(self, executor: Executor) -> ImplementArena:
        if self._acceptance:
            hidden = self._acceptance.store(self._workspaces.checkout)
            policy = self._contest.policy.model_copy(update={"acceptance": hidden})
            self._contest = replace(self._contest, policy=policy)
        members = {seat.member.id: seat.member for seat in self._seats}
        seating = Seating(self._seats, self._judges, self._as_judges(list(members.values())))
        return ImplementArena(self.run, self._contest, seating, executor, self.headroom)

    async def possible_judges(self) -> list[Member]:
        """Return those from whom a judge is chosen where the config names none."""
        # A key that was only discovered is not used where the user said who is to see the code.
        own = {seat.member.provider for seat in self._seats}
        providers = {*self.config.provider, *own} if self.request.members else None
        return await (await self.trusted_catalog()).selectable(providers)

    async def _choose_judges(self) -> list[Seat]:
        settings = self.config.modes.arena
        if not settings.patch_judge:
            return []
        if (names := self.earlier_judges) is not None or (names := list(settings.judges)):
            return self._as_judges(await self.named(names))
        available = await self.possible_judges()
        if self.caps.any or self.headroom.usd is not None:
            available = [member for member in available if member.price and cost_is_bounded(member)]
        judge = outside_judge(available, [seat.member for seat in self._seats])
        return self._as_judges([judge] if judge else [])

    def _as_judges(self, members: list[Member]) -> list[Seat]:
        return seated(members, lambda member: plan_timeout(member, self.config.modes))

    def local_executor(self) -> LocalExecutor:
        members = {seat.member.id: seat.member for seat in self._seats}

        async def resolve(member_id: str) -> Member:
            return members[member_id]

        make_private_folder(self.services.state.folder)
        return LocalExecutor(self.run, self._workspaces, resolve)

    def own_fields(self) -> dict[str, object]:
        return {
            **super().own_fields(),
            "base_commit": self._checkout.commit if self._checkout else None,
            "isolation": self._isolation_report(self._mechanism) if self._mechanism else None,
            "terms": self._contest.policy if self._mechanism else None,
        }

    async def _inspect_checkout(self) -> UserCheckout:
        try:
            # A resumed run stays on its commit, whatever has become of the checkout.
            config_files = (*self.loaded.files, self.loaded.editable)
            checkout = await inspect_checkout(
                self.services.project, config_files, require_clean=not self.base_commit
            )
        except CheckoutRefused as refusal:
            raise Refused(refusal.status, str(refusal)) from None
        except GitError as error:
            raise Refused("failed", str(error)) from None
        self.base_commit = self.base_commit or checkout.commit
        return checkout.model_copy(update={"commit": self.base_commit})

    async def _choose_mechanism(self) -> Mechanism:
        try:
            return await choose_mechanism(self.isolation.mode)
        except SandboxUnavailable as error:
            raise Refused("sandbox_unavailable", str(error)) from None

    def _checks(self, checkout: UserCheckout) -> list[CheckSpec]:
        given = self.request.verify or self.config.modes.arena.verify
        with Trees(checkout) as trees:
            files = trees.files(checkout.commit)
            checks = detect_checks(files, checkout.prefix) if given is None else given_checks(given)
            build = detect_build(files, checkout.ignored) if checks else []
            if self.request.acceptance or self.request.acceptance_files:
                self._acceptance = read_acceptance(self.request, self.services.project, checkout, files)
                checks += self._acceptance.check(checks)
        return [*build, *checks]

    def _define_contest(self, checkout: UserCheckout, checks: list[CheckSpec]) -> Contest:
        request, settings = self.request, self.config.modes.arena

        return Contest(
            task=request.task,
            context=request.context,
            folder=checkout.prefix,
            base=checkout.commit,
            policy=VerificationPolicy(
                checks=checks,
                setup=list(settings.setup),
                timeout_ms=settings.verify_timeout_ms,
                isolation=self.isolation,
                **chosen_options(settings, request),
            ),
            strategy=self.strategy,
            keep_worktrees=settings.keep_worktrees,
            records=self.services.state.memory.biases("implement"),
        )

    def _disclose(self, mechanism: Mechanism) -> None:
        for reason in mechanism.passed_over:
            self.run.note(f"{reason} {mechanism.name.capitalize()} is used instead.")
        checks = self._contest.policy.checks
        if not checks:
            self.run.note("No check was detected or given, so no patch can win. Name one with --verify.")
        elif not any(check.essential for check in checks):
            self.run.note(
                "No tests were detected, so a pass says nothing of behaviour. Name them with --verify."
            )
        if self.config.modes.budget.max_estimated_usd is not None and not self.caps.any:
            self.run.note(
                f"The estimate counts {IMPLEMENT_CALLS} calls a contestant, and an agent may make more. "
                "Only modes.budget.maxSpendUsd bounds what it spends."
            )
        if self.isolation.mode == "read-only":
            self.run.note("The sandbox is read-only, so no contestant can change a file.")

    @property
    def _has_network(self) -> bool:
        return self.isolation.network or self.isolation.mode == "full-access"

    def _isolation_report(self, mechanism: Mechanism) -> IsolationReport:
        gaps = list(mechanism.unprotected)
        if not self._has_network and any(seat.member.command for seat in self._seats):
            gaps.append("An agent program has the network, which it needs for its API.")
        if not self._has_network and self._contest.policy.setup:
            gaps.append("The setup commands have the network, also when they run on a contestant's patch.")
        return IsolationReport(
            mode=self.isolation.mode, mechanism=mechanism.name, network=self._has_network, unprotected=gaps
        )
