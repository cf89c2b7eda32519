"""Which path means what: a generation in one of the formats, or a list of models."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from moot.providers.http.presets import Kind
from moot.scripted.formats import chat, gemini, messages, ollama, responses
from moot.scripted.formats.base import Format
from moot.scripted.script import Json, Request

CONTEXT_TOKENS = 200_000
OUTPUT_TOKENS = 32_000

FORMATS: dict[Kind, Format] = {
    "openai-compatible": chat,
    "openai": responses,
    "anthropic": messages,
    "gemini": gemini,
    "ollama": ollama,
}
BASE_PATHS: dict[Kind, str] = {
    "openai-compatible": "/v1",
    "openai": "/v1",
    "anthropic": "",
    "gemini": "/v1beta",
    "ollama": "",
}
_GENERATION_PATHS: dict[Kind, str] = {
    "openai-compatible": r"/v1/chat/completions",
    "openai": r"/v1/responses",
    "anthropic": r"/v1/messages",
    "gemini": r"/v1(?:beta)?/models/(?P<model>.+):(?:streamG|g)enerateContent",
    "ollama": r"/api/chat",
}


def generation_request(target: str, headers: Mapping[str, str], body: Json) -> Request | None:
    for kind, pattern in _GENERATION_PATHS.items():
        if found := re.search(rf"{pattern}(\?|$)", target):
            prompt = FORMATS[kind].parse(body)
            return Request(
                kind=kind,
                model=unquote(found["model"]) if kind == "gemini" else body["model"],
                system=prompt.system,
                messages=tuple(prompt.messages),
                tools=tuple(prompt.tools),
                schema=prompt.schema,
                schema_name=prompt.schema_name or (prompt.schema or {}).get("title"),
                path=target,
                headers=headers,
                body=body,
            )
    return None


def wants_stream(request: Request) -> bool:
    if request.kind == "gemini":
        return ":streamGenerateContent" in request.path
    return bool(request.body.get("stream", request.kind == "ollama"))


def description(target: str, headers: Mapping[str, str], models: Sequence[str]) -> Json | None:
    """The answer to a question about the server's models."""
    match target.partition("?")[0]:
        case "/v1/models" if "anthropic-version" in headers:
            facts = {
                "type": "model",
                "lifecycle": "active",
                "created_at": "1970-01-01T00:00:00Z",
                "max_input_tokens": CONTEXT_TOKENS,
                "max_tokens": OUTPUT_TOKENS,
            }
            return {
                "data": [{"id": name, "display_name": name, **facts} for name in models],
                "has_more": False,
            }
        case "/v1/models" if "x-goog-api-key" not in headers:
            listed = [
                {"id": name, "object": "model", "created": 0, "owned_by": "scripted"} for name in models
            ]
            return {"object": "list", "data": listed}
        case "/v1beta/models" | "/v1/models":
            facts = {
                "inputTokenLimit": CONTEXT_TOKENS,
                "outputTokenLimit": OUTPUT_TOKENS,
                "supportedGenerationMethods": ["generateContent"],
            }
            return {"models": [{"name": f"models/{name}", **facts} for name in models]}
        case "/api/tags":
            return {"models": [{"name": name, "model": name} for name in models]}
        case "/api/show":
            facts = {"general.architecture": "llama", "llama.context_length": CONTEXT_TOKENS}
            return {"capabilities": ["completion", "tools"], "model_info": facts}
    return None
