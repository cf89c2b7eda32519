"""Google's generateContent."""

import re
from urllib.parse import quote

from moot.providers.http.endpoint import Endpoint
from moot.providers.http.failures import quoted
from moot.providers.http.formats.base import (
    THINKING_BUDGETS,
    Ending,
    Wire,
    arguments_object,
    arguments_text,
    count,
    declaration,
    key_headers,
    turns,
)
from moot.providers.http.framing import Json
from moot_actors.calls.model import ModelError, Reply, ToolCall, ToolResult, Usage, UserMessage

_ENDINGS: dict[str, Ending] = {
    "STOP": "complete",
    "MAX_TOKENS": "truncated",
    "CONTINUATION": "truncated",
    "SAFETY": "refused",
    "RECITATION": "refused",
    "PROHIBITED_CONTENT": "refused",
    "BLOCKLIST": "refused",
    "SPII": "refused",
}
# Gemini's stand-in for the signature of a call that it did not make.
_UNSIGNED = "skip_thought_signature_validator"


def api_path(endpoint: Endpoint) -> str:
    """Base URLs are written both with and without the version."""
    path = endpoint.base_path
    return path if re.search(r"/v\d\w*(/|$)", path) else f"{path}/v1beta"


class GenerateContent(Wire):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._parts: list[Json] = []
        self._usage: Usage | None = None

    @staticmethod
    def auth(endpoint: Endpoint) -> dict[str, str]:
        return key_headers(endpoint, "x-goog-api-key")

    def url(self) -> str:
        model = quote(self.model.removeprefix("models/"), safe="")
        return self.endpoint.url(f"{api_path(self.endpoint)}/models/{model}:streamGenerateContent", "alt=sse")

    def body(self) -> Json:
        request = self.request
        config: Json = {"maxOutputTokens": request.max_output_tokens}
        body: Json = {"contents": self._contents(), "generationConfig": config}
        if request.system:
            body["systemInstruction"] = {"parts": [{"text": request.system}]}
        if request.tools:
            declarations = [declaration(tool, "parametersJsonSchema") for tool in request.tools]
            body["tools"] = [{"functionDeclarations": declarations}]
        if schema := self.strict_schema():
            config |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
        elif self.json_mode():
            config["responseMimeType"] = "application/json"
        if request.effort and (level := self.effort_level()):
            budget = min(THINKING_BUDGETS[request.effort], request.max_output_tokens * 3 // 4)
            takes_budget = "gemini-2" in self.model
            config["thinkingConfig"] = (
                {"thinkingBudget": budget} if takes_budget else {"thinkingLevel": level.upper()}
            )
        return body

    def _contents(self) -> list[Json]:
        contents = []
        given_ids: set[str] = set()
        for turn in turns(self.request.messages):
            if not isinstance(turn, Reply):
                contents.append(
                    {"role": "user", "parts": [_input_part(message, given_ids) for message in turn]}
                )
            elif parts := turn.native or _model_parts(turn):
                contents.append({"role": "model", "parts": parts})
                given_ids = {part["functionCall"].get("id") for part in parts if "functionCall" in part}
        return contents

    def read(self, event: Json) -> str | None:
        if usage := event.get("usageMetadata"):
            self._usage = Usage(
                input_tokens=count(usage, "promptTokenCount"),
                output_tokens=count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount"),
                cache_read_tokens=count(usage, "cachedContentTokenCount"),
            )
        if (event.get("promptFeedback") or {}).get("blockReason"):
            self.ending = "refused"
        if not event.get("candidates"):
            return None
        candidate = event["candidates"][0]
        if reason := candidate.get("finishReason"):
            if reason not in _ENDINGS:
                raise ModelError("invalid", f"the model stopped with {quoted(self.endpoint, reason)}")
            self.ending = _ENDINGS[reason]
        parts = [part for part in (candidate.get("content") or {}).get("parts") or () if any(part.values())]
        self._parts += parts
        return _text(parts) if parts else None

    def reply(self, ending: Ending) -> Reply:
        called = [part["functionCall"] for part in self._parts if "functionCall" in part]
        calls = tuple(
            ToolCall(
                str(call.get("id") or self.invented_call_id(place)),
                str(call["name"]),
                arguments_text(call.get("args")),
            )
            for place, call in enumerate(called)
        )
        return Reply(_text(self._parts), calls, ending, self._usage, self._parts)


def _text(parts: list[Json]) -> str:
    return "".join(part.get("text", "") for part in parts if not part.get("thought"))


def _model_parts(reply: Reply) -> list[Json]:
    said: list[Json] = [{"text": reply.text}] if reply.text else []
    return said + [
        {
            "functionCall": {"name": call.name, "args": arguments_object(call.arguments)},
            "thoughtSignature": _UNSIGNED,
        }
        for call in reply.tool_calls
    ]


def _input_part(message: UserMessage | ToolResult, given_ids: set[str]) -> Json:
    if isinstance(message, UserMessage):
        return {"text": message.text}
    response = {
        "name": message.call.name,
        "response": {"error" if message.is_error else "output": message.text},
    }
    if message.call.id in given_ids:
        response["id"] = message.call.id
    return {"functionResponse": response}
