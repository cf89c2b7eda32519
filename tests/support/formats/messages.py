"""Anthropic's Messages."""

from collections.abc import Iterator

from moot.scripted.script import Call, Json, Message
from moot.scripted.wire import Completion, ParsedBody, arguments_text, pieces, text_of
from moot_actors.calls.model import Usage
from support.formats.signing import signature

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def parse(body: Json) -> ParsedBody:
    system = [text_of(body.get("system"))]
    messages = []
    for message in body["messages"]:
        content = message["content"]
        if message["role"] == "system":
            system.append(text_of(content))
            continue
        blocks = content if isinstance(content, list) else []
        results = [block for block in blocks if block["type"] == "tool_result"]
        messages += [Message("tool", text_of(result.get("content"))) for result in results]
        calls = tuple(
            Call(use["name"], use["input"], use["id"]) for use in blocks if use["type"] == "tool_use"
        )
        if text_of(content) or not results:
            messages.append(Message(message["role"], text_of(content), calls))
    schema = body.get("output_config", {}).get("format", {}).get("schema")
    return ParsedBody("\n".join(system), messages, [tool["name"] for tool in body.get("tools", ())], schema)


def whole(completion: Completion) -> Json:
    usage = completion.usage or Usage()
    complete = "tool_use" if completion.calls else "end_turn"
    return {
        "id": f"msg_{completion.id}",
        "type": "message",
        "role": "assistant",
        "model": completion.model,
        "content": [block for block, _, _ in _blocks(completion)],
        "stop_reason": {"complete": complete, "truncated": "max_tokens", "refused": "refusal"}[
            completion.ending
        ],
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
            "cache_read_input_tokens": usage.cache_read_tokens,
            "cache_creation_input_tokens": usage.cache_write_tokens,
            "output_tokens": usage.output_tokens,
        },
    }


def events(completion: Completion) -> list[Json]:
    message = whole(completion)
    begun: Json = message | {
        "content": [],
        "stop_reason": None,
        "usage": message["usage"] | {"output_tokens": 0},
    }
    stream: list[Json] = [{"type": "message_start", "message": begun}, {"type": "ping"}]
    for index, (block, emptied, deltas) in enumerate(_blocks(completion)):
        stream.append({"type": "content_block_start", "index": index, "content_block": block | emptied})
        stream += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        stream.append({"type": "content_block_stop", "index": index})
    ending = {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": message["usage"]["output_tokens"]},
    }
    return [*stream, ending, {"type": "message_stop"}]


def error(code: int, message: str) -> Json:
    return {"type": "error", "error": {"type": _ERROR_TYPES.get(code, "api_error"), "message": message}}


def _blocks(completion: Completion) -> Iterator[tuple[Json, Json, list[Json]]]:
    """Each whole block, its fields as a stream starts them, and the deltas that fill them."""
    if completion.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(completion.reasoning)]
        yield (
            {"type": "thinking", "thinking": completion.reasoning, "signature": signature(completion)},
            {"thinking": "", "signature": ""},
            [*deltas, {"type": "signature_delta", "signature": signature(completion)}],
        )
    if completion.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(completion.text)]
        yield {"type": "text", "text": completion.text}, {"text": ""}, deltas
    for call in completion.calls:
        deltas = [
            {"type": "input_json_delta", "partial_json": piece} for piece in pieces(arguments_text(call))
        ]
        yield (
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments},
            {"input": {}},
            deltas,
        )
