"""OpenAI's Chat Completions."""

from moot.scripted.formats.base import Prompt, Turn, arguments_text, parsed_call, pieces, text_of
from moot.scripted.script import Call, Json, Message

_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error"}


def parse(body: Json) -> Prompt:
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
    return Prompt("\n".join(system), messages, tools, named.get("schema"), named.get("name"))


def whole(turn: Turn) -> Json:
    message: Json = {"role": "assistant", "content": turn.text or None}
    if turn.reasoning:
        message["reasoning_content"] = turn.reasoning
    if turn.calls:
        message["tool_calls"] = [_call(call, arguments_text(call)) for call in turn.calls]
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(turn)}
    return _envelope(turn, "chat.completion") | {"choices": [choice]} | _usage(turn)


def events(turn: Turn) -> list[Json]:
    deltas: list[Json] = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": piece} for piece in pieces(turn.reasoning)]
    deltas += [{"content": piece} for piece in pieces(turn.text)]
    for index, call in enumerate(turn.calls):
        deltas.append({"tool_calls": [{"index": index, **_call(call, "")}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
            for piece in pieces(arguments_text(call))
        ]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    last = {"index": 0, "delta": {}, "finish_reason": _finish_reason(turn)}
    envelope = _envelope(turn, "chat.completion.chunk")
    chunks = [envelope | {"choices": [choice]} for choice in (*choices, last)]
    return [*chunks, envelope | {"choices": []} | _usage(turn)] if turn.usage else chunks


def error(code: int, message: str) -> Json:
    kind = _ERROR_TYPES.get(code, "server_error" if code >= 500 else "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def _envelope(turn: Turn, kind: str) -> Json:
    return {"id": f"chatcmpl-{turn.id}", "object": kind, "created": 0, "model": turn.model}


def _call(call: Call, arguments: str) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _finish_reason(turn: Turn) -> str:
    complete = "tool_calls" if turn.calls else "stop"
    return {"complete": complete, "truncated": "length", "refused": "content_filter"}[turn.ending]


def _usage(turn: Turn) -> Json:
    if (usage := turn.usage) is None:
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
