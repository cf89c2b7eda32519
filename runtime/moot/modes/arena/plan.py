"""A plan arena's preflight."""

from moot.modes.arena.job import ArenaJob
from moot.runs.preflight.timeouts import plan_timeout
from moot_actors.arena.plan.coordinator import PlanArena, proposal_prompt
from moot_actors.calls.budget import plan_workload
from moot_actors.kernel.results import RunPlan


class PlanJob(ArenaJob):
    async def prepare(self) -> RunPlan:
        request = self.request
        self.require_enabled()
        self.admit_context()
        size = proposal_prompt(request.task, request.context).size
        workload = plan_workload(size, self.config.modes.arena.judge)
        self._seats = await self.choose_seats(workload, plan_timeout)
        self.require_room(size, [seat.member for seat in self._seats])
        await self.disclose_unconfined_programs(self._seats)
        return self.plan(self._seats, workload)

    def coordinator(self) -> PlanArena:
        request, judge = self.request, self.config.modes.arena.judge
        return PlanArena(self.run, request.task, request.context, self._seats, self.strategy, judge)
