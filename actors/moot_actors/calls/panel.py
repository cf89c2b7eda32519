"""Fan-out: send a prompt to several members at once, and collect each outcome independently."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Generic

import trio

from moot_actors.calls.call import Outcome, journal_key, outcome_type, structured_call, unanswered
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Seat
from moot_actors.calls.prompts import Prompt, T
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.journal import Step
from moot_actors.kernel.supervision import Crashed, Interrupted, Report, Supervisor


@dataclass(frozen=True)
class Question(Generic[T]):
    """The message that a member's actor gets."""

    seat: Seat
    step: Step
    prompt: Prompt[T]
    deadline: Deadline


Explore = Callable[[Question[Any]], Awaitable[Outcome[Any] | None]]
"""It answers a question in its own way, or gives None for one that a plain call is to answer."""


@dataclass
class Round(Generic[T]):
    """The questions and outcomes of one round. It can be read at any time, even after a cancel."""

    phase: str
    number: int
    prompt_for: Callable[[Seat], Prompt[T]]
    asked: dict[str, Question[T]] = field(default_factory=dict)
    heard: dict[str, Outcome[T]] = field(default_factory=dict)

    @property
    def outcomes(self) -> list[Outcome[T]]:
        """In the order of asking, whatever the order of arrival."""
        return [
            self.heard.get(seat_id) or unanswered(q.seat, q.prompt, q.deadline, "cancelled", "cancelled")
            for seat_id, q in self.asked.items()
        ]

    @property
    def answers(self) -> dict[str, T]:
        heard = (self.heard[seat_id] for seat_id in self.asked if seat_id in self.heard)
        return {outcome.id: outcome.value for outcome in heard if outcome.value is not None}

    @property
    def spend_exhausted(self) -> bool:
        return any(outcome.error_kind == "spend_exhausted" for outcome in self.heard.values())


@dataclass(frozen=True, kw_only=True)
class StragglerPolicy:
    """What to do about members that are slow or fail. By default: wait, and carry on without them."""

    quorum: Callable[[int], int] = lambda attempted: attempted
    straggler_grace_ms: int | None = None
    next_spare: Callable[[], Seat | None] = lambda: None


class Panel:
    """A run's members: one supervised actor each, which lives for the run and is asked once a round."""

    def __init__(
        self, run: RunContext, actors: Supervisor[Question[Any], Outcome[Any]], explore: Explore | None
    ) -> None:
        self._explore = explore
        self._run = run
        self._actors = actors
        self._round: Round[Any] | None = None

    async def ask(
        self, round: Round[T], seats: Iterable[Seat], stragglers: StragglerPolicy | None = None
    ) -> None:
        """Add these seats to the round, and return when each has an outcome."""
        stragglers = stragglers or StragglerPolicy()
        self._round = round
        for seat in seats:
            self._put(round, seat)
        with trio.CancelScope() as grace:
            while not self._actors.idle:
                outcome = self._hear(round, await self._actors.receive())
                quorum_is_in = len(round.answers) >= stragglers.quorum(len(round.asked))
                if grace.deadline != math.inf:
                    continue
                if quorum_is_in and stragglers.straggler_grace_ms is not None:
                    grace.relative_deadline = stragglers.straggler_grace_ms / 1000
                elif (
                    outcome.status != "ok"
                    and not round.spend_exhausted
                    and (spare := stragglers.next_spare())
                ):
                    self._run.note(f"{spare.id} replaced {outcome.id}; both count as attempted.")
                    self._put(round, spare)
        await self._dismiss_stragglers(round)

    async def ask_one(self, seat: Seat, phase: str, prompt: Prompt[T], number: int = 0) -> Outcome[T]:
        round = Round(phase, number, lambda _: prompt)
        await self.ask(round, [seat])
        return round.heard[seat.id]

    def drain_reports(self) -> None:
        """An answer that arrived together with a cancel has been paid for, so it counts."""
        if self._round:
            for report in self._actors.unread():
                self._hear(self._round, report)

    def _put(self, round: Round[T], seat: Seat) -> None:
        step = Step(seat.id, round.phase, round.number)
        round.asked[seat.id] = Question(seat, step, round.prompt_for(seat), Deadline(seat.timeout.ms))
        if seat.id not in self._actors:
            self._actors.spawn(seat.id, self._answer)
        self._actors.ask(seat.id, round.asked[seat.id])

    async def _answer(self, question: Question[T]) -> Outcome[T]:
        if self._explore and (outcome := await self._explore(question)):
            return outcome
        return await structured_call(
            self._run, question.seat, question.step, question.prompt, question.deadline
        )

    def _hear(self, round: Round[T], report: Report[Outcome[T]]) -> Outcome[T]:
        q = round.asked[report.actor]
        match report.outcome:
            case Crashed() as crash:
                outcome = unanswered(q.seat, q.prompt, q.deadline, "error", crash.error, "failed")
            case Interrupted():
                late = (
                    "still working when the grace period after quorum ended (modes.council.stragglerGraceMs)"
                )
                outcome = unanswered(q.seat, q.prompt, q.deadline, "cancelled", late)
            case _:
                outcome = report.outcome
        round.heard[report.actor] = outcome
        return outcome

    async def _dismiss_stragglers(self, round: Round[T]) -> None:
        for seat_id in self._actors.busy:
            self._actors.interrupt(seat_id)
        while not self._actors.idle:
            outcome = self._hear(round, await self._actors.receive())
            await self._keep(round.asked[outcome.id], outcome)

    async def _keep(self, question: Question[T], outcome: Outcome[T]) -> None:
        """Journal a cancelled straggler's outcome, so that a resumed run does not ask it again."""

        async def dismissed() -> Outcome[T]:
            return outcome

        await self._run.once(
            journal_key(question.step, question.prompt), outcome_type(question.prompt), dismissed
        )


@asynccontextmanager
async def open_panel(run: RunContext, explore: Explore | None = None) -> AsyncIterator[Panel]:
    actors = Supervisor[Question[Any], Outcome[Any]]()
    panel = Panel(run, actors, explore)
    try:
        async with actors:
            yield panel
    finally:
        panel.drain_reports()
