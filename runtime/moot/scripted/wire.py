"""The interface between the scripted provider and a wire format."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote

from moot.providers.http.presets import Kind
from moot.scripted.script import Call, Json, Message, Request
from moot_actors.calls.model import Usage

_PIECES = 4


@dataclass(frozen=True)
class ParsedBody:
    """What a request's body says, whatever its format."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[str]
    schema: Json | None = None
    schema_name: str | None = None


@dataclass(frozen=True)
class Completion:
    """An answer with its ids and usage filled in."""

    id: str
    model: str
    text: str
    reasoning: str
    calls: Sequence[Call]
    ending: Literal["complete", "truncated", "refused"]
    usage: Usage | None


def encode(value: object) -> bytes:
    """Return JSON without escapes, as vendors send it, so that a split can fall inside a character."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def sse_frame(event: Json) -> bytes:
    """Return the event as a server-sent event, named after its `type` if it has one."""
    name = f"event: {event['type']}\n".encode() if "type" in event else b""
    return name + b"data: " + encode(event) + b"\n\n"


@dataclass(frozen=True, kw_only=True)
class WireFormat:
    """Says how to read one API's requests and write its responses. It shares no code with Moot's clients."""

    kind: Kind
    base_path: str
    generation_path: str
    """A pattern for the end of the path. Its group `model`, if it has one, replaces the body's model."""
    parse: Callable[[Json], ParsedBody]
    whole: Callable[[Completion], Json]
    events: Callable[[Completion], list[Json]]
    error: Callable[[int, str], Json]
    wants_stream: Callable[[Request], bool] = lambda request: bool(request.body.get("stream"))
    stream_type: str = "text/event-stream"
    frame: Callable[[Json], bytes] = sse_frame
    keep_alive: bytes = b": keep-alive\n\n"
    stream_end: bytes = b""

    def read(self, target: str, headers: Mapping[str, str], body: Json) -> Request | None:
        """Return the request for a generation, or None if the path is not this format's."""
        if not (found := re.search(rf"{self.generation_path}(\?|$)", target)):
            return None
        prompt = self.parse(body)
        return Request(
            kind=self.kind,
            model=unquote(found["model"]) if found.groupdict() else body["model"],
            system=prompt.system,
            messages=tuple(prompt.messages),
            tools=tuple(prompt.tools),
            schema=prompt.schema,
            schema_name=prompt.schema_name or (prompt.schema or {}).get("title"),
            path=target,
            headers=headers,
            body=body,
        )


def pieces(text: str) -> list[str]:
    """Cut text into the few pieces in which it is streamed."""
    size = len(text) // _PIECES + 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def text_of(content: Any) -> str:
    """Return the text of a message's content, which is a string or a list of parts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return str(content or "")


def arguments_text(call: Call) -> str:
    """Return a call's arguments as they are sent."""
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)


def parsed_call(name: str, arguments: str, call_id: str) -> Call:
    """Return a call whose arguments are parsed, or left as text if they are not JSON."""
    try:
        return Call(name, json.loads(arguments), call_id)
    except ValueError:
        return Call(name, arguments, call_id)
