"""An implement arena's preflight."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

import trio

from moot.errors import Refused, UsageError
from moot.modes.arena.acceptance import AcceptanceTests, read_acceptance
from moot.modes.arena.job import choose_seats, empty_arena_result, require_arenas_enabled, strategy_of
from moot.modes.arena.setting_up import (
    check_memory,
    checks_of,
    describe_isolation,
    isolation_report,
    policy_of,
    require_mechanism,
    setup_notes,
    workspaces_for,
)
from moot.modes.arena.starting import find_start
from moot.modes.extending.checks import checks_on_commits
from moot.modes.extending.toolbox import Toolbox
from moot.providers.charges import cost_is_bounded
from moot.requests.arena import ArenaRequest
from moot.runs import preflight
from moot.runs.job import Coordinator, Job
from moot.runs.members import Roster, implement_timeout, plan_timeout, seated
from moot.state.files import make_private_folder
from moot_actors.arena.implement.contest import Contest
from moot_actors.arena.implement.coordinator import ImplementArena, Seating
from moot_actors.arena.implement.jobs import Executor
from moot_actors.arena.implement.local_executor import LocalExecutor
from moot_actors.arena.implement.verification.verifier import Recheck, Verifier
from moot_actors.arena.policy import EarlierTask, chosen_options
from moot_actors.arena.results import ArenaResult
from moot_actors.calls.budget import EXAMINATION_CALLS, IMPLEMENT_CALLS, Pricing, implement_workload, usd
from moot_actors.calls.members import Member, Seat
from moot_actors.kernel.results import IsolationReport, RunPlan, RunResult, Status
from moot_sandbox.check_records import CheckSpec
from moot_sandbox.confinement.policy import Mechanism
from moot_sandbox.git.trees import Trees
from moot_sandbox.git.user_checkout import UserCheckout

# What a campaign keeps back under a spend cap: one call's worst case, and as much again for the calls before.
_EXAMINATION_PROMPT_BYTES = (40_000, 40_000)


@dataclass
class RecheckRun:
    """Stands in for an arena's coordinator, and only verifies one commit. The status is `ok` if it passes."""

    recheck: Recheck
    verifier: Verifier
    checkout: UserCheckout
    task: str
    earlier_tasks: Sequence[EarlierTask]
    _outcome: tuple[Status, str] = ("cancelled", "The checks had not finished.")

    async def run(self) -> None:
        verdict = await self.verifier.recheck(self.recheck, self.checkout, self.earlier_tasks)
        if isinstance(verdict, str):
            self._outcome = "checks_unavailable", verdict
        else:
            self._outcome = "ok" if verdict.verification == "pass" else "failed", "; ".join(verdict.reasons)

    def result(self) -> ArenaResult:
        status, message = self._outcome
        return ArenaResult(
            run_id=self.verifier.run.id, status=status, message=message, task=self.task, mode="implement"
        )


