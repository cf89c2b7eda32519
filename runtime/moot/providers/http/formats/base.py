"""What the wire formats have in common."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from moot.providers.http.endpoint import Endpoint
from moot.providers.http.failures import failure_in_event
from moot.providers.http.features import Features
from moot.providers.http.framing import Json
from moot.providers.http.schemas import BOUNDS, portable_schema
from moot_actors.calls.model import Effort, Message, ModelRequest, Reply, ToolResult, ToolSpec, UserMessage

Ending = Literal["complete", "truncated", "refused"]

EFFORT_LEVELS: dict[Effort, str] = {"fast": "low", "balanced": "medium", "deep": "high", "max": "high"}
# For models that take a number of tokens in place of a level.
THINKING_BUDGETS: dict[Effort, int] = {"fast": 1_024, "balanced": 4_096, "deep": 12_288, "max": 24_576}
# JSON mode is refused unless a message has this word in it.
ASK_FOR_JSON = "Reply in JSON."
CACHE_MARK = {"type": "ephemeral"}
EXPLICIT_CACHE = {"mode": "explicit"}
_GPT_VERSION = re.compile(r"\bgpt-(\d)(?:\.(\d+))?(?!\d)")
_FIRST_GPT_WITH_BREAKPOINTS = (5, 6)


@dataclass
class Wire(ABC):
    """One generation in one format: it writes the request, then gathers the reply from events.

    Events are read as if well formed. The caller turns a wrong shape's exception into a `ModelError`.
    """

    endpoint: Endpoint
    model: str
    request: ModelRequest
    features: Features
    context: int | None

    def __post_init__(self) -> None:
        self.ending: Ending | None = None
        """Set once the server has said why the model stopped."""
        self.closed = False
        """Whether no useful event can follow."""

    @staticmethod
    def auth(endpoint: Endpoint) -> dict[str, str]:
        return key_headers(endpoint)

    @abstractmethod
    def url(self) -> str: ...

    @abstractmethod
    def body(self) -> Json: ...

    @abstractmethod
    def read(self, event: Json) -> str | None:
        """Take an event or a whole response. Returns new answer text, "" for other output, or None."""

    @abstractmethod
    def reply(self, ending: Ending) -> Reply: ...

    def raise_reported_error(self, holder: Json) -> None:
        if failure := failure_in_event(self.endpoint, holder):
            raise failure

    def invented_call_id(self, place: int) -> str:
        """For a call that came without one: unique in the conversation, and as long as Mistral wants."""
        return f"c{len(self.request.messages):05}{place:03}"

    def marked_opening(self, mark: Json, block_type: str = "text") -> list[Json]:
        """Return the first message as blocks of text, with the fields of `mark` on its shared part."""
        text, shared = self.request.messages[0].text, self.request.shared
        rest = [{"type": block_type, "text": text[shared:]}] if text[shared:].strip() else []
        return [{"type": block_type, "text": text[:shared], **mark}, *rest]

    def set_cache_breakpoints(self, body: Json, opening: Json, block_type: str) -> None:
        """Tell GPT-5.6 and later what to cache. `opening` is the first message, as it will be sent.

        By default they charge for writing the whole prompt to the cache, which only a tool loop reads back.
        """
        found = _GPT_VERSION.search(self.model.lower())
        if not found or (int(found[1]), int(found[2] or 0)) < _FIRST_GPT_WITH_BREAKPOINTS:
            return
        if not self.features.use("cache_breakpoints"):
            return
        if not self.request.tools:
            body["prompt_cache_options"] = EXPLICIT_CACHE
        if self.request.shared:
            opening["content"] = self.marked_opening({"prompt_cache_breakpoint": EXPLICIT_CACHE}, block_type)

    def strict_schema(self, enforced: frozenset[str] = BOUNDS) -> Json | None:
        """Return the schema for strict structured output, if one can be sent."""
        schema = self.request.schema and portable_schema(self.request.schema, enforced)
        return schema if schema and self.features.use("json_schema") else None

    def json_mode(self) -> bool:
        """Whether to ask for any JSON object, the next best thing to a schema."""
        schema = self.request.schema
        if schema is None or schema.json_schema.get("type", "object") != "object":
            return False
        return self.features.use("json_object")

    def effort_level(self, top: str | None = None) -> str | None:
        """`top` is the vendor's level above "high", which only some of its models take."""
        effort = self.request.effort
        if effort is None or not self.features.use("effort"):
            return None
        return top if effort == "max" and top and self.features.use("top_effort") else EFFORT_LEVELS[effort]


def key_headers(endpoint: Endpoint, own_header: str | None = None) -> dict[str, str]:
    """Return the headers that carry the key: the format's own one if it has any, or else a bearer token."""
    if not endpoint.key:
        return {}
    key = endpoint.key.strip()
    headers = (
        {own_header: key} if own_header and not endpoint.uses_bearer else {"authorization": f"Bearer {key}"}
    )
    if endpoint.quirks.key_header and not endpoint.key_command:
        headers[endpoint.quirks.key_header] = key
    return headers


def named_schema(schema: Json) -> Json:
    """As both of OpenAI's formats take it."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", schema["title"])[:64] or "reply"
    return {"name": name, "strict": True, "schema": schema}


def declaration(tool: ToolSpec, schema_field: str = "parameters") -> Json:
    return {"name": tool.name, "description": tool.description, schema_field: dict(tool.parameters)}


def turns(messages: Iterable[Message]) -> Iterator[Reply | list[UserMessage | ToolResult]]:
    """For formats in which all that comes between two replies must be one turn."""
    for _, group in groupby(messages, lambda message: isinstance(message, Reply)):
        inputs = []
        for message in group:
            if isinstance(message, Reply):
                yield message
            else:
                inputs.append(message)
        if inputs:
            yield inputs


def arguments_text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments or {})


def arguments_object(arguments: str) -> Json:
    """Malformed arguments are sent back empty; the tool's result tells the model what was wrong."""
    try:
        value = json.loads(arguments)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def count(holder: Any, *path: str) -> int:
    """A nested count of tokens; 0 if it is missing or is nonsense."""
    for name in path:
        holder = holder.get(name) if isinstance(holder, dict) else None
    return int(holder) if isinstance(holder, int | float) and 0 < holder < 10**10 else 0
