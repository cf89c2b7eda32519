"""The providers that Moot knows by name."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal
from urllib.parse import urlsplit

Kind = Literal["openai-compatible", "openai", "anthropic", "gemini", "ollama"]


@dataclass(frozen=True)
class Quirks:
    """How a server differs from others of its format."""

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
    bearer: bool = False
    """Whether the key goes in `Authorization`, whatever the format."""
    key_header: str | None = None
    """A further header in which it takes a fixed key."""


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
    host_variables: tuple[str, ...] = ()
    """The first that is set fills the `{}` in `base_url`: a region, or the name of a resource."""

    @property
    def is_cloud(self) -> bool:
        """A cloud's address depends on the account, and it does not list the models that one can call."""
        return "{}" in self.base_url


_CHAT: Kind = "openai-compatible"
_AWS_REGION = ("AWS_REGION", "AWS_DEFAULT_REGION")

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
        Preset(
            "azure",
            "openai",
            "https://{}.openai.azure.com/openai/v1",
            ("AZURE_OPENAI_API_KEY",),
            "AZURE_OPENAI_ENDPOINT",
            quirks=Quirks(key_header="api-key"),
        ),
        Preset(
            "azure-anthropic",
            "anthropic",
            "https://{}.services.ai.azure.com/anthropic",
            ("ANTHROPIC_FOUNDRY_API_KEY",),
            "ANTHROPIC_FOUNDRY_BASE_URL",
            host_variables=("ANTHROPIC_FOUNDRY_RESOURCE",),
        ),
        Preset(
            "bedrock",
            "anthropic",
            "https://bedrock-mantle.{}.api.aws/anthropic",
            ("AWS_BEARER_TOKEN_BEDROCK",),
            "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
            quirks=Quirks(bearer=True),
            host_variables=_AWS_REGION,
        ),
        Preset(
            "bedrock-openai",
            "openai",
            "https://bedrock-mantle.{}.api.aws/openai/v1",
            ("AWS_BEARER_TOKEN_BEDROCK",),
            "AWS_BEDROCK_BASE_URL",
            host_variables=_AWS_REGION,
        ),
        Preset("ollama", "ollama", "http://localhost:11434", url_variable="OLLAMA_HOST", local=True),
        Preset("llama.cpp", _CHAT, "http://localhost:8080/v1", local=True),
        Preset("vllm", _CHAT, "http://localhost:8000/v1", local=True),
        Preset("lmstudio", _CHAT, "http://localhost:1234/v1", local=True, quirks=Quirks(json_object=False)),
    )
}


def preset_at(base_url: str) -> Preset | None:
    """Return the vendor at this address. A port on this machine says nothing about what listens there."""
    url = urlsplit(base_url)
    for preset in PRESETS.values():
        usual = urlsplit(preset.base_url)
        if preset.local or not fnmatchcase(url.hostname or "", usual.netloc.replace("{}", "*")):
            continue
        if not preset.is_cloud or url.path.startswith(usual.path):  # A cloud's host serves several formats.
            return preset
    return None
