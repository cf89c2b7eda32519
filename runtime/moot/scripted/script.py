"""The values that a script receives and returns, in any wire format."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from moot.providers.http.presets import Kind
from moot_actors.calls.model import Usage

Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """A model calls the tool `name`."""

    name: str
    arguments: Json | str = field(default_factory=dict)
    """A string is sent as it stands, so it can be malformed."""
    id: str = ""
    """Generated if empty."""


@dataclass(frozen=True)
class Message:
    """One message of the conversation that a request carries."""

    role: Literal["user", "assistant", "tool"]
    text: str
    tool_calls: tuple[Call, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Request:
    """A script gets one for each generation that a client asks for."""

    kind: Kind
    model: str
    system: str
    messages: tuple[Message, ...]
    tools: tuple[str, ...]
    schema: Json | None
    schema_name: str | None
    """In formats that do not name a schema, its title."""
    path: str
    """With the query."""
    headers: Mapping[str, str]
    """By lower-case name."""
    body: Json

    @property
    def text(self) -> str:
        """Return all that the model would read."""
        return "\n".join([self.system, *(message.text for message in self.messages)])


@dataclass(frozen=True)
class Answer:
    """The model replies with this text and these tool calls."""

    text: str = ""
    _: KW_ONLY
    tool_calls: Sequence[Call] = ()
    reasoning: str = ""
    ending: Literal["complete", "truncated", "refused"] = "complete"
    usage: Usage | Literal["estimated"] | None = "estimated"
    delay: float = 0.0
    """Seconds before the response starts."""
    stream: bool = True
    """False sends one JSON body even if a stream was asked for."""


@dataclass(frozen=True)
class Status:
    """The server responds with an HTTP error."""

    code: int
    body: str | Json | list[Json] | bytes = "scripted failure"
    """A string becomes the message of the format's own error body."""
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class StreamError:
    """The server sends status 200, half of `after` if given, and then an error event."""

    message: str = "scripted failure"
    code: int = 503
    after: Answer | str | None = None


@dataclass(frozen=True)
class Reset:
    """The server resets the connection without a response."""


@dataclass(frozen=True)
class Hang:
    """The server sends nothing for as long as the client waits."""


@dataclass(frozen=True)
class Cut:
    """The server sends half of an answer, and then closes the connection."""

    answer: Answer | str = "An answer that never ends"


@dataclass(frozen=True)
class Stall:
    """The server sends status 200, half of an answer if given, and then only keep-alives."""

    answer: Answer | str | None = None
    interval: float = 0.05


@dataclass(frozen=True)
class Raw:
    """The server sends status 200 with exactly this body."""

    body: bytes
    content_type: str = "application/json"
    endless: bool = False
    """Repeats it for as long as the client reads."""


Action = Answer | Status | StreamError | Reset | Hang | Cut | Stall | Raw
Script = Callable[[Request], Action | str | Json | Awaitable[Action | str | Json]]
"""A string is an answer's text, and a dict is that text as JSON. It runs in the server's trio loop."""
