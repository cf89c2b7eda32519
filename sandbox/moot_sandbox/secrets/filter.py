"""The filter for all the text that Moot gathers for a model."""

import copy
import hmac
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import PurePath

from moot_records import storable
from moot_sandbox.secrets.formats import find_tokens, find_url_passwords
from moot_sandbox.secrets.found import Found, Kind, Withheld, in_order, replaced
from moot_sandbox.secrets.known import KnownSecrets
from moot_sandbox.secrets.names import is_secret_file
from moot_sandbox.secrets.private_keys import find_private_keys
from moot_sandbox.secrets.settings import read_settings

PLACEHOLDER_NAME = re.compile(r"withheld-secret-[0-9a-f]{8}")

_PLACEHOLDER = re.compile(rf"\[{PLACEHOLDER_NAME.pattern}\]")
_PATH = re.compile(r'^(?:---|\+\+\+) "?[ab]/(.*?)"?\t?$', re.MULTILINE)
_HUNK_HEADER = re.compile(r"^(@@ [^@\n]* @@).*", re.MULTILINE)
_LINE_NUMBER = re.compile(r" *(\d+)[|:]")


class ForeignPlaceholder(Exception):
    """A placeholder stands for nothing in the file that it was to be written to."""


@cache
def _process_salt() -> bytes:
    return os.urandom(32)


class SecretFilter:
    """Replaces secrets with placeholders, and records where.

    A placeholder is a keyed hash of its value, so equal values look the same, and without the `salt` no guess
    can be checked against it. Hiding never changes the number of lines.
    """

    def __init__(self, known: Iterable[str] = (), salt: Callable[[], bytes] = _process_salt) -> None:
        self.known = KnownSecrets(known)
        self._salt = cache(salt)
        self._values: dict[str, str] = {}
        self._withheld: dict[Withheld, None] = {}

    @property
    def withheld(self) -> list[Withheld]:
        """What has been hidden so far, each place once."""
        return list(self._withheld)

    def unrecorded(self) -> "SecretFilter":
        """Return a filter that hides the same, and whose findings are not added to this one's."""
        other = copy.copy(self)
        other._withheld = {}
        return other

    def record(self, withheld: Iterable[Withheld]) -> None:
        """Add what another filter hid for the same run."""
        self._withheld.update(dict.fromkeys(withheld))

    def hide(self, text: str, where: str, *, numbered: bool = False) -> str:
        """Hide the secrets in a text, and record each by its line.

        With `numbered`, that is the number which the line starts with, as in `12|`, if it has one.
        """
        found = self._find(text)
        lines = _lines_of(text, found, numbered)
        self._note(where, zip(found, lines, strict=True))
        return self._replace(text, found)

    def hide_output(self, text: str, where: str | None = None) -> str:
        """Hide the secrets in a text whose line numbers mean nothing. Without `where`, record nothing."""
        found = self._find(text)
        if where:
            self._note(where, ((each, None) for each in found))
        return self._replace(text, found)

    def is_secret_file(self, path: str | PurePath) -> bool:
        """Return whether all the values in this file are hidden."""
        return is_secret_file(path) and str(path) not in self.known.ordinary_files

    def hide_file(self, path: str | PurePath, text: str) -> str:
        """Hide the secrets in a file. In a secret file, such as `.env`, every value is hidden.

        Its values are known secrets from then on. Its lines may start with a diff's + or -.
        """
        if str(path) in self.known.ordinary_files:
            self.known.add_tracked_file(str(path), text)
        if not self.is_secret_file(path):
            return self.hide(text, str(path))
        self.known.add_file(text)
        found = self._find_in_file(path, text)
        self._note(str(path), ((each, None) for each in found[:1]))
        return self._replace(text, found)

    def restore(self, text: str, path: str | PurePath, content: str) -> str:
        """Put the values back into text that is meant for the file at `path`, which now holds `content`.

        Raises `ForeignPlaceholder` for one whose value that file does not hold.
        """
        if not _PLACEHOLDER.search(text):
            return text
        self._replace(content, self._find_in_file(path, content))  # They may date from before a resume.

        @cache
        def value_of(placeholder: str) -> str:
            value = self._values.get(placeholder)
            if value and value in content:
                return value
            if placeholder in content:
                return placeholder
            raise ForeignPlaceholder(placeholder)

        return _PLACEHOLDER.sub(lambda match: value_of(match[0]), text)

    def _find_in_file(self, path: str | PurePath, text: str) -> list[Found]:
        if not self.is_secret_file(path):
            return self._find(text)
        return [Found(each.start, each.end, "secret_file") for each in read_settings(text)]

    def _find(self, text: str) -> list[Found]:
        """Find all the secrets in a text, ignoring placeholders."""
        bare = _PLACEHOLDER.sub(lambda match: " " * len(match[0]), text)
        found = [
            *find_private_keys(text),
            *self.known.find(bare),
            *find_tokens(bare),
            *find_url_passwords(bare),
        ]
        return in_order(found)

    def _replace(self, text: str, found: list[Found]) -> str:
        return replaced(text, found, self._placeholder)

    def _placeholder(self, value: str) -> str:
        digest = hmac.digest(self._salt(), value.encode(errors="backslashreplace"), "sha256")
        placeholder = f"[withheld-secret-{digest[:4].hex()}]"
        self._values[placeholder] = value
        return placeholder

    def _note(self, where: str, places: Iterable[tuple[Found, int | None]]) -> None:
        entries: dict[tuple[Kind, int | None], None] = {}
        key_end = None
        for each, line in places:
            # A key is reported once, by its first line.
            if not (each.kind == "private_key" and key_end and each.start - key_end < 60):
                entries[each.kind, line] = None
            key_end = each.end if each.kind == "private_key" else None
        if entries:
            where = storable(self.hide_output(where))
            self.record(Withheld(kind=kind, where=where, line=line) for kind, line in entries)


def _lines_of(text: str, found: list[Found], numbered: bool) -> Iterator[int | None]:
    line, line_start, position = 1, 0, 0
    for each in found:
        line += text.count("\n", position, each.start)
        line_start = text.rfind("\n", position, each.start) + 1 or line_start
        position = each.start
        if numbered:
            number = _LINE_NUMBER.match(text, line_start, line_start + 20)
            yield int(number[1]) if number else None
        else:
            yield line


def hide_diff(secrets: SecretFilter, diff: str) -> str:
    """Return the patch for reading, with each file's secrets hidden by the rule for that file."""
    sections = re.split(r"(?m)^(?=diff --git )", diff)
    # Secret files first, so that their values are known in the rest.
    sections = [_hide_secret_file(secrets, section) for section in sections]
    return "".join(secrets.hide_output(section, (_paths(section) or ["a patch"])[-1]) for section in sections)


def _paths(section: str) -> list[str]:
    return _PATH.findall(section.partition("\n@@ ")[0])


def _hide_secret_file(secrets: SecretFilter, section: str) -> str:
    for each in _paths(section):
        secrets.known.add_tracked_file(each, section)
    path = next(filter(secrets.is_secret_file, _paths(section)), None)
    if path is None:
        return section
    # What git puts after a hunk's header is a line of the file, and is dropped.
    parts = _HUNK_HEADER.split(section)
    parts[2::2] = [secrets.hide_file(path, hunk) for hunk in parts[2::2]]
    return "".join(parts)
