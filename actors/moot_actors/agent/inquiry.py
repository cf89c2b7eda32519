"""Run a role that has a structured answer as one journalled step, whose failure is an outcome."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Generic

import trio

from moot_actors.agent.assignment import TurnContext
from moot_actors.agent.role import SPARE_BYTES, Role, RoleLimits, run_role
from moot_actors.calls.budget import OVER_BUDGET, Headroom
from moot_actors.calls.call import (
    Outcome,
    answered,
    failed,
    journal_key,
    outcome_type,
    structured_call,
    unanswered,
)
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Member, Seat
from moot_actors.calls.prompts import Prompt, T
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import MemberOutcome

MAX_INQUIRY_STEPS = 16
MIN_STEPS_FOR_TOOLS = 3
# A model that has no tool calling answers with one of these errors.
_AS_IF_WITHOUT_TOOLS = ("bad_request", "too_large")


def inquiry_limits(
    headroom: Headroom, member: Member, *, sharers: int = 1, max_steps: int = MAX_INQUIRY_STEPS
) -> RoleLimits:
    """Return the limits of a role that `headroom` pays for, when `sharers` roles draw on it at once."""
    steps = headroom.calls(member, max_steps, sharers)
    return RoleLimits(max_steps=steps, max_unusable_replies=2, summarise=False, headroom=headroom)


@dataclass(frozen=True, kw_only=True)
class Inquiry(Generic[T]):
    """One question to one model, in a fresh conversation.

    The question is asked in a single call without tools if the model is a program or cannot call tools, or if
    the budget or the context window is too small for them.
    """

    run: RunContext
    seat: Seat
    step: Step
    role: Role[T]
    """It must have an answer."""
    text: str
    shared: int = 0
    """How many characters at the start of `text` other inquiries repeat, and so are worth caching."""
    text_without_tools: str | None = None
    """What a model without tools is asked, if that is not `text`."""
    requires_tools: bool = False
    """Whether to give up instead of asking without tools."""

    async def answer(self, deadline: Deadline | None = None) -> Outcome[T]:
        """Return the answer or the failure. `was_skipped` tells whether the model was to blame."""
        deadline = deadline or Deadline(self.seat.timeout.ms)
        if obstacle := self._obstacle_to_tools():
            if self.requires_tools:
                return unanswered(self.seat, self._prompt(self.text), deadline, "cancelled", obstacle)
            return await self._without_tools(deadline)
        outcome = await self._with_tools(deadline)
        if self.requires_tools or outcome.error_kind not in _AS_IF_WITHOUT_TOOLS:
            return outcome
        self.run.note(
            f"{self.seat.member.id} could not use tools, so it saw only its prompt: {outcome.error}"
        )
        return await self._without_tools(Deadline(self.seat.timeout.ms))

    def _prompt(self, text: str) -> Prompt[T]:
        assert self.role.answer, "an inquiry's role needs an answer"
        prompt = self.role.answer.prompt(self.role.instructions, text)
        return replace(prompt, shared=self.shared) if text == self.text else prompt

    def _obstacle_to_tools(self) -> str | None:
        member = self.seat.member
        if member.command:
            return "it is a program, and cannot call Moot's tools"
        if self.role.limits.max_steps < MIN_STEPS_FOR_TOOLS:
            return OVER_BUDGET
        if self._prompt(self.text).size + 2 * SPARE_BYTES >= self.run.prompts.limits.largest_prompt([member]):
            return "the prompt leaves no space for tool results"
        return None

    async def _without_tools(self, deadline: Deadline) -> Outcome[T]:
        member, headroom = self.seat.member, self.role.limits.headroom
        prompt = self._prompt(self.text_without_tools or self.text)
        if problem := self.run.prompts.problem(prompt.size, [member]):
            return unanswered(self.seat, prompt, deadline, "cancelled", problem, "too_large")
        if not headroom.take(member, [prompt.size]):
            return unanswered(self.seat, prompt, deadline, "cancelled", OVER_BUDGET, "spend_exhausted")
        if headroom.usd is not None:
            prompt = replace(prompt, generations=1)
        return await structured_call(self.run, self.seat, self.step, prompt, deadline)

    async def _with_tools(self, deadline: Deadline) -> Outcome[T]:
        prompt = self._prompt(self.text)
        key = replace(journal_key(self.step, prompt), phase=f"{self.step.phase} with tools")
        converse = partial(self._converse, prompt, deadline)
        try:
            outcome = await self.run.once(
                key, outcome_type(prompt), lambda: self.run.traced(self.step, converse)
            )
        except (trio.Cancelled, BaseExceptionGroup):
            self.run.report_end(self.step, unanswered(self.seat, prompt, deadline, "cancelled", "cancelled"))
            raise
        self.run.report_end(self.step, outcome)
        return outcome

    async def _converse(self, prompt: Prompt[T], deadline: Deadline) -> Outcome[T]:
        assert self.role.answer
        context = TurnContext(
            prompt=self.text,
            shared=self.shared,
            member=self.seat.member,
            step=self.step,
            deadline=deadline,
            run=self.run,
            resumable=True,
        )
        self.run.report(self.step, "waiting", timeout_ms=self.seat.timeout.ms)
        try:
            with deadline:
                value = self.role.answer.parse(await run_role(self.role, context))
                return answered(self.seat, prompt, deadline, value)
        except Exception as error:
            outcome = failed(self.seat, prompt, deadline, error)
            # A model that has called a tool has tools. Asking it again without would lose what it found.
            has_used_tools = any(entry.role == "call" for entry in context.transcript)
            if has_used_tools and outcome.error_kind in _AS_IF_WITHOUT_TOOLS:
                return outcome.model_copy(update={"error_kind": "failed"})
            return outcome
        return unanswered(self.seat, prompt, deadline, "timeout", self.seat.timeout.describe_expiry())


def was_skipped(outcome: MemberOutcome) -> bool:
    """Tell whether an inquiry ended for lack of budget or space, and not through its model's fault."""
    return outcome.status == "cancelled" or outcome.error_kind == "spend_exhausted"
