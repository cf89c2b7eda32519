"""A role holds a model's instructions, its tools and the form of its answer. One loop runs every role.

Contestants, the single agent, helpers, judges, fact checkers and explorers are all roles.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic

from moot_actors.agent.assignment import TurnContext
from moot_actors.agent.history import (
    BYTES_PER_TOKEN,
    Briefing,
    History,
    is_nearly_full,
    result_limit,
    text_of,
    window_tokens,
)
from moot_actors.agent.recording import Transcriber, journalled_reply, journalled_result
from moot_actors.agent.tool import AnyTool, MalformedCall, ToolError, clip, plain_schema, read_call
from moot_actors.calls.budget import OVER_BUDGET, Headroom
from moot_actors.calls.model import (
    ModelError,
    ModelRequest,
    OnOutput,
    Reply,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from moot_actors.calls.prompts import DATA_RULE, Prompt, T, fenced
from moot_actors.calls.replies import read_reply
from moot_actors.kernel.journal import Step
from moot_records import storable

MAX_STEPS = 60
MAX_CALLS_PER_STEP = 32
MAX_UNUSABLE_REPLIES = 4
MAX_SAME_FAILURES = 4
# Kept free in a prompt for the model's own calls and the tools' descriptions.
SPARE_BYTES = 8_000

_CUT_OFF = "Your reply was cut off at the output limit, and no call in it was run. Take a smaller step."
_ANSWER_NOW = "No more tools can be used. Give your answer now."
_SUMMARY_INSTRUCTIONS = (
    "Summarise this record of a coding agent's work, so that it can carry on from your summary alone. Keep "
    "what the user asked for and ruled out, what was learnt, which files were changed and how, what failed, "
    f"and what is left to do. Give paths and names exactly. Use at most 500 words. {DATA_RULE}"
)
_MIN_RECORD_CHARACTERS = 2_000
# The last steps of a role with an answer run no tools: one is for the answer, one for a second try.
_ANSWER_STEPS = 2
# Durations, clock times and addresses, which differ between two runs of one failing command.
_NOISE = re.compile(r"\d+(?:[.:]\d+)+|\d+ ?ms\b|0x[0-9a-f]+")


@dataclass(frozen=True)
class Answer(Generic[T]):
    """A structured final answer. The model gives it by calling a tool of this name, or as JSON text."""

    name: str
    schema: type[T]
    check: Callable[[T], None] | None = None
    """Raises `ValueError` for an answer that fits the schema and makes no sense. The model tries again."""
    alone: bool = False
    """Whether to refuse an answer that comes with other calls. They are never run, and may have mattered."""

    @classmethod
    def of(cls, prompt: Prompt[T]) -> "Answer[T]":
        return cls(prompt.name, prompt.reply, prompt.check)

    @property
    def spec(self) -> ToolSpec:
        parameters = plain_schema(self.prompt().schema.json_schema)
        return ToolSpec(self.name, "Give your final answer. This ends your work.", parameters)

    def prompt(self, instructions: str = "", text: str = "") -> Prompt[T]:
        """Return a prompt that asks for this answer in one call, without tools."""
        return Prompt(
            name=self.name, reply=self.schema, check=self.check, instructions=instructions, text=text
        )

    def parse(self, text: str) -> T:
        """Raises `ModelError` if the text is not a valid answer."""
        return read_reply(Reply(text), self.prompt())


@dataclass(frozen=True, kw_only=True)
class RoleLimits:
    max_steps: int = MAX_STEPS
    """How many replies the model gets."""
    max_unusable_replies: int = MAX_UNUSABLE_REPLIES
    """How many replies in a row may be cut off or malformed."""
    summarise: bool = True
    """Whether a full context window is summarised. If not, tools stop and the model must answer."""
    headroom: Headroom = field(default_factory=Headroom)
    """The budget that pays for each call. The default is for calls that the run's estimate covers."""


@dataclass(frozen=True)
class Role(Generic[T]):
    instructions: str
    tools: Sequence[AnyTool] = ()
    answer: Answer[T] | None = None
    """Without one, the first reply that calls no tool ends the turn."""
    limits: RoleLimits = field(default_factory=RoleLimits)


async def run_role(role: Role[Any], context: TurnContext, history: History | None = None) -> str:
    """Take one turn after those in `history`, and return the final reply. Raises `ModelError`.

    If the role has an answer, the text returned is one that `Answer.parse` accepts.
    """
    return await _Turn(role, context, history or History()).run()


def _briefing(role: Role[Any], context: TurnContext) -> Briefing:
    """Nothing here may depend on the budget, or a resumed run could not use its stored replies."""
    system, specs = role.instructions, [tool.spec for tool in role.tools]
    if role.answer:
        system += (
            f"\n\n{DATA_RULE} The same holds for what the tools show you.\n\n"
            "Use the tools as far as you need to. Your replies are limited, so make several calls at a time. "
            f"End by calling {role.answer.name} with your answer."
        )
        specs.append(role.answer.spec)
    return Briefing(context.member.id, system, tuple(specs))


