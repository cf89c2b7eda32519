"""Values that are known to be secret, and the search for them."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self
from urllib.parse import quote

from moot_sandbox.secrets.formats import looks_random
from moot_sandbox.secrets.found import Found, in_order, replaced
from moot_sandbox.secrets.names import is_often_ordinary
from moot_sandbox.secrets.private_keys import base64_runs, find_private_keys
from moot_sandbox.secrets.settings import (
    is_ordinary,
    is_secret_name,
    read_fields,
    read_settings,
    secrets_among,
    secrets_of,
)

_MIN_LENGTH = 6
# A shorter value may be part of an ordinary word, so it counts only where it stands alone.
_UNMISTAKABLE = 12
_FEW = 500
_PREFIX = 4
_BEFORE_A_COMMENT = re.compile(r"""(["'`])(.*?)\1(?=[\s,;]|$)|(\S+)(?=\s+#)""")
_REFERENCE_OR_SWITCH = re.compile(r".*(\{\{.*\}\}|\$\{\w+\??\}).*|\$[A-Z_]+|(?i:true|false|yes|no|null)")
_KUBERNETES_SECRET = re.compile(r"^[ +-]*kind:\s*[\"']?Secret\b", re.MULTILINE)
_BLOCK_VALUE = re.compile(r"([\w.-]{1,100}+):[ \t]++[|>][+-]?[ \t]*+\r?$", re.MULTILINE)
_ONE_WORD = re.compile(r"[\w+/=~!@#$%^&*-]+")
_OPAQUE = re.compile(r"[\w+/=~!@#$%^&*-]{16,}")


class KnownSecrets:
    """Values to look for. Adding and searching may happen in different threads."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self.searched: set[Path] = set()
        """The folders whose private keys have been added."""
        self.ordinary_files: set[str] = set()
        """Tracked files that are named like secret files, in which only secret-looking values are hidden."""
        self._values: set[str] = set()
        self._key_lines: set[str] = set()
        self._assignments: dict[str, int] = {}
        """Lines of secret files whose value is too common to hide elsewhere, with where that value starts."""
        for value in values:
            self.add(value)

    @classmethod
    def among(cls, *settings: Mapping[str, object]) -> Self:
        """Collect the values, at any depth, whose name or form marks them as secret."""
        return cls(secrets_among(*settings))

    def hide(self, text: str) -> str:
        """Replace only these values with `[hidden]`, for text that never needs to be restored."""
        return replaced(text, in_order(self.find(text)), lambda _: "[hidden]")

    def add(self, value: str) -> None:
        """Add a value, also as JSON, Python and a URL spell it."""
        self.add_private_keys(value)
        # No secret spans lines, so that hiding one keeps their number.
        for line in map(str.strip, value.splitlines()):
            if len(line) >= _MIN_LENGTH and not line.startswith("-----"):
                spelt = json.dumps(line)[1:-1], json.dumps(line, ensure_ascii=False)[1:-1], repr(line)[1:-1]
                self._values.update((line, *spelt, quote(line, safe="", errors="replace")))

    def update(self, other: "KnownSecrets") -> None:
        """Add the values that another collection has."""
        self._values |= other._values
        self._key_lines |= other._key_lines

    def add_private_keys(self, text: str) -> None:
        """Remember the lines of the keys in a text, so that one is recognised without its block."""
        self._key_lines.update(text[each.start : each.end] for each in find_private_keys(text))

    def add_file(self, text: str) -> None:
        """Add what is secret in a file that holds secrets."""
        self.add_private_keys(text)
        for name, value in read_fields(text):
            self._add_setting(name, value)
        for name, start, end, line_start in read_settings(text):
            value = text[start:end]
            if value in self._key_lines or _is_code(value):
                continue
            bare = _BEFORE_A_COMMENT.match(value)
            self._add_setting(name, (bare[2] or bare[3] or "") if bare else value)
            lead = text[line_start:start].lstrip(" \t\ufeff+-")
            is_comment = not name and lead.startswith("#")
            if is_secret_name(name) or not (is_ordinary(value) or is_comment or len(lead + value) < 12):
                self._assignments[lead + value] = len(lead)

    def add_tracked_file(self, path: str, text: str) -> None:
        """Take note of a version of a file that git tracks. Only the names in `is_often_ordinary` matter."""
        if not is_often_ordinary(path):
            return
        if _has_unnamed_secrets(text):
            self.ordinary_files.discard(path)
            self.add_file(text)
            return
        self.ordinary_files.add(path)
        self.add_private_keys(text)
        for name, start, end, line_start in read_settings(text):
            value = text[start:end]
            if bare := _BEFORE_A_COMMENT.match(value):
                value = bare[2] or bare[3] or ""
            if not value or _is_code(value) or _REFERENCE_OR_SWITCH.fullmatch(value):
                continue
            # This file fails no gate, so it must not be able to hide an address or a command in other files.
            if _ONE_WORD.fullmatch(value):
                self._add_setting(name, value)
            if is_secret_name(name):
                lead = text[line_start:start].lstrip(" \t\ufeff+-")
                self._assignments[lead + text[start:end]] = len(lead)

    def _add_setting(self, name: str, value: str) -> None:
        if "PRIVATE KEY" in value:
            return
        for secret in secrets_of(name, value):
            self.add(secret)
        if _OPAQUE.fullmatch(value) and looks_random(value):
            self.add(value)

    def find(self, text: str) -> Iterator[Found]:
        for start, value in _occurrences(text, self._values):
            end = start + len(value)
            if len(value) >= _UNMISTAKABLE or _stands_alone(text, start, end):
                yield Found(start, end, "known_secret")
        for start, line in _occurrences(text, self._assignments):
            end = start + len(line)
            if _stands_alone(text, start, end) and _ends_value(text, end):
                yield Found(start + self._assignments[line], end, "known_secret")
        if self._key_lines:
            for start, end in base64_runs(text, 0, len(text)):
                if text[start:end] in self._key_lines:
                    yield Found(start, end, "private_key")


def _has_unnamed_secrets(text: str) -> bool:
    """Whether a YAML file has secrets that the name on their own line does not give away."""
    if _KUBERNETES_SECRET.search(text) and "{{" not in text:
        return True
    return any(is_secret_name(name) for name in _BLOCK_VALUE.findall(text))


def _is_code(value: str) -> bool:
    """Code is not hidden elsewhere. Otherwise a secret file could hide a change's code from review."""
    is_call = value.endswith((")", ");")) and re.search(r"[a-z_]{3}\(", value)
    return bool(is_call or re.search(r" (\||&&) ", value)) and not looks_random(value)


def _occurrences(text: str, wanted: Collection[str]) -> Iterator[tuple[int, str]]:
    """Search for each of a few strings, or look each position up among many."""
    if len(wanted) <= _FEW:
        for value in tuple(wanted):
            start = text.find(value)
            while start >= 0:
                yield start, value
                start = text.find(value, start + len(value))
        return
    lengths = defaultdict[str, set[int]](set)
    for value in tuple(wanted):
        lengths[value[:_PREFIX]].add(len(value))
    for start in range(len(text)):
        for length in lengths.get(text[start : start + _PREFIX], ()):
            if (value := text[start : start + length]) in wanted:
                yield start, value


def _stands_alone(text: str, start: int, end: int) -> bool:
    after_escape = text[max(0, start - 2) : start] in ("\\n", "\\t")
    return (after_escape or not text[max(0, start - 1) : start].isalnum()) and not text[
        end : end + 1
    ].isalnum()


def _ends_value(text: str, end: int) -> bool:
    return text[end : end + 1] in ("", "\n", "\r", " ", "\t", '"', "'", "`", "\\")
