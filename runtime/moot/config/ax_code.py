"""Reading `ax-code.json`, whose keys are Moot's but for a provider's `npm`."""

import re
from typing import Any

from moot.config.documents import Document

# Any other package is taken to speak Chat Completions, the default kind.
_KIND_OF_PACKAGE = {
    "@ai-sdk/openai-compatible": "openai-compatible",
    "@ai-sdk/openai": "openai",
    "@ai-sdk/anthropic": "anthropic",
    "@ai-sdk/google": "gemini",
    "ollama-ai-provider": "ollama",
    "ollama-ai-provider-v2": "ollama",
}


def translate(document: Document) -> Document:
    providers = document.get("provider")
    if not isinstance(providers, dict):
        return document
    return {**document, "provider": {name: _provider(entry) for name, entry in providers.items()}}


def _provider(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    translated = _respell_variables(entry)
    if kind := _KIND_OF_PACKAGE.get(str(translated.pop("npm", None))):
        translated.setdefault("kind", kind)
    return translated


def _respell_variables(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _respell_variables(inner) for key, inner in value.items()}
    return re.sub(r"\{env:(\w+)\}", r"${\1}", value) if isinstance(value, str) else value
