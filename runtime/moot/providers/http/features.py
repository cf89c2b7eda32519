"""The parts of a request that a server may refuse, and that Moot can do without."""

import re
from typing import Literal

Feature = Literal[
    "json_schema",
    "json_object",
    "top_effort",
    "effort",
    "adaptive_thinking",
    "thinking",
    "encrypted_reasoning",
    "stream_options",
    "max_tokens",
    "caching",
    "cache_breakpoints",
    "eager_arguments",
    "streaming",
    "system_role",
]

# How an error message names each feature, in the order in which they are dropped.
_PATTERNS: dict[Feature, str] = {
    "stream_options": r"stream_options|include_usage",
    "streaming": r"\bstream(ing)?\b",
    "system_role": r"\bsystem\b|developer instruction|roles must alternate",
    "max_tokens": r"max_completion_tokens",
    "caching": r"cache_control",
    "cache_breakpoints": r"prompt_cache_|handle the requested parameters",
    "eager_arguments": r"eager_input_streaming",
    "encrypted_reasoning": r"encrypted.content",
    "adaptive_thinking": r"adaptive",
    "top_effort": r"effort|xhigh",
    # OpenRouter does not say which parameter no host takes. The schema is worth more.
    "effort": r"effort|reasoning|think|handle the requested parameters",
    "thinking": r"thinking",
}
# Servers refuse these in too many ways to list, so they are suspected when nothing else is named.
_SUSPECTS: tuple[Feature, ...] = ("json_schema", "json_object", "cache_breakpoints")


class Features:
    """Tells a wire format what it may put in one request, and notes what it did."""

    def __init__(self, refused: frozenset[str]) -> None:
        self._refused = refused
        self._used: set[Feature] = set()
        self._missed: set[Feature] = set()

    def use(self, feature: Feature) -> bool:
        if feature in self._refused:
            self._missed.add(feature)
            return False
        self._used.add(feature)
        return True

    @property
    def caveat(self) -> str | None:
        """Only a dropped effort gets a note. Without the other features, a reply is just as valid."""
        if "effort" in self._missed and "thinking" not in self._used:
            return "does not support the requested effort, and ran at its default"
        return "does not support effort max, and ran at deep" if "top_effort" in self._missed else None

    def blame(self, said: str) -> Feature | None:
        """Return the feature to drop, given the server's error text."""
        named = [feature for feature, sign in _PATTERNS.items() if re.search(sign, said, re.IGNORECASE)]
        return next((feature for feature in (*named, *_SUSPECTS) if feature in self._used), None)
