"""Who made a model. Models of one maker share blind spots, so selection spreads over families."""

import re

# In order of preference, for choosing from a gateway's long list.
_MODEL_NAMES = {
    "anthropic": r"claude|sonnet|opus|haiku",
    "openai": r"(?:chat)?gpt|codex|o[1-9](?!\d)",
    "google": r"gemini|(?:code)?gemma",
    "xai": r"grok",
    "deepseek": r"deepseek",
    "qwen": r"qwen|qwq",
    "moonshot": r"kimi",
    "zhipu": r"(?:chat)?glm",
    "mistral": r"(?:mi|mini|magi|code|dev)stral|[mp]ixtral",
    "minimax": r"minimax",
    "meta": r"(?:code)?llama",
    "microsoft": r"phi",
}
KNOWN_FAMILIES = tuple(_MODEL_NAMES)

_ANY_NAME = re.compile(
    "|".join(f"(?<![a-z])(?P<{family}>{names})(?![a-z])" for family, names in _MODEL_NAMES.items())
)
_VENDORS = {
    **{family: family for family in KNOWN_FAMILIES},
    "gemini": "google",
    "x-ai": "xai",
    "moonshotai": "moonshot",
    "zai": "zhipu",
}


def family_of(provider_id: str, model_id: str) -> str:
    """The provider's if that is a vendor, else the first maker that the model's name mentions."""
    if vendor := _VENDORS.get(provider_id.lower()):
        return vendor
    name = model_id.lower().rpartition("/")[2]
    if (known := _ANY_NAME.search(name)) and known.lastgroup:
        return known.lastgroup
    # Sizes and versions of an unknown model are one family. "default" says nothing about a model.
    stem = re.match(r"[^\W\d_]+", name)
    return stem[0] if stem and name != "default" else provider_id.lower()
