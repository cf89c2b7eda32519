"""Google's generateContent."""

from moot.scripted.script import Call, Json, Message
from moot.scripted.wire import Completion, ParsedBody, pieces, text_of
from support.formats.signing import signature

_FINISH_REASONS = {"complete": "STOP", "truncated": "MAX_TOKENS", "refused": "SAFETY"}
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def parse(body: Json) -> ParsedBody:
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
    return ParsedBody(system, messages, tools, body.get("generationConfig", {}).get("responseJsonSchema"))


def whole(completion: Completion) -> Json:
    return _last(completion, _parts(completion))


def events(completion: Completion) -> list[Json]:
    parts = _parts(completion)
    return [*(_response(completion, [part]) for part in parts), _last(completion, [{"text": ""}])]


def error(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message, "status": _STATUSES.get(code, "INTERNAL")}}


def _parts(completion: Completion) -> list[Json]:
    thoughts = [{"text": piece, "thought": True} for piece in pieces(completion.reasoning)]
    said: list[Json] = [{"text": piece} for piece in pieces(completion.text)]
    called: list[Json] = [
        {"functionCall": {"name": call.name, "args": call.arguments}} for call in completion.calls
    ]
    if called:
        called[0]["thoughtSignature"] = signature(completion)
    return [*thoughts, *said, *called]


def _response(completion: Completion, parts: list[Json]) -> Json:
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    return {"candidates": [candidate], "modelVersion": completion.model, "responseId": completion.id}


def _last(completion: Completion, parts: list[Json]) -> Json:
    response = _response(completion, parts)
    response["candidates"][0]["finishReason"] = _FINISH_REASONS[completion.ending]
    if usage := completion.usage:
        thoughts = usage.output_tokens // 2 if completion.reasoning else 0
        response["usageMetadata"] = {
            "promptTokenCount": usage.input_tokens,
            "cachedContentTokenCount": usage.cache_read_tokens,
            "candidatesTokenCount": usage.output_tokens - thoughts,
            "thoughtsTokenCount": thoughts,
            "totalTokenCount": usage.input_tokens + usage.output_tokens,
        }
    return response
