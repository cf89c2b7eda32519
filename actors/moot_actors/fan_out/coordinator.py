"""A council's first round on its own, for any schema."""

from collections.abc import Sequence
from typing import Generic, Literal

from pydantic import Field

from moot_actors.calls.call import Outcome
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Seat
from moot_actors.calls.panel import Explore, Round, StragglerPolicy, open_panel
from moot_actors.calls.prompts import Prompt, T
from moot_actors.kernel.results import EnsembleResult, Status


class FanOutResult(EnsembleResult, Generic[T]):
    tool: Literal["fan_out"] = "fan_out"
    quorum: int = 0
    members: list[Outcome[T]] = Field(default_factory=list)
    """An outcome for each member, in the order given."""

    @property
    def values(self) -> list[T]:
        """The replies of the members that succeeded."""
        return [outcome.value for outcome in self.members if outcome.value is not None]


class FanOut(Generic[T]):
    def __init__(
        self,
        run: RunContext,
        prompt: Prompt[T],
        seats: Sequence[Seat],
        quorum: int,
        grace_ms: int | None,
        explore: Explore | None = None,
    ) -> None:
        self._explore = explore
        self._run = run
        self._reply = prompt.reply
        self._seats = seats
        self._quorum = quorum
        self._stragglers = StragglerPolicy(quorum=lambda _: quorum, straggler_grace_ms=grace_ms)
        self._round = Round("fan_out", 0, lambda _: prompt)

    async def run(self) -> None:
        async with open_panel(self._run, self._explore) as panel:
            await panel.ask(self._round, self._seats, self._stragglers)

    def result(self) -> FanOutResult[T]:
        successes = len(self._round.answers)
        status: Status = "ok" if successes >= self._quorum else "incomplete"
        return FanOutResult[self._reply](  # type: ignore[name-defined]
            run_id=self._run.id,
            status="spend_exhausted" if self._round.spend_exhausted else status,
            message=f"{successes} of {len(self._seats)} members answered, and quorum is {self._quorum}.",
            quorum=self._quorum,
            members=self._round.outcomes,
        )
