"""The providers that Moot knows by name."""

from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

Kind = Literal["openai-compatible", "openai", "anthropic", "gemini", "ollama"]


@dataclass(frozen=True)
class Quirks:
    """Where a Chat Completions server departs from the common form."""

    json_schema: bool = True
    json_object: bool = True
    stream_options: bool = True
    replays_reasoning: bool = True
    """False where a turn that is sent back with its reasoning is rejected."""
    needs_reasoning: bool = False
    """Whether, with tools, each of the model's turns must have `reasoning_content`."""
    top_effort: str | None = None
    """Its level above "high"."""
    routes: bool = False
    """Whether it takes OpenRouter's `provider` and `reasoning` objects."""


@dataclass(frozen=True)
class Preset:
    id: str
    kind: Kind
    base_url: str
    key_variables: tuple[str, ...] = ()
    """The first that is set wins."""
    url_variable: str | None = None
    local: bool = False
    quirks: Quirks = Quirks()


_CHAT: Kind = "openai-compatible"

PRESETS = {
    preset.id: preset
    for preset in (
        Preset("openai", "openai", "https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL"),
        Preset(
            "anthropic",
            "anthropic",
            "https://api.anthropic.com",
            ("ANTHROPIC_API_KEY",),
            "ANTHROPIC_BASE_URL",
        ),
        Preset(
            "gemini",
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta",
            ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
            "GOOGLE_GEMINI_BASE_URL",
        ),
        Preset(
            "openrouter",
            _CHAT,
            "https://openrouter.ai/api/v1",
            ("OPENROUTER_API_KEY",),
            quirks=Quirks(routes=True),
        ),
        Preset(
            "deepseek",
            _CHAT,
            "https://api.deepseek.com",
            ("DEEPSEEK_API_KEY",),
            quirks=Quirks(json_schema=False, needs_reasoning=True, top_effort="max"),
        ),
        Preset(
            "groq",
            _CHAT,
            "https://api.groq.com/openai/v1",
            ("GROQ_API_KEY",),
            quirks=Quirks(replays_reasoning=False),
        ),
        Preset("xai", _CHAT, "https://api.x.ai/v1", ("XAI_API_KEY",)),
        Preset(
            "mistral",
            _CHAT,
            "https://api.mistral.ai/v1",
            ("MISTRAL_API_KEY",),
            quirks=Quirks(stream_options=False),
        ),
        Preset("ollama", "ollama", "http://localhost:11434", url_variable="OLLAMA_HOST", local=True),
        Preset("llama.cpp", _CHAT, "http://localhost:8080/v1", local=True),
        Preset("vllm", _CHAT, "http://localhost:8000/v1", local=True),
        Preset("lmstudio", _CHAT, "http://localhost:1234/v1", local=True, quirks=Quirks(json_object=False)),
    )
}

_BY_HOST = {urlsplit(preset.base_url).hostname: preset for preset in PRESETS.values() if not preset.local}


def preset_at(base_url: str) -> Preset | None:
    """The vendor whose host this is. A port on this machine says nothing about what listens there."""
    return _BY_HOST.get(urlsplit(base_url).hostname)
