"""What a model's name tells: who made it, whether it chats or reasons, and how it ranks in a list."""

import itertools
import re
from collections.abc import Mapping, Set
from decimal import Decimal

from moot_actors.calls.members import Price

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

MAX_MODELS = 8
MAX_PER_FAMILY = 3
# Output prices, in USD a million tokens: what a vendor's everyday model costs, and what should be opted into.
_EVERYDAY_PRICE = Decimal(10)
_PREMIUM_PRICE = Decimal(30)

_NOT_CHAT = re.compile(
    r"embed|rerank|moderation|guard|whisper|transcribe|translate|realtime|audio|image|dall-e|davinci|babbage"
    r"|banana|voxtral|orpheus|minilm|computer-use|:batch|\b(?:tts|live|voice|ocr|bge|sora|veo|lyria|robotics|aqa)\b"
)
_SPECIAL = re.compile(r":free|\b(?:search|research|vision|exp|experimental|auto|agent)\b")
_LIGHT = re.compile(r"\b(?:mini|nano|lite|tiny|small|haiku|luna|gemma|instant|[1-9]b)\b|ministral")
_SNAPSHOT = re.compile(r"-(?:\d{4}-\d\d-\d\d|\d\d-\d{4}|\d{3,}|latest|preview)\b")
_VERSION = re.compile(r"(?<![\d.])(\d\d?)(?:[.-](\d\d?)(?![\db]))?(?![\dbx])")
_REASONING = re.compile(
    r"gpt-(?:[5-9]|oss)|\bo[1-9]\b|claude-[a-z]+-[4-9]|gemini-(?:2\.5|[3-9])|grok-[4-9]"
    r"|deepseek-(?!chat)|magistral|qwen[3-9]"
)


def family_of(provider_id: str, model_id: str) -> str:
    """Return the model's maker. Models of one maker share blind spots, so selection mixes families."""
    if vendor := _VENDORS.get(provider_id.lower()):
        return vendor
    name = model_id.lower().rpartition("/")[2]
    if (known := _ANY_NAME.search(name)) and known.lastgroup:
        return known.lastgroup
    # Sizes and versions of an unknown model are one family. "default" says nothing about a model.
    stem = re.match(r"[^\W\d_]+", name)
    return stem[0] if stem and name != "default" else provider_id.lower()


def can_chat(model_id: str) -> bool:
    return not _NOT_CHAT.search(model_id.lower())


def looks_like_reasoning(model_id: str) -> bool:
    """For a vendor whose list does not say."""
    name = model_id.lower()
    return bool(_REASONING.search(name)) and "non-reasoning" not in name


def shortlist(prices: Mapping[str, Price | None], provider_id: str = "") -> list[str]:
    """Choose from a provider's list: the best model of each family, then the second best, and so on."""
    ids = list(filter(can_chat, prices))
    # A vendor may serve other makers' models too, but it is chosen for its own.
    ids = [name for name in ids if family_of("", name) == family_of(provider_id, name)] or ids
    listed = set(ids)
    families: dict[str, dict[str, str]] = {family: {} for family in KNOWN_FAMILIES}
    for model_id in sorted(ids, key=lambda name: _sort_key(name, prices[name], listed)):
        # A dated snapshot and its alias are one model, and would agree with each other.
        families.setdefault(family_of("", model_id), {}).setdefault(_SNAPSHOT.sub("", model_id), model_id)
    ranks = itertools.zip_longest(*(list(models.values())[:MAX_PER_FAMILY] for models in families.values()))
    return [model_id for rank in ranks for model_id in sorted(filter(None, rank), key=_is_light)][:MAX_MODELS]


def _is_light(model_id: str) -> bool:
    return bool(_LIGHT.search(model_id.lower()))


def _sort_key(model_id: str, price: Price | None, listed: Set[str]) -> tuple[float | Decimal, ...]:
    """Return a sort key, most important part first. An unknown maker's model names tell nothing."""
    if family_of("", model_id) not in KNOWN_FAMILIES:
        return ()
    name = model_id.lower().rpartition("/")[2]
    stem, _, last_word = model_id.rpartition("-")
    version = _VERSION.search(_SNAPSHOT.sub("", name))
    return (
        bool(_SPECIAL.search(name)),
        price is not None and price.output > _PREMIUM_PRICE,
        _is_light(name),
        stem in listed and last_word.isalpha(),  # A variant of another model, such as its `-fast`.
        price is None,
        -float(f"{version[1]}.{version[2] or 0}") if version else 0,
        abs(price.output - _EVERYDAY_PRICE) if price else 0,
        len(name),
    )
