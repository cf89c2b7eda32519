"""The plan arena: contestants propose, a judge marks, and nothing is written."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from moot_actors.arena.plan.judge import JudgeTask
from moot_actors.arena.ranking import Candidate, Placing, rank
from moot_actors.arena.results import ArenaResult, Contestant, Judge, Proposal, Rubric, Strategy
from moot_actors.calls.blinding import Blinder
from moot_actors.calls.call import Outcome
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Seat
from moot_actors.calls.panel import Panel, Round, open_panel
from moot_actors.calls.prompts import Prompt, with_context
from moot_actors.calls.replies import Lines, clipped
from moot_actors.kernel.results import Status
from moot_records import Record

MAX_RISK = 20

_INSTRUCTIONS = (
    "You are one of several engineers who each propose, independently, how to do one task. You have only the "
    "task and the context, and you change nothing. Give your approach, concrete steps that include how the "
    "result will be checked, and the real risks. Do not say who you are."
)


class Plan(Record):
    approach: Annotated[str, Field(min_length=1), clipped(4_000)]
    steps: Lines = Field(default_factory=list)
    risks: Lines = Field(default_factory=list)
    risk_score: Annotated[
        float, Field(allow_inf_nan=False), AfterValidator(lambda score: min(max(score, 0), MAX_RISK))
    ]
    """From 0 (safe) to 20 (likely to go wrong)."""


def proposal_prompt(task: str, context: str) -> Prompt[Plan]:
    return Prompt(
        name="proposal", reply=Plan, instructions=_INSTRUCTIONS, text=with_context("Task", task, context)
    )


def plan_fingerprint(proposal: Proposal) -> frozenset[str]:
    """Runs of three characters, which suit scripts with and without spaces."""
    text = " ".join(re.findall(r"\w+", " ".join([proposal.approach, *proposal.steps]).casefold()))
    return frozenset(text[start : start + 3] for start in range(max(1, len(text) - 2)))


class PlanArena:
    def __init__(
        self, run: RunContext, task: str, context: str, seats: Sequence[Seat], strategy: Strategy, judge: bool
    ) -> None:
        self._run = run
        self._task = task
        self._context = context
        self._seats = {seat.id: seat for seat in seats}
        self._strategy = strategy
        prompt = proposal_prompt(task, context)
        self._round = Round("proposal", 0, lambda _: prompt)
        self._judge = Judge(status="skipped" if judge else "disabled")
        self._rubrics: dict[str, Rubric] = {}
        self._judge_unaffordable = False

    async def run(self) -> None:
        async with open_panel(self._run) as panel:
            await panel.ask(self._round, self._seats.values())
            if len(self._round.answers) < 2:
                return
            if self._judge.status != "disabled":
                self._judge = await self._consult_judge(panel)
        if self._judge.status != "ok":
            cause = f"gave no scores ({self._judge.error})" if self._judge.error else "is off"
            self._run.note(f"The judge {cause}, so plans are ranked by their self-assessed risk.")

    def result(self) -> ArenaResult:
        """From what has been heard, so also after a cancel."""
        outcomes = {outcome.id: outcome for outcome in self._round.outcomes}
        placings = rank(map(self._candidate, outcomes), self._strategy)
        status, message = self._verdict()
        return ArenaResult(
            run_id=self._run.id,
            status=status,
            message=message,
            task=self._task,
            mode="plan",
            strategy=self._strategy,
            winner=placings[0].id if status == "ok" else None,
            contestants=[self._contestant(outcomes[placing.id], placing) for placing in placings],
            judge=self._judge,
        )

    @property
    def _proposals(self) -> dict[str, Proposal]:
        return {author: Proposal(**dict(plan)) for author, plan in self._round.answers.items()}

    async def _consult_judge(self, panel: Panel) -> Judge:
        if self._round.spend_exhausted:
            return Judge(status="skipped", error="the spend cap was reached")
        blinder = Blinder(seat.member for seat in self._seats.values())
        task = JudgeTask(self._task, self._context, self._proposals, blinder, self._run.random("judge"))
        seat = self._seats[next(iter(self._round.answers))]
        if problem := self._run.prompts.problem(task.prompt.size, [seat.member]):
            return Judge(status="skipped", error=problem)
        outcome = await panel.ask_one(seat, "judge", task.prompt)
        self._judge_unaffordable = outcome.error_kind == "spend_exhausted"
        if outcome.value is None:
            return Judge(status="failed", member=seat.id, error=outcome.error)
        self._rubrics = task.rubrics(outcome.value)
        return Judge(status="ok", member=seat.id)

    def _score(self, author: str) -> tuple[float, str]:
        """From 0 to 40, and why."""
        if rubric := self._rubrics.get(author):
            total = round(sum(dict(rubric).values()), 6)
            return total, f"the judge gave it {total:g} of 40"
        risk = self._round.answers[author].risk_score
        return 2 * (MAX_RISK - risk), f"its self-assessed risk is {risk:g} of {MAX_RISK}"

    def _candidate(self, author: str) -> Candidate:
        if not (proposal := self._proposals.get(author)):
            return Candidate(id=author, verification="fail", finished=False)
        return Candidate(
            id=author,
            verification="unknown",
            score=self._score(author)[0],
            fingerprint=plan_fingerprint(proposal),
        )

    def _contestant(self, outcome: Outcome[Plan], placing: Placing) -> Contestant:
        proposal, rubric = self._proposals.get(outcome.id), self._rubrics.get(outcome.id)
        score, reason = self._score(outcome.id) if proposal else (0, f"made no proposal: {outcome.error}")
        return Contestant(
            **outcome.model_dump(exclude={"value"}),
            rank=placing.rank,
            reasons=[reason, *placing.reasons],
            verification="unknown" if proposal else "fail",
            score=score,
            proposal=proposal,
            judge_score=score if rubric else None,
            rubric=rubric,
        )

    def _verdict(self) -> tuple[Status, str]:
        proposed = f"{len(self._round.answers)} of {len(self._round.asked)} contestants proposed a plan"
        if self._round.spend_exhausted or self._judge_unaffordable:
            return "spend_exhausted", f"The spend cap was reached. {proposed}."
        if len(self._round.answers) < 2:
            return "incomplete", f"{proposed}, and a ranking needs at least two."
        return "ok", f"{proposed}. A plan ranking verifies nothing."
