"""OpenAI's Responses."""

from collections.abc import Iterator
from dataclasses import replace

from moot.scripted.chat import error as error
from moot.scripted.script import Json, Message
from moot.scripted.wire import Completion, ParsedBody, arguments_text, parsed_call, pieces, text_of
from support.formats.signing import signature

_INCOMPLETE = {"truncated": "max_output_tokens", "refused": "content_filter"}


def parse(body: Json) -> ParsedBody:
    system = [body["instructions"]] if body.get("instructions") else []
    messages: list[Message] = []
    given = body["input"]
    items: list[Json] = [{"role": "user", "content": given}] if isinstance(given, str) else given
    for item in items:
        match item.get("type", "message"):
            case "message" if item["role"] in ("system", "developer"):
                system.append(text_of(item["content"]))
            case "message":
                messages.append(Message(item["role"], text_of(item["content"])))
            case "function_call":
                follows_reply = messages and messages[-1].role == "assistant"
                reply = messages.pop() if follows_reply else Message("assistant", "")
                call = parsed_call(item["name"], item["arguments"], item["call_id"])
                messages.append(replace(reply, tool_calls=(*reply.tool_calls, call)))
            case "function_call_output":
                messages.append(Message("tool", text_of(item["output"])))
    named = (body.get("text") or {}).get("format", {})
    tools = [tool.get("name", tool["type"]) for tool in body.get("tools", ())]
    return ParsedBody("\n".join(system), messages, tools, named.get("schema"), named.get("name"))


def whole(completion: Completion) -> Json:
    reason = _INCOMPLETE.get(completion.ending)
    return {
        "id": f"resp_{completion.id}",
        "object": "response",
        "created_at": 0,
        "model": completion.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "error": None,
        "output": list(_items(completion)),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": completion.usage
        and {
            "input_tokens": completion.usage.input_tokens,
            "input_tokens_details": {
                "cached_tokens": completion.usage.cache_read_tokens,
                "cache_write_tokens": completion.usage.cache_write_tokens,
            },
            "output_tokens": completion.usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": completion.usage.input_tokens + completion.usage.output_tokens,
        },
    }


def events(completion: Completion) -> list[Json]:
    response = whole(completion)
    begun: Json = response | {
        "status": "in_progress",
        "incomplete_details": None,
        "output": [],
        "usage": None,
    }
    stream: list[Json] = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(response["output"]):
        stream += [event | {"output_index": index} for event in _item_events(item)]
    stream.append({"type": f"response.{response['status']}", "response": response})
    return [event | {"sequence_number": number} for number, event in enumerate(stream)]


def _items(completion: Completion) -> Iterator[Json]:
    if completion.reasoning:
        summary = [{"type": "summary_text", "text": completion.reasoning}]
        yield {
            "type": "reasoning",
            "id": f"rs_{completion.id}",
            "summary": summary,
            "encrypted_content": signature(completion),
        }
    if completion.text:
        yield {
            "type": "message",
            "id": f"msg_{completion.id}",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": completion.text, "annotations": []}],
        }
    for call in completion.calls:
        yield {
            "type": "function_call",
            "id": f"fc_{call.id}",
            "call_id": call.id,
            "name": call.name,
            "arguments": arguments_text(call),
            "status": "completed",
        }


def _item_events(item: Json) -> Iterator[Json]:
    place: Json = {"item_id": item["id"]}
    added = "response.output_item.added"
    if item["type"] == "reasoning":
        yield {"type": added, "item": item | {"summary": [], "encrypted_content": None}}
        kind, text = "reasoning_summary_text", item["summary"][0]["text"]
        place["summary_index"] = 0
        yield {
            "type": "response.reasoning_summary_part.added",
            "part": item["summary"][0] | {"text": ""},
        } | place
    elif item["type"] == "message":
        yield {"type": added, "item": item | {"content": [], "status": "in_progress"}}
        kind, text = "output_text", item["content"][0]["text"]
        place["content_index"] = 0
        yield {"type": "response.content_part.added", "part": item["content"][0] | {"text": ""}} | place
        place["logprobs"] = []
    else:
        yield {"type": added, "item": item | {"arguments": "", "status": "in_progress"}}
        kind, text = "function_call_arguments", item["arguments"]
    for piece in pieces(text):
        yield {"type": f"response.{kind}.delta", "delta": piece} | place
    yield {"type": "response.output_item.done", "item": item}
