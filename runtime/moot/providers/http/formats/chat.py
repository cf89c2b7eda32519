"""OpenAI's Chat Completions, as most servers speak it."""

import math
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from moot.providers.http.formats.base import (
    ASK_FOR_JSON,
    CACHE_MARK,
    Ending,
    Wire,
    arguments_object,
    arguments_text,
    count,
    declaration,
    named_schema,
)
from moot.providers.http.framing import Json
from moot_actors.calls.model import Message, ModelError, Reply, ToolCall, ToolResult, Usage, UserMessage

_ENDINGS: dict[str, Ending] = {
    "length": "truncated",
    "model_length": "truncated",
    "model_context_window_exceeded": "truncated",
    "max_tokens": "truncated",
    "content_filter": "refused",
    "sensitive": "refused",
    "refusal": "refused",
}
_FAILED_ENDINGS = ("error", "abort", "aborted", "insufficient_system_resource", "network_error")
_REASONING_FIELDS = ("reasoning_content", "reasoning")


@dataclass
class _PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)


class ChatCompletions(Wire):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._reasoning: dict[str, list[str]] = {}
        self._reasoning_details: list[Json] = []
        self._detail_pieces: dict[tuple[int, str], list[str]] = {}
        self._thinking_parts: list[Json] = []
        self._calls: list[_PartialCall] = []
        self._call_at: dict[int | None, _PartialCall] = {}
        self._usage: Usage | None = None

    def url(self) -> str:
        return self.endpoint.url(f"{self.endpoint.base_path}/chat/completions")

    def body(self) -> Json:
        request, quirks = self.request, self.endpoint.quirks
        cap = "max_tokens" if self.features.use("max_tokens") else "max_completion_tokens"
        body: Json = {
            "model": self.model,
            "stream": self.features.use("streaming"),
            cap: request.max_output_tokens,
        }
        system = request.system
        if body["stream"] and quirks.stream_options and self.features.use("stream_options"):
            body["stream_options"] = {"include_usage": True}
        if quirks.json_schema and (schema := self.strict_schema()):
            body["response_format"] = {"type": "json_schema", "json_schema": named_schema(schema)}
        elif quirks.json_object and self.json_mode():
            body["response_format"] = {"type": "json_object"}
            if "json" not in (system or request.messages[0].text).lower():
                system = f"{system}\n\n{ASK_FOR_JSON}".lstrip()
        if quirks.routes and "response_format" in body:
            body["provider"] = {"require_parameters": True}
        if request.tools:
            body["tools"] = [{"type": "function", "function": declaration(tool)} for tool in request.tools]
        if level := self.effort_level(quirks.top_effort):
            body |= {"reasoning": {"effort": level}} if quirks.routes else {"reasoning_effort": level}
        opening = [{"role": "system", "content": system}] if system else []
        messages = list(map(_message, request.messages))
        self.set_cache_breakpoints(body, messages[0], "text")
        if quirks.routes:
            self._mark_for_caching(body, messages)
        if quirks.needs_reasoning and request.tools:
            messages = [{"reasoning_content": "", **m} if m["role"] == "assistant" else m for m in messages]
        return body | {"messages": [*opening, *messages]}

    def _mark_for_caching(self, body: Json, messages: list[Json]) -> None:
        """Claude and Qwen cache only what is marked. That costs extra, so mark only what is sent again."""
        request = self.request
        is_claude, is_qwen = "anthropic/" in self.model, "qwen/" in self.model
        if not (
            (is_claude or is_qwen) and (request.tools or request.shared) and self.features.use("caching")
        ):
            return
        mark = {"cache_control": CACHE_MARK}
        if request.shared:
            messages[0]["content"] = self.marked_opening(mark)
        if request.tools and is_claude:
            body |= mark
        elif request.tools and isinstance(text := messages[-1]["content"], str) and text:
            # Qwen takes a mark only on a block, so the history is marked at its end.
            messages[-1] = {**messages[-1], "content": [{"type": "text", "text": text, **mark}]}

    def read(self, event: Json) -> str | None:
        groq = event.get("x_groq") or {}
        self.raise_reported_error(groq)
        if usage := event.get("usage") or groq.get("usage"):
            self._usage = _usage(usage)
        if not event.get("choices"):
            return None
        choice = event["choices"][0]
        self.raise_reported_error(choice)
        reason = choice.get("finish_reason")
        if reason in _FAILED_ENDINGS:
            raise ModelError("unavailable", f"{self.endpoint.host} aborted the reply ({reason})")
        # Some servers write both fields, with null for the one that does not apply.
        whole = choice.get("message") if choice.get("delta") is None else None
        if reason or whole is not None:
            self.ending = _ENDINGS.get(reason, "complete")
        return self._read_delta(whole or choice.get("delta") or {})

    def _read_delta(self, delta: Json) -> str | None:
        text = delta.get("content") or ""
        other_output = False
        if isinstance(text, list):
            thinking = [part for part in text if part.get("type") == "thinking"]
            self._thinking_parts += thinking
            other_output = bool(thinking)
            text = "".join(part["text"] for part in text if part.get("type") in ("text", "output_text"))
        self._text.append(text)
        for name in _REASONING_FIELDS:
            if isinstance(delta.get(name), str):
                self._reasoning.setdefault(name, []).append(delta[name])
                other_output |= bool(delta[name])
        for detail in delta.get("reasoning_details") or ():
            self._read_reasoning_detail(detail)
            other_output = True
        for fragment in delta.get("tool_calls") or ():
            self._read_call(fragment)
            other_output = True
        if delta.get("refusal"):
            self._refusal.append(delta["refusal"])
            other_output = True
        return text if text or other_output else None

    def _read_reasoning_detail(self, detail: Json) -> None:
        """OpenRouter streams a block in pieces, and its signature is good only for the whole."""
        last = self._reasoning_details[-1] if self._reasoning_details else {}
        prose = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if prose and all(last.get(name) == detail.get(name) for name in ("type", "index")):
            place = len(self._reasoning_details) - 1
            pieces = self._detail_pieces.setdefault((place, prose), [last.get(prose) or ""])
            pieces.append(detail.get(prose) or "")
            last |= {name: value for name, value in detail.items() if value}
        else:
            self._reasoning_details.append(detail)

    def _read_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index, call_id, name = fragment.get("index"), fragment.get("id"), function.get("name")
        call = self._call_at.get(index)
        # Some servers leave out the index, or give every call the same one.
        if call is None or (name and call.name and (call_id != call.id if call_id else index is None)):
            call = self._call_at[index] = _PartialCall()
            self._calls.append(call)
        call.id = call.id or str(call_id or "")
        call.name = call.name or str(name or "")
        if function.get("arguments"):
            call.arguments.append(arguments_text(function["arguments"]))
        if "extra_content" in fragment:
            call.extra["extra_content"] = fragment["extra_content"]

    def reply(self, ending: Ending) -> Reply:
        text = "".join(self._text)
        calls = tuple(
            ToolCall(call.id or self.invented_call_id(place), call.name, "".join(call.arguments) or "{}")
            for place, call in enumerate(self._calls)
        )
        native = _assistant(text, calls)
        for sent, call in zip(native.get("tool_calls", ()), self._calls, strict=True):
            sent |= call.extra
        if self.endpoint.quirks.replays_reasoning:
            native |= {name: "".join(pieces) for name, pieces in self._reasoning.items()}
            for (place, prose), pieces in self._detail_pieces.items():
                self._reasoning_details[place][prose] = "".join(pieces)
            if self._reasoning_details:
                native["reasoning_details"] = self._reasoning_details
            if self._thinking_parts:
                native["content"] = self._thinking_parts + ([{"type": "text", "text": text}] if text else [])
        if self._refusal:
            return Reply("".join(self._refusal), (), "refused", self._usage)
        return Reply(text, calls, ending, self._usage, native)


