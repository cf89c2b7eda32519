"""The council's coordinator: it decides from the answers whether to add a member, debate or stop."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from moot_actors.calls.blinding import Blinder
from moot_actors.calls.budget import Headroom
from moot_actors.calls.call import Outcome
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Seat
from moot_actors.calls.panel import Panel, Question, Round, StragglerPolicy, open_panel
from moot_actors.calls.prompts import Prompt
from moot_actors.council.clerk import ClerkTask, needs_clerk
from moot_actors.council.results import Chairman, Clerk, CouncilResult, Debate, Finding, Severity, StopReason
from moot_actors.council.review import Brief
from moot_actors.council.state import CouncilState
from moot_actors.council.synthesis import chairman_prompt, debate_prompt
from moot_actors.council.tiers import Thresholds, dissent_is_material, has_converged, quorum


@dataclass(frozen=True, kw_only=True)
class CouncilRules:
    debate_rounds: int = 0
    chairman: bool = False
    adaptive: bool = False
    clerk: bool = True
    straggler_grace_ms: int | None = None
    thresholds: Thresholds = field(default_factory=Thresholds)
    headroom: Headroom = field(default_factory=Headroom)
    explore: Callable[[RunContext, Question[Any]], Awaitable[Outcome[Any] | None]] | None = None
    """This lets a member read and search before it answers."""


class Council:
    def __init__(
        self,
        run: RunContext,
        brief: Brief,
        seats: Sequence[Seat],
        rules: CouncilRules,
        spares: Sequence[Seat] = (),
    ) -> None:
        self._run = run
        self._rules = rules
        self._invited = list(seats)
        self._spares = list(spares)
        self._seats = {seat.id: seat for seat in (*seats, *spares)}
        self._blinder = Blinder(seat.member for seat in self._seats.values())
        self._opening = opening = brief.prompt()
        self._state = CouncilState(
            brief,
            self._blinder,
            [Round("review", 0, lambda _: opening)],
            clerk=Clerk(status="not_needed" if rules.clerk else "disabled"),
            debate=Debate(stop_reason="cancelled" if rules.debate_rounds else "not_requested"),
            chairman=Chairman(status="skipped" if rules.chairman else "disabled"),
        )
        self._clerk_calls = 0

    async def run(self) -> None:
        explore = self._rules.explore
        async with open_panel(self._run, explore and partial(explore, self._run)) as panel:
            await self._review(panel)
            if self._rules.debate_rounds:
                reason = await self._debate(panel)
                self._state.debate = Debate(rounds_run=len(self._state.rounds) - 1, stop_reason=reason)
            await self._group(panel)
            if self._rules.chairman:
                self._state.chairman = await self._chair(panel, self._state.findings())

    def result(self) -> CouncilResult:
        """Return the result from the answers so far, so also after a cancel."""
        families = {self._seats[member].member.family for member in self._state.reviews}
        return self._state.result(self._run.id, len(families))

    async def _review(self, panel: Panel) -> None:
        first = self._state.rounds[0]
        at_once = 2 if self._rules.adaptive else len(self._invited)
        stragglers = StragglerPolicy(
            quorum=quorum, straggler_grace_ms=self._rules.straggler_grace_ms, next_spare=self._next_spare
        )
        await panel.ask(first, self._invited[:at_once], stragglers)
        for seat in self._invited[at_once:]:
            if first.spend_exhausted or not await self._wants_another_member(panel):
                break
            await panel.ask(first, [seat], stragglers)
        if unasked := [seat.id for seat in self._invited if seat.id not in first.asked]:
            self._run.note(f"The council is adaptive, and did not start {', '.join(unasked)}.")

    async def _wants_another_member(self, panel: Panel) -> bool:
        if len(self._state.reviews) < quorum(self._state.attempted):
            return True
        return dissent_is_material(await self._grouped_findings(panel), self._rules.thresholds)

    def _next_spare(self) -> Seat | None:
        sizes = (self._opening.size, *(None,) * self._rules.debate_rounds) * 2
        while self._spares:
            spare = self._spares.pop(0)
            fits = self._opening.size <= self._run.prompts.limits.largest_prompt([spare.member])
            if fits and self._rules.headroom.take(spare.member, sizes):
                return spare
            too_small = "the remaining budget" if fits else "its context window"
            self._run.note(f"{spare.id} could not stand in: {too_small} is too small.")
        return None

    async def _debate(self, panel: Panel) -> StopReason:
        council_state = self._state
        before: set[tuple[str, str, Severity]] | None = None
        for number in range(1, self._rules.debate_rounds + 1):
            if council_state.spend_exhausted:
                return "spend_exhausted"
            if len(council_state.reviews) < 2 or not council_state.rounds[-1].answers:
                return "too_few_members"
            findings = await self._grouped_findings(panel)
            positions = {(f.id, source.member, source.severity) for f in findings for source in f.sources}
            if has_converged(findings, self._rules.thresholds):
                return "converged"
            if positions == before:
                return "unchanged"
            before = positions
            if not await self._debate_round(panel, number, findings):
                return "prompt_too_large"
        return "spend_exhausted" if council_state.spend_exhausted else "max_rounds"

    async def _debate_round(self, panel: Panel, number: int, findings: Sequence[Finding]) -> bool:
        council_state = self._state
        seats = [self._seats[member] for member in council_state.reviews]
        prompts = {
            seat.id: debate_prompt(council_state.brief, findings, seat.id, self._blinder) for seat in seats
        }
        for seat in seats:
            if problem := self._run.prompts.problem(prompts[seat.id].size, [seat.member]):
                self._run.note(f"Debate round {number} was skipped: {problem}.")
                return False
        round = Round("debate", number, lambda seat: prompts[seat.id])
        council_state.rounds.append(round)
        stragglers = StragglerPolicy(
            quorum=lambda _: quorum(council_state.attempted),
            straggler_grace_ms=self._rules.straggler_grace_ms,
        )
        await panel.ask(round, seats, stragglers)
        council_state.debate = council_state.debate.model_copy(update={"rounds_run": number})
        for outcome in round.outcomes:
            if outcome.status != "ok":
                self._run.note(
                    f"{outcome.id} failed in debate round {number} and keeps its last answer: {outcome.error}"
                )
        return True

    async def _grouped_findings(self, panel: Panel) -> list[Finding]:
        await self._group(panel)
        return self._state.findings()

    async def _group(self, panel: Panel) -> None:
        if self._state.enter_new_wordings() and self._rules.clerk:
            clerk = self._state.clerk = await self._consult_clerk(panel)
            if clerk.error:
                self._run.note(
                    f"The clerk gave no grouping, so findings are grouped by wording: {clerk.error}"
                )

    async def _consult_clerk(self, panel: Panel) -> Clerk:
        council_state = self._state
        if not needs_clerk(council_state.held):
            return Clerk(status="not_needed")
        number, self._clerk_calls = self._clerk_calls, self._clerk_calls + 1
        task = ClerkTask(
            council_state.issue_index.wordings, self._blinder, self._run.random(f"clerk {number}")
        )
        seat = self._last_working_seat()
        if obstacle := self._obstacle(seat, task.prompt):
            return Clerk(status="skipped", error=obstacle)
        if not self._rules.headroom.take(seat.member, [task.prompt.size]):
            return Clerk(status="skipped", error="the budget is used up (modes.budget.maxEstimatedUsd)")
        outcome = await panel.ask_one(seat, "clerk", task.prompt, number)
        if outcome.value is None:
            return Clerk(status="failed", member=seat.id, error=outcome.error)
        council_state.regroup(task.groups(outcome.value))
        return Clerk(status="ok", member=seat.id)

    async def _chair(self, panel: Panel, findings: Sequence[Finding]) -> Chairman:
        council_state = self._state
        if len(council_state.reviews) < 2:
            return Chairman(status="skipped", error="fewer than two members answered")
        prompt = chairman_prompt(
            council_state.brief.question,
            findings,
            len(council_state.reviews),
            council_state.attempted,
            self._blinder,
        )
        seat = self._last_working_seat()
        if obstacle := self._obstacle(seat, prompt):
            self._run.note(f"The chairman was skipped: {obstacle}")
            return Chairman(status="skipped", error=obstacle)
        outcome = await panel.ask_one(seat, "chairman", prompt)
        council_state.chairman_unaffordable = outcome.error_kind == "spend_exhausted"
        if outcome.value is None:
            self._run.note(f"The chairman, {seat.id}, failed; the findings stand: {outcome.error}")
            return Chairman(status="failed", member=seat.id, error=outcome.error)
        return Chairman(status="ok", member=seat.id, **dict(outcome.value))

    def _last_working_seat(self) -> Seat:
        """Return the first member that answered in the last round that had an answer."""
        return self._seats[next(member for round in reversed(self._state.rounds) for member in round.answers)]

    def _obstacle(self, seat: Seat, prompt: Prompt[Any]) -> str | None:
        if self._state.spend_exhausted:
            return "the spend cap was reached"
        return self._run.prompts.problem(prompt.size, [seat.member])
