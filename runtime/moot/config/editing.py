"""Changing one key of a config file, and leaving every other byte as it was."""

import codecs
import json
import os
import re
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

from moot.config.documents import overlay
from moot.config.files import decode, parse, read_bytes
from moot.config.loading import LoadedConfig
from moot.errors import ConfigError

# Only for text that has already parsed as JSON5.
_TOKEN = re.compile(
    r"""(?P<comment> //[^\r\n]* | /\*.*?\*/ )
      | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | [{}\[\]:,] | [^\s{}\[\]:,/]+""",
    re.DOTALL | re.VERBOSE,
)
_Tokens = Sequence[re.Match[str]]
_KEY = ("modes", "arena", "enabled")


def enable_arena(loaded: LoadedConfig) -> Path:
    """Set `modes.arena.enabled` and return the file that was written, or raise `ConfigError`."""
    path = loaded.editable
    data = read_bytes(path) if path.is_file() else b"{\n}\n"
    text = decode(path, data)
    wanted = overlay(parse(path, text), {"modes": {"arena": {"enabled": True}}})
    tokens = [token for token in _TOKEN.finditer(text) if not token["comment"]]
    edited = _set_true(text, tokens, _KEY)
    if parse(path, edited) != wanted:
        raise ConfigError(f"{path}: modes.arena.enabled: cannot be edited safely; set it to true yourself")
    # Python's "utf-16" writes this machine's byte order, whichever it read.
    is_big_endian = data.startswith(codecs.BOM_UTF16_BE)
    encoded = (
        f"\ufeff{edited}".encode("utf-16-be") if is_big_endian else edited.encode(json.detect_encoding(data))
    )
    try:
        _replace(path, encoded)
    except OSError as error:
        raise ConfigError(f"{path}: modes.arena.enabled: cannot be written: {error.strerror}") from None
    return path


def _set_true(text: str, tokens: _Tokens, keys: Sequence[str]) -> str:
    """Set the path `keys` within the value that `tokens` starts with."""
    if not keys:
        return f"{text[: tokens[0].start()]}true{text[tokens[0].end() :]}"
    depth = 0
    for index, token in enumerate(tokens):
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        if depth == 0:
            break
        if depth == 1 and token[0] == ":" and tokens[index - 1][0].strip("\"'") == keys[0]:
            return _set_true(text, tokens[index + 1 :], keys[1:])
    return _insert_first(text, tokens[0], tokens[1], _entry(keys))


def _entry(keys: Sequence[str]) -> str:
    return f'"{keys[0]}": ' + (f"{{ {_entry(keys[1:])} }}" if keys[1:] else "true")


def _insert_first(text: str, brace: re.Match[str], following: re.Match[str], entry: str) -> str:
    is_empty = following[0] == "}"
    # The entry gets a line of its own where its neighbours have, after any comment on the brace's line.
    line_break = re.compile(r"[ \t]*(?://[^\r\n]*)?((?:\r\n?|\n)[ \t]*)").match(text, brace.end())
    if line_break:
        at, added = line_break.start(1), line_break[1] + (f"  {entry}" if is_empty else f"{entry},")
    else:
        at, added = brace.end(), f" {entry} " if is_empty else f" {entry},"
    return text[:at] + added + text[at:]


def _replace(path: Path, data: bytes) -> None:
    """Write all or nothing. A link to a file, as dotfile managers make, stays a link."""
    exists = path.is_file()
    target = path.resolve() if exists else path
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        # The file may hold keys, so the draft is never more readable than it.
        draft.touch(0o600 if exists else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if exists:
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
