"""How much of a conversation a model can take."""

import json

from moot_actors.calls.members import Member
from moot_actors.calls.model import Message, ModelRequest, Reply
from moot_actors.calls.prompt_budget import input_window

# An estimate, not a bound: too low a guess costs one refused request, and then a summary.
BYTES_PER_TOKEN = 3

_ASSUMED_TOKENS = 100_000
_FULL = 0.85


def window_tokens(member: Member) -> int:
    return input_window(member) or _ASSUMED_TOKENS


def result_limit(member: Member) -> int:
    """The characters of one tool's result: about a quarter of a small window."""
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
