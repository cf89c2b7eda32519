"""Google's generateContent."""

from moot.scripted.formats.base import Prompt, Turn, pieces, text_of
from moot.scripted.script import Call, Json, Message

_FINISH_REASONS = {"complete": "STOP", "truncated": "MAX_TOKENS", "refused": "SAFETY"}
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def parse(body: Json) -> Prompt:
    messages = []
    for content in body["contents"]:
        parts = content["parts"]
        results = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
        messages += [Message("tool", "".join(map(str, result.values()))) for result in results]
        called = [part["functionCall"] for part in parts if "functionCall" in part]
        calls = tuple(Call(call["name"], call.get("args", {}), call.get("id", "")) for call in called)
        text = text_of([part for part in parts if not part.get("thought")])
        if text or not results:
            messages.append(Message("assistant" if content.get("role") == "model" else "user", text, calls))
    tools = [
        function["name"]
        for tool in body.get("tools", ())
        for function in tool.get("functionDeclarations", ())
    ]
    system = text_of(body.get("systemInstruction", {}).get("parts"))
    return Prompt(system, messages, tools, body.get("generationConfig", {}).get("responseJsonSchema"))


def whole(turn: Turn) -> Json:
    return _last(turn, _parts(turn))


def events(turn: Turn) -> list[Json]:
    parts = _parts(turn)
    return [*(_response(turn, [part]) for part in parts), _last(turn, [{"text": ""}])]


def error(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message, "status": _STATUSES.get(code, "INTERNAL")}}


def _parts(turn: Turn) -> list[Json]:
    thoughts = [{"text": piece, "thought": True} for piece in pieces(turn.reasoning)]
    said: list[Json] = [{"text": piece} for piece in pieces(turn.text)]
    called: list[Json] = [
        {"functionCall": {"name": call.name, "args": call.arguments}} for call in turn.calls
    ]
    if called:
        called[0]["thoughtSignature"] = turn.signature
    return [*thoughts, *said, *called]


def _response(turn: Turn, parts: list[Json]) -> Json:
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    return {"candidates": [candidate], "modelVersion": turn.model, "responseId": turn.id}


def _last(turn: Turn, parts: list[Json]) -> Json:
    response = _response(turn, parts)
    response["candidates"][0]["finishReason"] = _FINISH_REASONS[turn.ending]
    if usage := turn.usage:
        thoughts = usage.output_tokens // 2 if turn.reasoning else 0
        response["usageMetadata"] = {
            "promptTokenCount": usage.input_tokens,
            "cachedContentTokenCount": usage.cache_read_tokens,
            "candidatesTokenCount": usage.output_tokens - thoughts,
            "thoughtsTokenCount": thoughts,
            "totalTokenCount": usage.input_tokens + usage.output_tokens,
        }
    return response
