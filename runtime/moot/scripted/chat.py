"""The server side of OpenAI's Chat Completions."""

from moot.scripted.script import Call, Json, Message
from moot.scripted.wire import (
    Completion,
    ParsedBody,
    WireFormat,
    arguments_text,
    parsed_call,
    pieces,
    text_of,
)

_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error"}


def parse(body: Json) -> ParsedBody:
    """Read a request's body."""
    system, messages = [], []
    for message in body["messages"]:
        text = text_of(message.get("content"))
        if message["role"] in ("system", "developer"):
            system.append(text)
            continue
        calls = tuple(
            parsed_call(call["function"]["name"], call["function"]["arguments"], call["id"])
            for call in message.get("tool_calls") or ()
        )
        messages.append(Message(message["role"], text, calls))
    named = body.get("response_format", {}).get("json_schema", {})
    tools = [tool["function"]["name"] for tool in body.get("tools", ())]
    return ParsedBody("\n".join(system), messages, tools, named.get("schema"), named.get("name"))


def whole(completion: Completion) -> Json:
    """Return a completion as one response body."""
    message: Json = {"role": "assistant", "content": completion.text or None}
    if completion.reasoning:
        message["reasoning_content"] = completion.reasoning
    if completion.calls:
        message["tool_calls"] = [_call(call, arguments_text(call)) for call in completion.calls]
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(completion)}
    return _envelope(completion, "chat.completion") | {"choices": [choice]} | _usage(completion)


def events(completion: Completion) -> list[Json]:
    """Return a completion as the events of a stream."""
    deltas: list[Json] = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": piece} for piece in pieces(completion.reasoning)]
    deltas += [{"content": piece} for piece in pieces(completion.text)]
    for index, call in enumerate(completion.calls):
        deltas.append({"tool_calls": [{"index": index, **_call(call, "")}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
            for piece in pieces(arguments_text(call))
        ]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    last = {"index": 0, "delta": {}, "finish_reason": _finish_reason(completion)}
    envelope = _envelope(completion, "chat.completion.chunk")
    chunks = [envelope | {"choices": [choice]} for choice in (*choices, last)]
    return [*chunks, envelope | {"choices": []} | _usage(completion)] if completion.usage else chunks


def error(code: int, message: str) -> Json:
    """Return the body of an error response."""
    kind = _ERROR_TYPES.get(code, "server_error" if code >= 500 else "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def _envelope(completion: Completion, kind: str) -> Json:
    return {"id": f"chatcmpl-{completion.id}", "object": kind, "created": 0, "model": completion.model}


def _call(call: Call, arguments: str) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _finish_reason(completion: Completion) -> str:
    complete = "tool_calls" if completion.calls else "stop"
    return {"complete": complete, "truncated": "length", "refused": "content_filter"}[completion.ending]


def _usage(completion: Completion) -> Json:
    if (usage := completion.usage) is None:
        return {}
    counts: Json = {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {
            "cached_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
    }
    return {"usage": counts if usage.usd is None else counts | {"cost": float(usage.usd)}}


CHAT_COMPLETIONS = WireFormat(
    kind="openai-compatible",
    base_path="/v1",
    generation_path="/v1/chat/completions",
    parse=parse,
    whole=whole,
    events=events,
    error=error,
    stream_end=b"data: [DONE]\n\n",
)
