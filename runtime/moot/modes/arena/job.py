"""A plan arena's preflight, and the steps that implement arenas and campaigns share with it."""

from collections.abc import Callable

from moot.config.schema import ModesConfig
from moot.errors import Refused, UsageError
from moot.requests.arena import ArenaRequest
from moot.requests.campaign import CampaignRequest
from moot.runs import preflight
from moot.runs.job import Job
from moot.runs.members import Roster, plan_timeout, seated
from moot_actors.arena.plan.coordinator import PlanArena, proposal_prompt
from moot_actors.arena.results import ArenaResult, Strategy
from moot_actors.calls.budget import Workload, plan_workload
from moot_actors.calls.members import Member, Seat, Timeout
from moot_actors.kernel.results import RunPlan, Status

CAP_KEY = "modes.arena.maxContestants"


class PlanJob(Job[ArenaRequest]):
    async def prepare(self) -> RunPlan:
        if self.attached.own.tools or self.attached.own.checks:
            raise UsageError('A plan arena has no tools and runs no checks. Add mode="implement".')
        require_arenas_enabled(self)
        preflight.admit_context(self)
        size = proposal_prompt(self.request.task, self.request.context).size
        workload = plan_workload(size, self.config.modes.arena.judge)
        self._seats = await choose_seats(self, Roster(self), workload, plan_timeout)
        preflight.require_prompt_fits(self, size, [seat.member for seat in self._seats])
        await preflight.disclose_unconfined_programs(self, self._seats)
        return preflight.make_plan(self, self._seats, workload)

    def coordinator(self) -> PlanArena:
        request, judge = self.request, self.config.modes.arena.judge
        return PlanArena(self.run, request.task, request.context, self._seats, strategy_of(self), judge)

    def own_fields(self) -> dict[str, object]:
        return preflight.context_fields(self)

    def empty_result(self, status: Status, message: str) -> ArenaResult:
        return empty_arena_result(self, status, message)


def require_arenas_enabled(job: Job[ArenaRequest] | Job[CampaignRequest]) -> None:
    if not (job.config.modes.arena.enabled or job.request.enable_if_disabled):
        raise Refused(
            "disabled", "Arenas are off. Set modes.arena.enabled to true, or pass --enable-if-disabled."
        )


def strategy_of(job: Job[ArenaRequest]) -> Strategy:
    return job.request.strategy or job.config.modes.arena.strategy


async def choose_seats(
    job: Job[ArenaRequest],
    roster: Roster,
    workload: Workload,
    timeout: Callable[[Member, ModesConfig], Timeout],
    *,
    adaptive: bool = False,
) -> list[Seat]:
    """Return the contestants, within the cap on them and the budget. Only an adaptive arena may have one."""
    cap, attempts = job.config.modes.arena.max_contestants, job.request.attempts
    members = roster.within_cap(await roster.candidates(job.request.mode), cap, CAP_KEY)
    if adaptive and not job.request.members:
        members = job.services.state.patch_ledger.history().cheapest_first(members)
    if attempts > 1 and len(members) * attempts > cap:
        job.run.note(f"{len(members) * attempts} attempts were cut to the cap of {cap} ({CAP_KEY}).")
    members = preflight.within_budget(job, (members * attempts)[:cap], workload, fewest=1 if adaptive else 2)
    if not adaptive:
        hint = "One model can also compete with itself: --attempts 2. "
        if job.request.mode == "implement":
            hint += "With --adaptive, one is enough. "
        await roster.require_two(members, cap, CAP_KEY, hint)
    elif not members:
        raise Refused("insufficient_members", "No member is available. `moot doctor` shows what was found.")
    return seated(members, lambda member: timeout(member, job.config.modes))


def empty_arena_result(job: Job[ArenaRequest], status: Status, message: str) -> ArenaResult:
    return ArenaResult(
        run_id=job.run.id,
        status=status,
        message=message,
        task=job.request.task,
        mode=job.request.mode,
        strategy=strategy_of(job),
    )
