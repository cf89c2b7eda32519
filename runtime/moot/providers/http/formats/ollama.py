"""Ollama's own API. Unlike its Chat Completions, it can size the window and refuse to cut a prompt."""

import json

from moot.providers.http.endpoint import Endpoint
from moot.providers.http.formats.base import (
    Ending,
    Wire,
    arguments_object,
    arguments_text,
    count,
    declaration,
)
from moot.providers.http.framing import Json
from moot_actors.calls.model import Message, Reply, ToolCall, ToolResult, Usage, UserMessage

_MIN_WINDOW = 4_096
# On the low side for code, so that the window errs on the large side.
_BYTES_PER_TOKEN = 2


def api_path(endpoint: Endpoint) -> str:
    """Base URLs are often written for Ollama's Chat Completions."""
    return endpoint.base_path.removesuffix("/v1").removesuffix("/api") + "/api"


class OllamaChat(Wire):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._calls: list[Json] = []
        self._usage: Usage | None = None

    def url(self) -> str:
        return self.endpoint.url(f"{api_path(self.endpoint)}/chat")

    def body(self) -> Json:
        request = self.request
        opening = [{"role": "system", "content": request.system}] if request.system else []
        body: Json = {
            "model": self.model,
            "stream": self.features.use("streaming"),
            "truncate": False,
            "shift": False,
            "messages": [*opening, *map(_message, request.messages)],
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": declaration(tool)} for tool in request.tools]
        body["options"] = {"num_predict": request.max_output_tokens, "num_ctx": self._window(body)}
        if schema := self.strict_schema():
            body["format"] = schema
        elif self.json_mode():
            body["format"] = "json"
        if level := self.effort_level():
            # Only gpt-oss has levels. Other models think or do not.
            body["think"] = level if "gpt-oss" in self.model else level != "low"
        return body

    def _window(self, prompt: Json) -> int:
        """A power of two, since each new size reloads the model. Its whole window may not fit in memory."""
        size = len(json.dumps(prompt, ensure_ascii=False).encode(errors="replace"))
        needed = size // _BYTES_PER_TOKEN + self.request.max_output_tokens
        window = max(_MIN_WINDOW, 1 << (needed - 1).bit_length())
        return min(window, self.context or window)

    def read(self, event: Json) -> str | None:
        message = event.get("message") or {}
        text, thinking = message.get("content") or "", message.get("thinking") or ""
        calls = message.get("tool_calls") or []
        self._text.append(text)
        self._thinking.append(thinking)
        self._calls += calls
        if event.get("done"):
            self.ending = "truncated" if event.get("done_reason") == "length" else "complete"
            self.closed = True
            self._usage = Usage(
                input_tokens=count(event, "prompt_eval_count"), output_tokens=count(event, "eval_count")
            )
        return text if text or thinking or calls else None

    def reply(self, ending: Ending) -> Reply:
        text = "".join(self._text)
        calls = tuple(
            ToolCall(
                str(call.get("id") or self.invented_call_id(place)),
                str(call["function"]["name"]),
                arguments_text(call["function"].get("arguments")),
            )
            for place, call in enumerate(self._calls)
        )
        native = {"role": "assistant", "content": text, "thinking": "".join(self._thinking)}
        return Reply(text, calls, ending, self._usage, native | {"tool_calls": self._calls})


def _message(message: Message) -> Json:
    match message:
        case UserMessage():
            return {"role": "user", "content": message.text}
        case ToolResult():
            return {"role": "tool", "tool_name": message.call.name, "content": message.text}
        case Reply():
            calls = [
                {"function": {"name": call.name, "arguments": arguments_object(call.arguments)}}
                for call in message.tool_calls
            ]
            return message.native or {"role": "assistant", "content": message.text, "tool_calls": calls}
