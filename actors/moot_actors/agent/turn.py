"""The agent's loop: ask the model, run the tools that it calls, and go on until it has its answer."""

from collections.abc import Sequence
from dataclasses import replace

from moot_actors.agent.assignment import TurnContext
from moot_actors.agent.history import Briefing, History
from moot_actors.agent.replay import as_first_told, reply_to
from moot_actors.agent.summary import continue_from_summary
from moot_actors.agent.tool import AnyTool, MalformedCall, ToolError, clip, read_call
from moot_actors.agent.transcript import Transcriber
from moot_actors.agent.window import is_nearly_full, result_limit
from moot_actors.calls.model import ModelError, ModelRequest, Reply, ToolCall, ToolResult, UserMessage
from moot_records import storable

MAX_STEPS = 60
MAX_CALLS_A_STEP = 32
MAX_SLIPS_IN_A_ROW = 4

_CUT_OFF = "Your reply was cut off at the output limit, and no call in it was run. Take a smaller step."


class Turn:
    """One turn of a conversation. A contestant, a judge and a fact checker differ in tools and closing."""

    def __init__(
        self, assignment: TurnContext, briefing: Briefing, tools: Sequence[AnyTool], history: History
    ):
        self.assignment = assignment
        self.briefing = briefing
        self.tools = tools
        self.history = history
        self.transcriber = Transcriber(assignment)
        self.slips = 0
        self.max_steps = MAX_STEPS
        self.max_slips = MAX_SLIPS_IN_A_ROW

    async def take(self) -> str:
        """Return the closing answer, or raise `ModelError`."""
        self.history.begin_turn(self.briefing, self.assignment.prompt)
        self.transcriber.prompted()
        for _ in range(self.max_steps):
            reply = await self._ask_within_window()
            self.transcriber.replied(reply.text)
            if reply.ending == "refused":
                raise ModelError("refused", f"the model refused the task. {clip(reply.text, 300)}".strip())
            if reply.ending == "truncated":
                # Without its calls, whose half-written arguments a provider would refuse to take back.
                self.history.messages += [Reply(reply.text or "(cut off)"), UserMessage(_CUT_OFF)]
                self._count_slip("a reply cut off at the output limit")
            elif (answer := await self._follow(reply)) is not None:
                return answer
        raise ModelError("failed", f"it had not finished after the limit of {self.max_steps} steps")

    async def _follow(self, reply: Reply) -> str | None:
        """Act on a whole reply, and return the answer if it closes the turn."""
        if not reply.tool_calls:
            self.history.messages.append(reply if reply.text.strip() else Reply("(no reply)"))
            return storable(reply.text)
        self.history.messages.append(reply)
        await self._run_calls(reply.tool_calls)
        return None

    async def _ask_within_window(self) -> Reply:
        can_shrink = len(self.history.messages) > 1 or self.history.messages[0].text != self.assignment.prompt
        if not (can_shrink and is_nearly_full(self._request(), self.assignment.member)):
            try:
                return await self._ask()
            except ModelError as error:
                if error.kind != "too_large" or not can_shrink:
                    raise
        await continue_from_summary(self.history, self.assignment)
        return await self._ask()

    async def _ask(self) -> Reply:
        return await reply_to(
            self._request(), self.assignment, self.assignment.step, self.transcriber.streamed
        )

    def _request(self) -> ModelRequest:
        return ModelRequest(
            system=self.briefing.system,
            messages=tuple(self.history.messages),
            max_output_tokens=self.assignment.member.output_tokens,
            tools=self.briefing.tools,
            effort=self.assignment.run.policy.effort,
        )

    async def _run_calls(self, calls: Sequence[ToolCall]) -> None:
        malformed = []
        for number, call in enumerate(calls):
            try:
                if number >= MAX_CALLS_A_STEP:
                    raise MalformedCall(f"Not run: a reply may have at most {MAX_CALLS_A_STEP} calls.")
                result = ToolResult(call, await self._run_call(call))
            except ToolError as error:
                result = ToolResult(call, str(error), is_error=True)
                if isinstance(error, MalformedCall):
                    malformed.append(str(error))
            result = replace(
                result, text=self.assignment.run.secrets.hide_output(result.text, "a tool's result")
            )
            told = replace(result, text=clip(result.text, result_limit(self.assignment.member)))
            self.history.messages.append(await as_first_told(told, self.history.messages, self.assignment))
            self.transcriber.answered(result)
        if len(malformed) == len(calls):
            self._count_slip(clip(malformed[-1], 300))
        else:
            self.slips = 0

    async def _run_call(self, call: ToolCall) -> str:
        self.transcriber.called(call)
        tool, arguments = read_call(call, self.tools)
        self.transcriber.using(tool.name, arguments.summary)
        return await tool.use(arguments, self.assignment)

    def _count_slip(self, what: str) -> None:
        self.slips += 1
        if self.slips >= self.max_slips:
            raise ModelError("invalid", f"{self.slips} replies in a row could not be used; the last: {what}")
