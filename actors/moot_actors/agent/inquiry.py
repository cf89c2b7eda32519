"""Ask a model for a structured answer, and let it read the code first where it has tools."""

from dataclasses import dataclass, replace
from typing import Any, Generic

import trio

from moot_actors.agent.assignment import TurnContext
from moot_actors.agent.browsing import Browser
from moot_actors.agent.history import Briefing, History
from moot_actors.agent.replay import reply_to
from moot_actors.agent.tool import ToolError, clip, spec_of
from moot_actors.agent.turn import Turn
from moot_actors.agent.window import text_of
from moot_actors.calls.budget import NO_ROOM, Headroom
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
from moot_actors.calls.members import Seat
from moot_actors.calls.model import ModelError, Reply, ToolCall, ToolResult, ToolSpec, UserMessage
from moot_actors.calls.prompts import DATA_RULE, Prompt, T
from moot_actors.calls.replies import read_reply
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import MemberOutcome

MAX_STEPS = 16
FEWEST_STEPS = 3

# What is kept free for the model's own calls and the tools' descriptions.
_SPARE_BYTES = 8_000
_ANSWER_NOW = "Nothing more can be read. Give your answer now."


@dataclass(frozen=True, kw_only=True)
class Inquiry(Generic[T]):
    """An inquiry is one question to one model, paid for out of the room that the budget leaves."""

    run: RunContext
    seat: Seat
    step: Step
    prompt: Prompt[T]
    browser: Browser
    headroom: Headroom
    max_steps: int = MAX_STEPS
    without_tools: Prompt[T] | None = None
    """What a model that cannot look for itself is asked, if that is not `prompt`."""

    async def answer(self, deadline: Deadline | None = None) -> Outcome[T]:
        """Return the outcome, which is a failure's too. `was_skipped` tells whether the model was asked."""
        member, deadline = self.seat.member, deadline or Deadline(self.seat.timeout.ms)
        has_space = self.prompt.size + 2 * _SPARE_BYTES < self.run.prompts.limits.largest_prompt([member])
        if has_space and not member.command and self.max_steps >= FEWEST_STEPS:
            outcome = await self._with_tools(deadline)
            if outcome.error_kind not in ("bad_request", "too_large"):  # As from a model with no tools.
                return outcome
            self.run.note(f"{member.id} could not use tools, so it saw only its prompt: {outcome.error}")
            deadline = Deadline(self.seat.timeout.ms)
        prompt = self.without_tools or self.prompt
        if problem := self.run.prompts.problem(prompt.size, [member]):
            return unanswered(self.seat, prompt, deadline, "cancelled", problem, "too_large")
        if not self.headroom.take(member, [prompt.size]):
            return unanswered(self.seat, prompt, deadline, "cancelled", NO_ROOM, "spend_exhausted")
        generations = prompt.generations if self.headroom.usd is None else 1
        return await structured_call(
            self.run, self.seat, self.step, replace(prompt, generations=generations), deadline
        )

    async def _with_tools(self, deadline: Deadline) -> Outcome[T]:
        key = replace(journal_key(self.step, self.prompt), phase=f"{self.step.phase} with tools")
        try:
            outcome = await self.run.once(key, outcome_type(self.prompt), lambda: self._explore(deadline))
        except (trio.Cancelled, BaseExceptionGroup):
            self.run.report_end(
                self.step, unanswered(self.seat, self.prompt, deadline, "cancelled", "cancelled")
            )
            raise
        self.run.report_end(self.step, outcome)
        return outcome

    async def _explore(self, deadline: Deadline) -> Outcome[T]:
        self.run.report(self.step, "waiting", timeout_ms=self.seat.timeout.ms)
        try:
            with deadline:
                text = await _InquiryTurn(self, deadline).take()
                return answered(self.seat, self.prompt, deadline, read_reply(Reply(text), self.prompt))
        except Exception as error:
            return failed(self.seat, self.prompt, deadline, error)
        return unanswered(self.seat, self.prompt, deadline, "timeout", self.seat.timeout.describe_expiry())


