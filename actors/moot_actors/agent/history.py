"""A conversation with a model, and how much of it fits in the model's context window.

Some models sign their reasoning together with everything before it, so a history is only appended to. Where
it has to change, a new one begins with the old one as plain text.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, is_dataclass
from typing import Any

from moot_actors.agent.tool import clip
from moot_actors.calls.members import Member
from moot_actors.calls.model import (
    Message,
    ModelRequest,
    Reply,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    UserMessage,
)
from moot_actors.calls.prompt_budget import input_window
from moot_actors.calls.prompts import fenced
from moot_records import storable

# An estimate, not a bound: too low a guess costs one refused request, and then a summary.
BYTES_PER_TOKEN = 3

_ASSUMED_TOKENS = 100_000
_FULL = 0.85
_CALL_CHARACTERS = 600
_RESULT_CHARACTERS = 2_000


@dataclass(frozen=True)
class Briefing:
    """What a history was written for. It cannot be continued under any other."""

    member: str
    system: str
    tools: tuple[ToolSpec, ...]


@dataclass
class History:
    briefing: Briefing | None = None
    messages: list[Message] = field(default_factory=list)

    def begin_turn(self, briefing: Briefing | None, prompt: str) -> None:
        """Add the user's prompt. Pass no briefing for an agent program, which needs it all in one message."""
        if self.messages and (briefing is None or briefing != self.briefing):
            self.begin_again(self.as_text(), prompt)
        else:
            self._answer_open_calls()
            self.messages.append(UserMessage(prompt))
        self.briefing = briefing

    def begin_again(self, earlier: str, prompt: str) -> None:
        self.messages = [
            UserMessage(
                f"This conversation goes on from an earlier part:\n{fenced('EARLIER', earlier)}\n\n"
                f"Carry on from there with the user's latest request:\n{prompt}"
            )
        ]

    def as_text(self) -> str:
        """Return the conversation in plain text, with long calls and results shortened."""
        return storable("\n\n".join(line for message in self.messages for line in _as_lines(message)))

    def _answer_open_calls(self) -> None:
        """A turn that was cancelled leaves calls without results, which providers refuse."""
        answered = 0
        for message in reversed(self.messages):
            if isinstance(message, ToolResult):
                answered += 1
                continue
            calls = message.tool_calls[answered:] if isinstance(message, Reply) else ()
            self.messages += [ToolResult(call, "Interrupted before it finished.", True) for call in calls]
            return


def _as_lines(message: Message) -> Iterable[str]:
    match message:
        case UserMessage(text):
            yield f"User: {text}"
        case Reply(text, calls):
            if text:
                yield f"Agent: {text}"
            for call in calls:
                yield f"Agent calls {call.name}: {clip(call.arguments, _CALL_CHARACTERS)}"
        case ToolResult(call, text, is_error):
            yield f"{'Error from' if is_error else 'Result of'} {call.name}: {clip(text, _RESULT_CHARACTERS)}"


def as_json(value: History | Reply) -> str:
    """Serialise without pydantic, which refuses the lone surrogates that a model's JSON can contain."""
    return json.dumps(value, default=lambda part: vars(part) if is_dataclass(part) else str(part))


def reply_from(fields: dict[str, Any]) -> Reply:
    calls = tuple(ToolCall(**call) for call in fields["tool_calls"])
    return Reply(**{**fields, "tool_calls": calls, "usage": fields["usage"] and Usage(**fields["usage"])})


def history_from(fields: dict[str, Any]) -> History:
    def message(each: dict[str, Any]) -> Message:
        if "call" in each:
            return ToolResult(**{**each, "call": ToolCall(**each["call"])})
        return reply_from(each) if "tool_calls" in each else UserMessage(**each)

    if briefing := fields["briefing"]:
        briefing = Briefing(**{**briefing, "tools": tuple(ToolSpec(**tool) for tool in briefing["tools"])})
    return History(briefing, list(map(message, fields["messages"])))


def window_tokens(member: Member) -> int:
    return input_window(member) or _ASSUMED_TOKENS


def result_limit(member: Member) -> int:
    """Return how many characters one tool result may have: at most a quarter of the window."""
    return max(1_000, min(24_000, window_tokens(member) * BYTES_PER_TOKEN // 4))


def is_nearly_full(request: ModelRequest, member: Member) -> bool:
    tools = "".join(tool.description + json.dumps(tool.parameters) for tool in request.tools)
    tokens = _estimate(request.system + tools)
    for message in request.messages:
        tokens += _estimate(text_of(message))
        if isinstance(message, Reply) and message.usage:
            tokens = max(tokens, message.usage.input_tokens + message.usage.output_tokens)
    return tokens > _FULL * window_tokens(member)


def text_of(message: Message) -> str:
    calls = message.tool_calls if isinstance(message, Reply) else ()
    return message.text + "".join(call.arguments for call in calls)


def _estimate(text: str) -> int:
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN
