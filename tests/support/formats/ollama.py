"""Ollama's own API."""

from moot.scripted.script import Call, Json, Message
from moot.scripted.wire import Completion, ParsedBody, pieces


def parse(body: Json) -> ParsedBody:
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
    return ParsedBody("\n".join(system), messages, tools, schema)


def whole(completion: Completion) -> Json:
    return _line(
        completion, content=completion.text, thinking=completion.reasoning, tool_calls=_calls(completion)
    ) | _ending(completion)


def events(completion: Completion) -> list[Json]:
    return [
        *(_line(completion, thinking=piece) for piece in pieces(completion.reasoning)),
        *(_line(completion, content=piece) for piece in pieces(completion.text)),
        *(_line(completion, tool_calls=[call]) for call in _calls(completion)),
        _line(completion) | _ending(completion),
    ]


def error(code: int, message: str) -> Json:
    return {"error": message}


def _line(completion: Completion, **fields: object) -> Json:
    message = {"role": "assistant", "content": "", **fields}
    return {
        "model": completion.model,
        "created_at": "1970-01-01T00:00:00Z",
        "message": message,
        "done": False,
    }


def _calls(completion: Completion) -> list[Json]:
    return [{"function": {"name": call.name, "arguments": call.arguments}} for call in completion.calls]


def _ending(completion: Completion) -> Json:
    ending: Json = {"done": True, "done_reason": "length" if completion.ending == "truncated" else "stop"}
    if usage := completion.usage:
        ending |= {"prompt_eval_count": usage.input_tokens, "eval_count": usage.output_tokens}
    return ending