def _message(message: Message) -> Json:
    match message:
        case UserMessage():
            return {"role": "user", "content": message.text}
        case ToolResult():
            return {"role": "tool", "tool_call_id": message.call.id, "content": message.text}
        case Reply():
            return message.native or _assistant(message.text, message.tool_calls)


def _assistant(text: str, calls: tuple[ToolCall, ...]) -> Json:
    message: Json = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _sendable(call)}}
            for call in calls
        ]
    return message


def _sendable(call: ToolCall) -> str:
    """Servers that parse the history reject all of it over one call's malformed arguments."""
    return call.arguments if arguments_object(call.arguments) else "{}"


def _usage(usage: Any) -> Usage:
    prompt = count(usage, "prompt_tokens")
    cached = count(usage, "prompt_tokens_details", "cached_tokens") or count(usage, "prompt_cache_hit_tokens")
    return Usage(
        # A count below its cached part must have left that part out.
        input_tokens=prompt if prompt >= cached else prompt + cached,
        # xAI counts reasoning only in the total.
        output_tokens=max(count(usage, "completion_tokens"), count(usage, "total_tokens") - prompt),
        cache_read_tokens=cached,
        cache_write_tokens=count(usage, "prompt_tokens_details", "cache_write_tokens"),
        usd=_stated_cost(usage),
    )


def _stated_cost(usage: Json) -> Decimal | None:
    cost = _usd(usage.get("cost"))
    if usage.get("is_byok") is not True:
        return cost
    # With the account's own vendor key, `cost` is only OpenRouter's fee, and the vendor bills the rest.
    upstream = _usd((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    return upstream + (cost or 0) if upstream else None


def _usd(value: Any) -> Decimal | None:
    return Decimal(str(value)) if type(value) in (int, float) and 0 <= value < math.inf else None
