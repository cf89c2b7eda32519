"""What Moot asks of a model, whatever its wire format."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, Protocol

from moot_actors.kernel.results import ErrorKind

Effort = Literal["fast", "balanced", "deep", "max"]

_TRANSIENT: frozenset[ErrorKind] = frozenset({"rate_limit", "unavailable", "stalled"})


class ModelError(Exception):
    """A generation failed. The message is shown to users, so it holds the remedy and no credential.

    `rate_limit`, `unavailable` (no connection, 5xx, a cut stream) and `stalled` are retried within the
    deadline. `invalid` (an answer that cannot be used) gets one more try. The other kinds are final.
    """

    def __init__(self, kind: ErrorKind, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        """The seconds that the server asked the client to wait. With `no_credit`, its limit resets then."""
        self.dropped = False
        """Whether the response was lost after the server began working on it."""

    @property
    def transient(self) -> bool:
        return self.kind in _TRANSIENT


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What a provider reported for one generation."""

    input_tokens: int = 0
    """Cached tokens included."""
    output_tokens: int = 0
    """Reasoning included."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    usd: Decimal | None = None
    """The cost, where the provider states it."""

    def __post_init__(self) -> None:
        if self.usd is not None:  # A caller's own model may give a float.
            object.__setattr__(self, "usd", Decimal(str(self.usd)))


@dataclass(frozen=True)
class UserMessage:
    text: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON as the model wrote it, which may be malformed."""


@dataclass(frozen=True)
class Reply:
    """A model's turn."""

    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    ending: Literal["complete", "truncated", "refused"] = "complete"
    usage: Usage | None = None
    native: Any = None
    """The turn in the provider's own JSON, so that signed reasoning is replayed unchanged."""
    caveat: str | None = None
    """What was asked for and not honoured. It becomes a note, after the member's id."""


@dataclass(frozen=True)
class ToolResult:
    call: ToolCall
    text: str
    is_error: bool = False


Message = UserMessage | Reply | ToolResult


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """A JSON schema."""


@dataclass(frozen=True, eq=False)
class ReplySchema:
    """Compared by identity, so that what an adapter makes of one can be cached."""

    name: str
    json_schema: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    system: str
    """Already describes `schema` in words, for models that do not support structured output."""
    messages: tuple[Message, ...]
    max_output_tokens: int
    schema: ReplySchema | None = None
    tools: tuple[ToolSpec, ...] = ()
    effort: Effort | None = None
    shared: int = 0
    """How many characters at the start of the first message will be sent again, and are worth caching."""


OnOutput = Callable[[str], None]


class Model(Protocol):
    """Anything that can answer a request. Deadlines, retries and metering are Moot's job."""

    @property
    def id(self) -> str:
        """`provider/model`. Models with one provider share its concurrency limit."""

    async def generate(self, request: ModelRequest, on_output: OnOutput) -> Reply:
        """Make one generation, or raise `ModelError`.

        A model that streams calls `on_output` with each piece of its answer, and with "" for other real
        output such as reasoning. That marks the generation as billable and shows that it has not stalled.
        """


async def call_generate(model: Model, request: ModelRequest, on_output: OnOutput) -> Reply:
    """Call a model that may be the caller's own, whose `generate` may not be async."""
    pending = model.generate(request, on_output)
    if not inspect.isawaitable(pending):
        raise ModelError("failed", "its generate must be an async function")
    return await pending


def require_well_formed(reply: object) -> None:
    """Raise `ModelError` unless this is a `Reply` that can be read. A caller's model may return anything."""
    if not isinstance(reply, Reply):
        raise ModelError("failed", f"its generate returned {type(reply).__name__}, not a moot.Reply")
    if not isinstance(reply.text, str):
        raise ModelError("failed", f"the text of its Reply is {type(reply.text).__name__}, not a string")
    for call in reply.tool_calls or ():
        if not isinstance(call, ToolCall):
            raise ModelError("failed", f"its tool call is {type(call).__name__}, not a moot.ToolCall")
        if not isinstance(call.arguments, str):
            kind = type(call.arguments).__name__
            raise ModelError("failed", f"the arguments of its ToolCall are {kind}, not JSON text")
