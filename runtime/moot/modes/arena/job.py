"""What the preflights of both arenas have in common."""

from collections.abc import Callable
from typing import TypeVar

from moot.config.editing import enable_arena
from moot.config.schema import ModesConfig
from moot.requests import ArenaRequest, CampaignRequest
from moot.runs.earlier import with_findings
from moot.runs.ensemble import EnsembleJob, seated
from moot.runs.preflight.refusal import Refused
from moot_actors.arena.results import ArenaResult, Strategy
from moot_actors.calls.budget import Workload
from moot_actors.calls.members import Member, Seat, Timeout
from moot_actors.kernel.results import RunPlan, Status

CAP_KEY = "modes.arena.maxContestants"


R = TypeVar("R", bound=ArenaRequest | CampaignRequest)


class SwitchedJob(EnsembleJob[R]):
    """A job that needs arenas to be switched on, and may be asked to do that."""

    def require_enabled(self) -> None:
        if not (self.config.modes.arena.enabled or self.request.enable_if_disabled):
            raise Refused(
                "disabled",
                "Arenas are off. Set modes.arena.enabled to true, or pass --enable-if-disabled.",
            )

    def config_changes(self) -> list[str]:
        is_settled = self.config.modes.arena.enabled or self.services.fixed_config
        return [] if is_settled else [f"Turns arenas on in: {self.loaded.editable}"]

    async def approve(self, plan: RunPlan) -> None:
        await super().approve(plan)
        if self.config_changes():
            self.run.note(f"Arenas were switched on in {enable_arena(self.loaded)}.")


class ArenaJob(SwitchedJob[ArenaRequest]):
    @property
    def strategy(self) -> Strategy:
        return self.request.strategy or self.config.modes.arena.strategy

    async def gather(self) -> None:
        if self.request.from_run:
            self.request = await with_findings(self.request, self.services)
        await super().gather()

    async def choose_seats(
        self, workload: Workload, timeout: Callable[[Member, ModesConfig], Timeout]
    ) -> list[Seat]:
        """The gates of budget and members."""
        cap, attempts = self.config.modes.arena.max_contestants, self.request.attempts
        members = self.within_cap(await self.candidates(self.request.mode), cap, CAP_KEY)
        if attempts > 1 and len(members) * attempts > cap:
            self.run.note(f"{len(members) * attempts} attempts were cut to the cap of {cap} ({CAP_KEY}).")
        members = self.within_budget((members * attempts)[:cap], workload)
        await self.require_two(
            members, cap, CAP_KEY, "One model can also compete with itself: --attempts 2. "
        )
        return seated(members, lambda member: timeout(member, self.config.modes))

    def empty_result(self, status: Status, message: str) -> ArenaResult:
        return ArenaResult(
            run_id=self.run.id,
            status=status,
            message=message,
            task=self.request.task,
            mode=self.request.mode,
            strategy=self.strategy,
        )
