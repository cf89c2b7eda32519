"""What the server needs of a wire format."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from moot.scripted.script import Call, Json, Message
from moot_actors.model import Usage

_PIECES = 4


@dataclass(frozen=True)
class Prompt:
    system: str
    messages: Sequence[Message]
    tools: Sequence[str]
    schema: Json | None = None
    schema_name: str | None = None


@dataclass(frozen=True)
class Turn:
    """An answer with its ids and usage filled in."""

    id: str
    model: str
    text: str
    reasoning: str
    calls: Sequence[Call]
    ending: Literal["complete", "truncated", "refused"]
    usage: Usage | None

    @property
    def signature(self) -> str:
        """What vouches for the reasoning. Valid base64, as Gemini's is."""
        return f"signed/{self.id:0>13}"


class Format(Protocol):
    """Each module of this package is one."""

    def parse(self, body: Json) -> Prompt: ...
    def whole(self, turn: Turn) -> Json: ...
    def events(self, turn: Turn) -> list[Json]: ...
    def error(self, code: int, message: str) -> Json: ...


def pieces(text: str) -> list[str]:
    size = len(text) // _PIECES + 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def text_of(content: Any) -> str:
    """Content is a string or a list of parts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return str(content or "")


def arguments_text(call: Call) -> str:
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)


def parsed_call(name: str, arguments: str, call_id: str) -> Call:
    try:
        return Call(name, json.loads(arguments), call_id)
    except ValueError:
        return Call(name, arguments, call_id)
