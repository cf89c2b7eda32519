"""OpenAI's Responses, which its models need in order to reason and call tools together."""

from moot.providers.http.formats.base import (
    ASK_FOR_JSON,
    Ending,
    Wire,
    arguments_text,
    count,
    declaration,
    named_schema,
)
from moot.providers.http.framing import Json
from moot_actors.calls.model import Message, ModelError, Reply, ToolCall, ToolResult, Usage, UserMessage

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class Responses(Wire):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._items: list[Json] = []
        self._streamed: list[str] = []
        self._usage: Usage | None = None

    def url(self) -> str:
        return self.endpoint.url(f"{self.endpoint.base_path}/responses")

    def body(self) -> Json:
        request = self.request
        body: Json = {
            "model": self.model,
            "stream": self.features.use("streaming"),
            "store": False,
            "max_output_tokens": request.max_output_tokens,
            "input": [item for message in request.messages for item in _items(message)],
        }
        self.set_cache_breakpoints(body, body["input"][0], "input_text")
        if request.system:
            body["instructions"] = request.system
        if schema := self.strict_schema():
            body["text"] = {"format": {"type": "json_schema", **named_schema(schema)}}
        elif self.json_mode():
            body["text"] = {"format": {"type": "json_object"}}
            # The word in `instructions` does not count.
            body["input"].insert(0, {"role": "developer", "content": ASK_FOR_JSON})
        if request.tools:
            body["tools"] = [
                {"type": "function", "strict": False, **declaration(tool)} for tool in request.tools
            ]
        # Nothing is stored, so this is the only form in which reasoning can be replayed.
        if self.features.use("encrypted_reasoning"):
            body["include"] = ["reasoning.encrypted_content"]
        if level := self.effort_level(top="xhigh"):
            body["reasoning"] = {"effort": level}
        return body

    def read(self, event: Json) -> str | None:
        kind = event.get("type", "")
        if kind == "response.output_text.delta":
            self._streamed.append(event["delta"])
            return event["delta"] or None
        if kind.endswith(".delta"):
            return "" if event.get("delta") else None
        if kind == "response.output_item.done":
            self._items.append(event["item"])
            return ""
        if kind in _LAST_EVENTS:
            self._read_response(event["response"], kind.removeprefix("response."))
        elif "output" in event:
            self._read_response(event, event.get("status", "completed"))
            return _answer(self._items)
        return None

    def _read_response(self, response: Json, status: str) -> None:
        self.raise_reported_error(response)
        if status not in ("completed", "incomplete"):
            raise ModelError("unavailable", f"{self.endpoint.host} aborted the reply")
        self._items = self._items or response.get("output") or []
        if usage := response.get("usage"):
            self._usage = Usage(
                input_tokens=count(usage, "input_tokens"),
                output_tokens=count(usage, "output_tokens"),
                cache_read_tokens=count(usage, "input_tokens_details", "cached_tokens"),
                cache_write_tokens=count(usage, "input_tokens_details", "cache_write_tokens"),
            )
        self.closed = True
        if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
            self.ending = "refused"
        # llama.cpp calls a reply that used up its cap "completed".
        elif status == "incomplete" or count(usage, "output_tokens") == self.request.max_output_tokens:
            self.ending = "truncated"
        else:
            self.ending = "complete"

    def reply(self, ending: Ending) -> Reply:
        if refusal := _joined(self._items, "refusal", "refusal"):
            return Reply(refusal, (), "refused", self._usage)
        calls = tuple(
            ToolCall(str(item["call_id"]), str(item["name"]), arguments_text(item.get("arguments") or {}))
            for item in self._items
            if item["type"] == "function_call"
        )
        if _answer(self._items) or not self._streamed:
            return Reply(_answer(self._items), calls, ending, self._usage, self._items)
        # Some gateways send the text only in pieces.
        return Reply("".join(self._streamed), calls, ending, self._usage)


def _answer(items: list[Json]) -> str:
    """Commentary is the answer only when there is no other."""
    final = [item for item in items if item.get("phase") != "commentary"]
    return _joined(final, "output_text", "text") or _joined(items, "output_text", "text")


def _joined(items: list[Json], part_type: str, field: str) -> str:
    parts = (part for item in items if item["type"] == "message" for part in item["content"])
    return "".join(part[field] for part in parts if part["type"] == part_type)


def _items(message: Message) -> list[Json]:
    match message:
        case UserMessage():
            return [{"role": "user", "content": message.text}]
        case ToolResult():
            return [{"type": "function_call_output", "call_id": message.call.id, "output": message.text}]
        case Reply() if message.native:
            return list(message.native)
        case Reply():
            said = [{"role": "assistant", "content": message.text}] if message.text else []
            return said + [
                {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
                for call in message.tool_calls
            ]