class _RepeatedFailures:
    """Counts how often a call has failed in the same way since the model last tried something new.

    Running the tests again after each edit is progress, and so is a command whose error changes.
    """

    def __init__(self) -> None:
        self._tried: set[str] = set()
        self._failed_steps: dict[tuple[str, str], set[int]] = {}

    def count(self, result: ToolResult, step: int) -> int:
        """Record the result of a well-formed call, and return in how many replies it has failed like this."""
        call = json.dumps([result.call.name, json.loads(result.call.arguments or "{}")], sort_keys=True)
        if call not in self._tried:
            self._tried.add(call)
            self._failed_steps.clear()
        if not result.is_error:
            return 0
        steps = self._failed_steps.setdefault((call, _NOISE.sub("", result.text)), set())
        steps.add(step)
        return len(steps)


class _Turn:
    """The loop: ask the model, run the tools that it calls, and repeat until it answers."""

    def __init__(self, role: Role[Any], context: TurnContext, history: History) -> None:
        self.role = role
        self.context = context
        self.history = history
        self.briefing = _briefing(role, context)
        self.transcriber = Transcriber(context)
        self.steps = 0
        self.unusable_replies = 0
        self.failures = _RepeatedFailures()

    async def run(self) -> str:
        self.history.begin_turn(self.briefing, self.context.prompt)
        self.transcriber.prompted(self.context.prompt)
        while self.steps < self.role.limits.max_steps:
            self._read_inbox()
            reply = await self._next_reply()
            self.steps += 1
            self.transcriber.replied(reply.text)
            if reply.ending == "refused":
                raise ModelError("refused", f"the model refused the task. {clip(reply.text, 300)}".strip())
            if reply.ending == "truncated":
                # Without its calls: a provider would refuse their half-written arguments.
                self.history.messages += [Reply(reply.text or "(cut off)"), UserMessage(_CUT_OFF)]
                self._count_unusable("a reply cut off at the output limit")
                continue
            self.history.messages.append(
                reply if reply.text.strip() or reply.tool_calls else Reply("(no reply)")
            )
            final = self._final_text(reply)
            if final is None:
                await self._run_calls(reply.tool_calls)
            elif self._accept(final, reply):
                return storable(final)
        raise ModelError("failed", f"it had not finished after the limit of {self.steps} steps")

    def _read_inbox(self) -> None:
        while self.context.inbox:
            text = self.context.inbox.popleft()
            self.history.messages.append(UserMessage(text))
            self.transcriber.prompted(text)

    def _final_text(self, reply: Reply) -> str | None:
        """Return what the reply offers as the answer, or None if it only calls tools."""
        for call in reply.tool_calls:
            if self.role.answer and call.name == self.role.answer.name:
                return call.arguments
        return None if reply.tool_calls else reply.text

    def _accept(self, final: str, reply: Reply) -> bool:
        """Check the answer. If it is not valid, tell the model why."""
        if (answer := self.role.answer) is None:
            return True
        try:
            if answer.alone and len(reply.tool_calls) > 1:
                raise ModelError("invalid", "the answer must be the only call of its reply, so none was run")
            answer.parse(final)
        except ModelError as error:
            self._count_unusable(str(error))
            advice = f"That could not be used: {error}. Call {answer.name} with your answer."
            results = [ToolResult(call, advice, is_error=True) for call in reply.tool_calls]
            self.history.messages += results or [UserMessage(advice)]
            return False
        self.history.messages += [ToolResult(call, "Your answer was taken.") for call in reply.tool_calls]
        return True

    def _count_unusable(self, problem: str) -> None:
        self.unusable_replies += 1
        if self.unusable_replies >= self.role.limits.max_unusable_replies:
            raise ModelError(
                "invalid", f"{self.unusable_replies} replies in a row could not be used; the last: {problem}"
            )

    async def _next_reply(self) -> Reply:
        context, messages = self.context, self.history.messages
        if not self.role.limits.summarise:
            if problem := context.run.prompts.problem(_size(self._request()), [context.member]):
                raise ModelError("too_large", problem)
        elif len(messages) > 1 or messages[0].text != context.prompt:
            if not is_nearly_full(self._request(), context.member):
                try:
                    return await self._ask(self._request(), context.step, self.transcriber.streamed)
                except ModelError as error:
                    if error.kind != "too_large":
                        raise
            await self._continue_from_summary()
        return await self._ask(self._request(), context.step, self.transcriber.streamed)

    def _request(self) -> ModelRequest:
        return ModelRequest(
            system=self.briefing.system,
            messages=tuple(self.history.messages),
            max_output_tokens=self.context.member.output_tokens,
            tools=self.briefing.tools,
            effort=self.context.run.policy.effort,
            shared=self.context.shared,
        )

    async def _ask(self, request: ModelRequest, step: Step, on_text: OnOutput | None = None) -> Reply:
        if not self.role.limits.headroom.take(self.context.member, [_size(request)]):
            raise ModelError("spend_exhausted", OVER_BUDGET)
        return await journalled_reply(request, self.context, step, on_text)

    async def _continue_from_summary(self) -> None:
        """Replace the history by a summary. Raises `ModelError`, and then leaves the history as it was."""
        context, step = self.context, replace(self.context.step, phase="summary")
        summary = await self._summarise(self.history.as_text(), step)
        self.history.begin_again(clip(summary, result_limit(context.member)), context.prompt)
        context.run.note(f"{step.seat} filled its context window and continued from a summary of its work.")
        context.run.report(step, "ok")
        context.run.report(
            context.step, "running", timeout_ms=context.deadline.timeout_ms, detail="from a summary"
        )

    async def _summarise(self, record: str, step: Step) -> str:
        member = self.context.member
        length = min(len(record), window_tokens(member) * BYTES_PER_TOKEN // 2)
        while True:
            request = ModelRequest(
                system=_SUMMARY_INSTRUCTIONS,
                messages=(UserMessage(fenced("RECORD", clip(record, length))),),
                max_output_tokens=member.output_tokens,
            )
            try:
                reply = await self._ask(request, step)
            except ModelError as error:
                if error.kind != "too_large" or length <= _MIN_RECORD_CHARACTERS:
                    raise
                length //= 2
            else:
                return reply.text.strip() or clip(record, _MIN_RECORD_CHARACTERS)

    async def _run_calls(self, calls: Sequence[ToolCall]) -> None:
        malformed = []
        for number, call in enumerate(calls, 1):
            notice = self._steps_notice() if number == len(calls) else ""
            try:
                if number > MAX_CALLS_PER_STEP:
                    raise MalformedCall(f"Not run: a reply may have at most {MAX_CALLS_PER_STEP} calls.")
                result = await self._run_call(call)
            except MalformedCall as error:
                malformed.append(str(error))
                await self._send_result(ToolResult(call, str(error), is_error=True), notice)
                continue
            failures = self.failures.count(result, self.steps)
            await self._send_result(result, _repeat_notice(failures) + notice)
            if failures >= MAX_SAME_FAILURES:
                raise ModelError("failed", f"it repeated the same failing {call.name} call {failures} times")
        if len(malformed) == len(calls):
            self._count_unusable(clip(malformed[-1], 300))
        else:
            self.unusable_replies = 0

    async def _run_call(self, call: ToolCall) -> ToolResult:
        """Raises `MalformedCall`."""
        self.transcriber.called(call)
        tool, arguments = read_call(call, self.role.tools)
        is_out_of_steps = self.role.answer and self._tool_steps_left() < 0
        is_out_of_space = not self.role.limits.summarise and self._bytes_left() < 1_000
        if is_out_of_steps or is_out_of_space:
            return ToolResult(call, _ANSWER_NOW, is_error=True)
        self.transcriber.using(tool.name, arguments.summary)
        context = replace(self.context, conversation=tuple(self.history.messages))
        with context.run.tracer.tool(tool.name, storable(call.id)) as span:
            try:
                result = ToolResult(call, await tool.use(arguments, context))
            except ToolError as error:
                result = ToolResult(call, str(error), is_error=True)
            span.set_content(partial(self.transcriber.trace_content, result))
            span.end_as("tool_error" if result.is_error else "ok")
            return result

    async def _send_result(self, result: ToolResult, notice: str) -> None:
        # Secrets are hidden first, so that no cut leaves half of one.
        text = self.context.run.secrets.hide_output(result.text, "a tool's result")
        limit = result_limit(self.context.member)
        if not self.role.limits.summarise:
            fitting = self._bytes_left() * len(text) // max(1, len(text.encode(errors="replace")))
            limit = min(limit, max(200, fitting))
        sent = replace(result, text=clip(text, limit) + notice)
        self.history.messages.append(await journalled_result(sent, self._request(), self.context))
        self.transcriber.answered(replace(result, text=text))

    def _steps_notice(self) -> str:
        left = self._tool_steps_left()
        if not self.role.answer or not 0 <= left <= 2:
            return ""
        return f"\n\n[Replies in which you can still use tools: {left}. Then give your answer.]"

    def _tool_steps_left(self) -> int:
        return self.role.limits.max_steps - _ANSWER_STEPS - self.steps

    def _bytes_left(self) -> int:
        largest = self.context.run.prompts.limits.largest_prompt([self.context.member])
        return largest - _size(self._request()) - SPARE_BYTES


def _repeat_notice(failures: int) -> str:
    if failures < 2:
        return ""
    return (
        f"\n\n[This same call has now failed {failures} times in the same way. Try something else, or "
        f"say what is blocking you. You will be stopped if it fails {MAX_SAME_FAILURES} times.]"
    )


def _size(request: ModelRequest) -> int:
    texts = (request.system, *map(text_of, request.messages))
    return sum(len(text.encode(errors="replace")) for text in texts)
