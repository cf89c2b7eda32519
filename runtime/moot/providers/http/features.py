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

# How a refusal names each, in the order in which they are given up.
_SIGNS: dict[Feature, str] = {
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
        """Only effort is worth a note. Without the others, a reply is checked and counted all the same."""
        if "effort" in self._missed and "thinking" not in self._used:
            return "refused the effort that was asked for, and ran at its own"
        return "refused effort max, and ran at deep" if "top_effort" in self._missed else None

    def blame(self, said: str) -> Feature | None:
        """The feature to give up, now that the server rejected the request with these words."""
        named = [feature for feature, sign in _SIGNS.items() if re.search(sign, said, re.IGNORECASE)]
        return next((feature for feature in (*named, *_SUSPECTS) if feature in self._used), None)
