"""Anthropic's Messages."""

from moot.providers.http.endpoint import Endpoint
from moot.providers.http.formats.base import (
    CACHE_MARK,
    THINKING_BUDGETS,
    Ending,
    Wire,
    arguments_object,
    arguments_text,
    count,
    declaration,
    key_headers,
    turns,
)
from moot.providers.http.framing import Json
from moot_actors.calls.model import ModelError, Reply, ToolCall, ToolResult, Usage, UserMessage

_ENDINGS: dict[str, Ending] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "pause_turn": "truncated",
    "refusal": "refused",
}
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_MIN_THINKING_BUDGET = 1_024


def api_path(endpoint: Endpoint) -> str:
    """Base URLs are written both with and without the version."""
    return endpoint.base_path.removesuffix("/v1") + "/v1"


class Messages(Wire):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._usage: Json = {}

    @staticmethod
    def auth(endpoint: Endpoint) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | key_headers(endpoint, "x-api-key")

    def url(self) -> str:
        return self.endpoint.url(f"{api_path(self.endpoint)}/messages")

    def body(self) -> Json:
        request = self.request
        messages = map(_message, turns(request.messages))
        body: Json = {
            "model": self.model,
            "stream": self.features.use("streaming"),
            "max_tokens": request.max_output_tokens,
            # An empty turn is rejected.
            "messages": [message for message in messages if message["content"]],
        }
        if request.system:
            body["system"] = request.system
        if request.tools:
            # Otherwise each argument is held back until it is whole, and a long one looks like a stall.
            eager = {"eager_input_streaming": True} if self.features.use("eager_arguments") else {}
            body["tools"] = [declaration(tool, "input_schema") | eager for tool in request.tools]
        # Writing the cache costs extra, which only later requests with the same start earn back.
        if (request.tools or request.shared) and self.features.use("caching"):
            if request.tools:
                body["cache_control"] = CACHE_MARK
            if request.shared:
                body["messages"][0]["content"][:1] = self.marked_opening({"cache_control": CACHE_MARK})
        if schema := self.strict_schema(enforced=frozenset()):
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        if level := self.effort_level(top="max"):
            body.setdefault("output_config", {})["effort"] = level
        if thinking := self._thinking():
            body["thinking"] = thinking
        return body

    def _thinking(self) -> Json | None:
        effort = self.request.effort
        if effort is None or effort == "fast" or not self.features.use("thinking"):
            return None
        if self.features.use("adaptive_thinking"):
            return {"type": "adaptive"}
        budget = min(THINKING_BUDGETS[effort], self.request.max_output_tokens // 2)
        return {"type": "enabled", "budget_tokens": budget} if budget >= _MIN_THINKING_BUDGET else None

    def read(self, event: Json) -> str | None:
        match event.get("type"):
            case "content_block_delta" if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                piece = event["delta"][field]
                self._pieces.setdefault((event["index"], field), []).append(piece)
                return (piece if field == "text" else "") if piece else None
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                return event["content_block"].get("text") or None
            case "message_start":
                # Its count of output is only the first token or so.
                self._read_progress(None, (event["message"].get("usage") or {}) | {"output_tokens": 0})
            case "message_delta":
                self._read_progress(event["delta"].get("stop_reason"), event.get("usage"))
            case "message_stop":
                self.closed = True
                self.ending = self.ending or "complete"
            case "message":
                self._blocks = dict(enumerate(event["content"]))
                self._read_progress(event.get("stop_reason") or "end_turn", event.get("usage"))
                return _text(event["content"])
        return None

    def _read_progress(self, stop_reason: str | None, usage: Json | None) -> None:
        self._usage |= {name: value for name, value in (usage or {}).items() if value}
        if stop_reason == "schema_enforcement_failed":
            raise ModelError("invalid", f"{self.endpoint.host} could not make the model follow the schema")
        if stop_reason:
            self.ending = _ENDINGS.get(stop_reason, "complete")

    def reply(self, ending: Ending) -> Reply:
        for (index, field), pieces in self._pieces.items():
            block = self._blocks.setdefault(index, {"type": field})
            block[field] = block.get(field, "") + "".join(pieces)
        # An empty text block is rejected when it is sent back.
        blocks = [block for block in self._blocks.values() if block["type"] != "text" or block["text"]]
        calls = []
        for block in blocks:
            if block["type"] == "tool_use":
                arguments = block.pop("partial_json", "") or arguments_text(block.get("input"))
                block["input"] = arguments_object(arguments)
                calls.append(ToolCall(str(block["id"]), str(block["name"]), arguments))
        return Reply(
            _text(blocks), tuple(calls), ending, _usage(self._usage) if self._usage else None, blocks
        )


def _text(blocks: list[Json]) -> str:
    return "".join(block["text"] for block in blocks if block["type"] == "text")


def _usage(usage: Json) -> Usage:
    read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    return Usage(
        input_tokens=count(usage, "input_tokens") + read + written,
        output_tokens=count(usage, "output_tokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )


def _message(turn: Reply | list[UserMessage | ToolResult]) -> Json:
    if not isinstance(turn, Reply):
        return {"role": "user", "content": [_input_block(message) for message in turn]}
    said = [{"type": "text", "text": turn.text}] if turn.text else []
    called = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_object(call.arguments)}
        for call in turn.tool_calls
    ]
    return {"role": "assistant", "content": turn.native or [*said, *called]}


def _input_block(message: UserMessage | ToolResult) -> Json:
    if isinstance(message, UserMessage):
        return {"type": "text", "text": message.text}
    return {
        "type": "tool_result",
        "tool_use_id": message.call.id,
        "content": message.text,
        "is_error": message.is_error,
    }
