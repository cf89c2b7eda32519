"""Keep the credentials that a program was given out of what it says."""

import re
from collections.abc import Iterable, Mapping
from typing import Self

_SECRET_NAME = re.compile(
    r"key|token|secret|passw|credential|auth(?!or_)|headers|^access$|^refresh$", re.IGNORECASE
)
_VENDORS_KEY = re.compile(r"(?:sk-|xai-|gsk_|AIza|hf_|gh[opsur]_|github_pat_|glpat-)[\w-]{16,}")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_JSON_TEXT_FIELD = re.compile(r'"([^"]+)"\s*:\s*"([^"]+)"')
# Anything shorter is a switch or a placeholder, and would be found in ordinary words.
_SHORTEST = 8


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values = sorted({value for value in values if len(value) >= _SHORTEST}, key=len, reverse=True)

    @classmethod
    def among(cls, *settings: Mapping[str, object]) -> Self:
        """The values, at any depth, whose name or form marks them as secret, and passwords in addresses."""
        return cls(value for mapping in settings for value in _secret_values(mapping))

    def hide(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, "[hidden]")
        return text


def _secret_values(settings: Mapping[str, object]) -> Iterable[str]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _secret_values(value)
        elif isinstance(value, str) and value.startswith("{"):
            # A variable may hold a whole config.
            yield from _secret_values(dict(_JSON_TEXT_FIELD.findall(value)))
        elif isinstance(value, str):
            is_secret = _SECRET_NAME.search(name) or _VENDORS_KEY.fullmatch(value)
            yield from [value] if is_secret else _URL_PASSWORD.findall(value)