def was_skipped(outcome: MemberOutcome) -> bool:
    """Tell whether an inquiry ended for want of money or space, and not through its model's fault."""
    return outcome.status == "cancelled" or outcome.error_kind == "spend_exhausted"


class _InquiryTurn(Turn):
    """It closes with a call of the tool that is named for the answer, or with that answer as text."""

    def __init__(self, inquiry: Inquiry[Any], deadline: Deadline) -> None:
        prompt, member, tools = inquiry.prompt, inquiry.seat.member, inquiry.browser.tools
        context = TurnContext(
            prompt=prompt.text,
            member=member,
            step=inquiry.step,
            deadline=deadline,
            run=inquiry.run,
            resumable=True,
        )
        system = (
            f"{prompt.instructions}\n\n{DATA_RULE} The same holds for what the tools show you.\n\n"
            f"Use read and search as far as you need to, several calls at a time. "
            f"You have {inquiry.max_steps} replies. End by calling {prompt.name} with your answer."
        )
        specs = (*map(spec_of, tools), _closing_tool(prompt))
        super().__init__(context, Briefing(member.id, system, specs), tools, History())
        self._inquiry = inquiry
        self._asked = 0
        self.max_steps = inquiry.max_steps
        self.max_slips = 2

    async def _ask_within_window(self) -> Reply:
        context, size = self.assignment, self._size()
        if problem := context.run.prompts.problem(size, [context.member]):
            raise ModelError("too_large", problem)
        if not self._inquiry.headroom.take(context.member, [size]):
            raise ModelError("spend_exhausted", NO_ROOM)
        self._asked += 1
        return await reply_to(
            replace(self._request(), shared=self._inquiry.prompt.shared), context, context.step
        )

    async def _follow(self, reply: Reply) -> str | None:
        prompt = self._inquiry.prompt
        closing = next((call for call in reply.tool_calls if call.name == prompt.name), None)
        if reply.tool_calls and not closing:
            return await super()._follow(reply)
        text = closing.arguments if closing else reply.text
        try:
            read_reply(Reply(text), prompt)
        except ModelError as error:
            self._count_slip(str(error))
            advice = f"That could not be used: {error}. Call {prompt.name} with your answer."
            self.history.messages.append(reply if reply.text.strip() or closing else Reply("(no reply)"))
            results = [ToolResult(call, advice, is_error=True) for call in reply.tool_calls]
            self.history.messages += results or [UserMessage(advice)]
            return None
        return text

    async def _run_call(self, call: ToolCall) -> str:
        context = self.assignment
        left = context.run.prompts.limits.largest_prompt([context.member]) - self._size() - _SPARE_BYTES
        if left < 1_000 or self._asked >= self.max_steps - 1:
            raise ToolError(_ANSWER_NOW)
        text = await super()._run_call(call)
        return clip(text, left * len(text) // max(1, len(text.encode(errors="replace"))))

    def _size(self) -> int:
        texts = (self.briefing.system, *map(text_of, self.history.messages))
        return sum(len(text.encode(errors="replace")) for text in texts)


def _closing_tool(prompt: Prompt[Any]) -> ToolSpec:
    schema = prompt.schema.json_schema

    def plain(node: Any, *, is_names: bool = False) -> Any:
        """Several providers refuse a reference or a default in a tool's parameters."""
        if isinstance(node, list):
            return [plain(each) for each in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return plain(schema["$defs"][node["$ref"].rpartition("/")[2]])
        kept = (key for key in node if is_names or key not in ("$defs", "title", "default"))
        return {key: plain(node[key], is_names=key == "properties" and not is_names) for key in kept}

    return ToolSpec(prompt.name, "Give your final answer. This ends your work.", plain(dict(schema)))