class ImplementJob(Job[ArenaRequest]):
    _checkout: UserCheckout | None = None
    _mechanism: Mechanism | None = None
    _acceptance: AcceptanceTests | None = None
    _kept_for_examiner = Decimal(0)

    @cached_property
    def roster(self) -> Roster:
        return Roster(self)

    async def prepare(self) -> RunPlan:
        require_arenas_enabled(self)
        preflight.admit_context(self)
        request = self.request
        self._checkout = checkout = await find_start(self, request.base, request.include_uncommitted)
        workload = implement_workload()
        adaptive = bool(chosen_options(self.config.modes.arena, request)["adaptive"])
        self._seats = await choose_seats(self, self.roster, workload, implement_timeout, adaptive=adaptive)
        self._judges = await self._choose_judges()
        self._contest = self._define_contest(checkout, await trio.to_thread.run_sync(self._checks, checkout))
        preflight.require_prompt_fits(
            self, len(self._contest.prompt.encode()), [seat.member for seat in self._seats]
        )
        self._mechanism = mechanism = await self._choose_mechanism()
        policy = self._contest.policy
        self._workspaces = workspaces_for(self.services, self.run.id, checkout, policy, mechanism)
        self._disclose(mechanism)
        self.run.check_functions = checks_on_commits(self.attached.own.checks, checkout)
        self._toolbox = self._choose_tools()
        self._toolbox.disclose_programs(seat.member for seat in self._seats)
        plan = self._toolbox.added_to(preflight.make_plan(self, self._seats, workload, judges=self._judges))
        if self.attached.must_examine and policy.patch_judge:
            plan = self._set_aside_for_examiner(plan)
        isolation = describe_isolation(self._isolation_report(mechanism))
        history = self.services.state.patch_ledger.history()
        return plan.model_copy(
            update={
                "commands": [*plan.commands, *policy.approvals],
                "isolation": isolation,
                "likely_usd": history.likely_usd([seat.member for seat in self._seats], adaptive=adaptive),
            }
        )

    def connections(self) -> AbstractAsyncContextManager[None]:
        return self._toolbox.open()

    def _choose_tools(self) -> Toolbox:
        return Toolbox(self, with_servers=not self.attached.recheck)

    async def write_inputs(self) -> None:
        if self._acceptance:
            hidden = await self._acceptance.store(self._workspaces.checkout)
            policy = self._contest.policy.model_copy(update={"acceptance": hidden})
            self._contest = replace(self._contest, policy=policy)

    def coordinator(self) -> Coordinator:
        return self.arena(self.local_executor())

    def arena(self, executor: Executor) -> ImplementArena | RecheckRun:
        if recheck := self.attached.recheck:
            verifier = Verifier(self.run, executor, self._contest.base, self._contest.policy)
            checkout, contest = self._workspaces.checkout, self._contest
            return RecheckRun(recheck, verifier, checkout, contest.task, contest.earlier_tasks)
        members = list({seat.member.id: seat.member for seat in self._seats}.values())
        # An examiner runs code, which is more like a contestant's work than a judge's.
        examiners = seated(self._examiners, lambda member: implement_timeout(member, self.config.modes))
        seating = Seating(self._seats, self._judges, self._as_judges(members), examiners)
        reserve = self.meter.account.keeping_for_examiner(self._kept_for_examiner)
        return ImplementArena(self.run, self._contest, seating, executor, self.headroom, reserve)

    @property
    def _examiners(self) -> list[Member]:
        """Return the members that may be asked to examine a patch."""
        return list({seat.member.id: seat.member for seat in self._judges or self._seats}.values())

    def _set_aside_for_examiner(self, plan: RunPlan) -> RunPlan:
        """Nothing lands unexamined, so a campaign that could not pay an examiner must not start."""
        examiners = self._examiners
        calls = IMPLEMENT_CALLS if any(member.command for member in examiners) else EXAMINATION_CALLS
        costs = [self.pricing.of_calls(member, [None] * calls) for member in examiners]
        cost = None if None in costs else max(cost for cost in costs if cost is not None)
        if self.headroom.usd is not None and (cost is None or cost > self.headroom.usd):
            needed = "has no known price" if cost is None else f"needs {usd(cost)} for each task"
            raise Refused(
                "budget_rejected",
                f"No patch could land, because the examiner {needed}, and modes.budget.maxEstimatedUsd "
                f"leaves {usd(self.headroom.usd)} after the contestants. Raise it, or use cheaper members.",
            )
        by_price = Pricing(prompts=self.run.prompts.limits)
        kept = max(by_price.of_calls(member, _EXAMINATION_PROMPT_BYTES) or Decimal(0) for member in examiners)
        for key, cap in (("maxSpendUsd", self.caps.run_usd), ("maxDailyUsd", self.caps.daily_usd)):
            if cap is not None and kept and cap <= kept:
                raise Refused(
                    "budget_rejected",
                    f"No patch could land, because the examiner alone may need {usd(kept)}, and "
                    f"modes.budget.{key} is {usd(cap)}. Raise it, or choose cheaper members.",
                )
        self._kept_for_examiner = kept
        estimate = None
        if cost is not None and plan.estimated_usd is not None:
            estimate = float(Decimal(str(plan.estimated_usd)) + cost)
        return plan.model_copy(update={"max_calls": (plan.max_calls or 0) + calls, "estimated_usd": estimate})

    async def possible_judges(self) -> list[Member]:
        """Return those from whom a judge is chosen where the config names none."""
        # A key that was only discovered is not used where the user said who is to see the code.
        own = {seat.member.provider for seat in self._seats}
        providers = {*self.config.provider, *own} if self.request.members else None
        return await (await self.trusted_catalog()).selectable(providers)

    async def _choose_judges(self) -> list[Seat]:
        settings = self.config.modes.arena
        if not settings.patch_judge:
            if self.request.judges:
                raise UsageError("Judges were named, but modes.arena.patchJudge is false.")
            return []
        if (names := self.earlier_judges) is not None or (
            names := list(self.request.judges or settings.judges)
        ):
            return self._as_judges(await self.roster.named(names))
        available = await self.possible_judges()
        if self.caps.any or self.headroom.usd is not None:
            available = [member for member in available if member.price and cost_is_bounded(member)]
        judge = outside_judge(available, [seat.member for seat in self._seats])
        return self._as_judges([judge] if judge else [])

    def _as_judges(self, members: list[Member]) -> list[Seat]:
        return seated(members, lambda member: plan_timeout(member, self.config.modes))

    def local_executor(self) -> LocalExecutor:
        members = {seat.member.id: seat.member for seat in (*self._seats, *self._judges)}

        async def resolve(member_id: str) -> Member:
            return members[member_id]

        make_private_folder(self.services.state.folder)
        return LocalExecutor(
            self.run,
            self._workspaces,
            resolve,
            check_memory(self.services, self._workspaces.checkout),
            self._toolbox.tools,
        )

    def learn(self, result: RunResult) -> None:
        super().learn(result)
        if self.config.modes.ensemble_ledger and isinstance(result, ArenaResult):
            account = self.meter.account
            self.services.state.patch_ledger.add(result, account.usd_as_contestant, account.judging_usd())

    def empty_result(self, status: Status, message: str) -> ArenaResult:
        return empty_arena_result(self, status, message)

    def own_fields(self) -> dict[str, object]:
        return {
            **preflight.context_fields(self),
            "base_commit": self._checkout.commit if self._checkout else None,
            "include_uncommitted": self.request.include_uncommitted,
            "isolation": self._isolation_report(self._mechanism) if self._mechanism else None,
            "terms": self._contest.policy if self._mechanism else None,
        }

    async def _choose_mechanism(self) -> Mechanism:
        return await require_mechanism(self.isolation)

    def _checks(self, checkout: UserCheckout) -> list[CheckSpec]:
        request = self.request
        checks = checks_of(checkout, self.config.modes.arena, request.verify)
        if request.acceptance or request.acceptance_files:
            with Trees(checkout) as trees:
                base = trees.files(checkout.commit)
                self._acceptance = read_acceptance(request, self.services.project, checkout, base)
            checks += self._acceptance.check(checks)
        return checks

    def _define_contest(self, checkout: UserCheckout, checks: list[CheckSpec]) -> Contest:
        request, settings = self.request, self.config.modes.arena
        policy = policy_of(settings, request, checks, self.isolation)
        return Contest(
            task=request.task,
            context=request.context,
            folder=checkout.prefix,
            base=checkout.commit,
            policy=policy.model_copy(update={"functions": list(self.attached.own.checks)}),
            strategy=strategy_of(self),
            keep_worktrees=settings.keep_worktrees,
            records=self.services.state.memory.biases("implement"),
            earlier_tasks=self.attached.earlier_tasks,
            start=self.attached.start,
            checks_base_first=self.attached.checks_base_first,
        )

    def _disclose(self, mechanism: Mechanism) -> None:
        for note in setup_notes(self._contest.policy, mechanism, self.services):
            self.run.note(note)
        if self.config.modes.budget.max_estimated_usd is not None and not self.caps.any:
            self.run.note(
                f"The estimate counts {IMPLEMENT_CALLS} calls a contestant, and an agent may make more. "
                "Only modes.budget.maxSpendUsd bounds what it spends."
            )
        if self.isolation.mode == "read-only":
            self.run.note("The sandbox is read-only, so no contestant can change a file.")

    def _isolation_report(self, mechanism: Mechanism) -> IsolationReport:
        programs = any(seat.member.command for seat in (*self._seats, *self._judges))
        return isolation_report(self._contest.policy, mechanism, programs=programs)


def outside_judge(available: Iterable[Member], contestants: Sequence[Member]) -> Member | None:
    """Return the best member that does not compete.

    Work that was all given to local models stays local, and work in the cloud is not judged by a local model,
    which is likely to be the weaker. An agent program cannot be given the judge's tools.
    """
    seated, hosts = {member.id for member in contestants}, {member.host for member in contestants}
    families, all_local = {member.family for member in contestants}, all(each.local for each in contestants)
    eligible = [
        member
        for member in available
        if member.id not in seated and member.local == all_local and not member.command
    ]
    return min(eligible, key=lambda each: (each.host not in hosts, each.family in families), default=None)
