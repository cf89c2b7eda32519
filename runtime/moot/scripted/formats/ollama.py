"""Ollama's own API."""

from moot.scripted.formats.base import Prompt, Turn, pieces
from moot.scripted.script import Call, Json, Message


def parse(body: Json) -> Prompt:
    system, messages = [], []
    for message in body["messages"]:
        text = message.get("content", "")
        if message["role"] == "system":
            system.append(text)
            continue
        functions = [call["function"] for call in message.get("tool_calls") or ()]
        calls = tuple(Call(function["name"], function["arguments"]) for function in functions)
        messages.append(Message(message["role"], text, calls))
    schema = body["format"] if isinstance(body.get("format"), dict) else None
    tools = [tool["function"]["name"] for tool in body.get("tools") or ()]
    return Prompt("\n".join(system), messages, tools, schema)


def whole(turn: Turn) -> Json:
    return _line(turn, content=turn.text, thinking=turn.reasoning, tool_calls=_calls(turn)) | _ending(turn)


def events(turn: Turn) -> list[Json]:
    return [
        *(_line(turn, thinking=piece) for piece in pieces(turn.reasoning)),
        *(_line(turn, content=piece) for piece in pieces(turn.text)),
        *(_line(turn, tool_calls=[call]) for call in _calls(turn)),
        _line(turn) | _ending(turn),
    ]


def error(code: int, message: str) -> Json:
    return {"error": message}


def _line(turn: Turn, **fields: object) -> Json:
    message = {"role": "assistant", "content": "", **fields}
    return {"model": turn.model, "created_at": "1970-01-01T00:00:00Z", "message": message, "done": False}


def _calls(turn: Turn) -> list[Json]:
    return [{"function": {"name": call.name, "arguments": call.arguments}} for call in turn.calls]


def _ending(turn: Turn) -> Json:
    ending: Json = {"done": True, "done_reason": "length" if turn.ending == "truncated" else "stop"}
    if usage := turn.usage:
        ending |= {"prompt_eval_count": usage.input_tokens, "eval_count": usage.output_tokens}
    return ending
