"""A server's address, and the credentials that must go nowhere else."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol
from urllib.parse import quote, unquote, unquote_plus, urlsplit

from moot.providers.http.presets import Kind as Kind
from moot.providers.http.presets import Preset, Quirks, preset_at

REDACTED = "[redacted]"
# Vendors echo a wrong key with its middle starred out.
_MASKED_KEY = r"\b[\w-]{1,40}\*{3,200}[\w-]{1,40}"
# A shorter value, as in `?v=1`, guards nothing, and hiding it would garble numbers.
_SECRET_LENGTH = 4
# A shorter secret may be part of an ordinary word, so it is hidden only where it stands alone.
_DISTINCTIVE_LENGTH = 8
# Local servers are given keys such as "lm-studio", which a model may well write.
_REAL_KEY_LENGTH = 16


class KeySource(Protocol):
    async def authorise(self, endpoint: "Endpoint", rejected: "Endpoint | None" = None) -> "Endpoint": ...


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    kind: Kind = "openai-compatible"
    base_url: str = field(repr=False)
    key: str | None = field(default=None, repr=False)
    key_command: KeySource | None = None
    """If set, `key_command.with_key` fills in `key` for each call."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    preset: Preset | None = None
    """None is inferred from the host."""
    local: bool = False

    @cached_property
    def host(self) -> str:
        """`host[:port]`, which is safe to show."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    @cached_property
    def quirks(self) -> Quirks:
        preset = self.preset or preset_at(self.base_url)
        return preset.quirks if preset else Quirks()

    @property
    def uses_bearer(self) -> bool:
        """Whether the key goes in `Authorization`, even in a format that has a header of its own for it.

        A command usually gives an OAuth token, but Anthropic's and Google's own APIs take API keys.
        """
        vendor = preset_at(self.base_url)
        is_own_api = vendor is not None and vendor.id in ("anthropic", "gemini")
        return self.quirks.bearer or (self.key_command is not None and not is_own_api)

    @property
    def base_path(self) -> str:
        return urlsplit(self.base_url).path.rstrip("/")

    def url(self, path: str, query: str = "") -> str:
        """The URL of an absolute path, with the base URL's own userinfo and query."""
        base = urlsplit(self.base_url)
        return base._replace(path=path, query="&".join(filter(None, (base.query, query)))).geturl()

    def redact(self, text: str) -> str:
        """Hide the key, header values, userinfo and query values in what a server or library said."""
        return self._secret_pattern.sub(REDACTED, text)

    def redact_answer(self, text: str) -> str:
        """Hide the key alone, since the other values may be words that a model has reason to use."""
        key = (self.key or "").strip()
        return text.replace(key, REDACTED) if len(key) >= _REAL_KEY_LENGTH else text

    @cached_property
    def _secret_pattern(self) -> re.Pattern[str]:
        forms = {form for secret in self._secrets() for form in _echoes(secret.strip())}
        patterns = [
            re.escape(form) if len(form) >= _DISTINCTIVE_LENGTH else rf"(?<!\w){re.escape(form)}(?!\w)"
            for form in sorted(forms, key=len, reverse=True)
            if len(form) >= _SECRET_LENGTH
        ]
        return re.compile("|".join([*patterns, _MASKED_KEY]))

    def _secrets(self) -> Iterator[str]:
        yield self.key or ""
        for value in self.headers.values():
            yield value
            yield value.strip().rpartition(" ")[2]  # The token of "Bearer TOKEN".
        base = urlsplit(self.base_url)
        if base.username or base.password:
            user, password = unquote(base.username or ""), unquote(base.password or "")
            yield from (user, password, base64.b64encode(f"{user}:{password}".encode()).decode())
        for parameter in base.query.split("&"):
            value = parameter.partition("=")[2] or parameter
            yield from (value, unquote(value), unquote_plus(value))


def _echoes(secret: str) -> tuple[str, ...]:
    """The ways in which a server may write a value back."""
    in_json = json.dumps(secret)[1:-1]
    return secret, quote(secret, safe="", errors="replace"), in_json, in_json.replace("/", r"\/")
