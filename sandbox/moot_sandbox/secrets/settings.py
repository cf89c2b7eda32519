"""Names with values, as in a secret file or the environment, and which of the values are secret."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from moot_sandbox.secrets.formats import find_tokens, find_url_passwords, looks_random

_ASSIGNMENT = re.compile(
    r"""[\s\ufeff#;+-]*+(?:export\s++)?(?P<name>["']?(?:[A-Za-z_][\w.-]{0,100}|(?://|@)[\w./:@-]{1,200})["']?)
    (?:[ \t]*+=(?!=)|:(?=[\s"']|$))[ \t]*+""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"""(["'`])((?:\\.|(?!\1).)*+)\1[\s,;]*""")
_PUNCTUATION = re.compile(r"[\s\ufeff#;+,{}\[\]|>-]*")
_HEADING = re.compile(r"[\ufeff +-]?\[[\w .-]{1,40}\]\s*|[ +-]?-----[A-Z ]+-----\s*")
# Within a line: JSON's fields, and a .netrc's.
_FIELD = re.compile(r'"([^"\n]{1,100})"\s*+:\s*+"((?:\\.|[^"\\\n])++)"|\b(password)[ \t]++([^\s=:]\S*+)')
_SECRET_NAME = re.compile(
    r"key(?!board|chain|cloak|map|ring|word)|token|secret|passw|passphrase|credential|auth(?!or)"
    r"|authorization|headers|cookie|signature"
    r"|(^|[\W_])(pass|pw|salt|pat|pin)($|[\W_])|[\W_]pwd$|^access$|^refresh$",
    re.IGNORECASE,
)
_ABOUT_A_SECRET = re.compile(
    r"(url|uri|file|path|dir|sock|host|domain|name|type|model|method|provider|backend|algorithm|prefix"
    r"|length|ttl|expiry|timeout|tokens|email|mode|config_key_\d+)\W?$",
    re.IGNORECASE,
)
_ORDINARY = re.compile(
    r"[A-Z]?[a-z]{0,11}|[A-Z]{1,11}|[\d.:]{1,7}|\$\{?[A-Z_]+\}?"
    r"|(\w+://)?(localhost|127\.0\.0\.1|0\.0\.0\.0)(:\d+)?(/[\w/-]*)?"
)
_PATH = re.compile(r"[~.]*/[\w./-]*")
_STAND_IN = re.compile(
    r"postgres|password|changeme|development|production|placeholder|anything|required|optional|disabled"
    r"|localhost|lm-studio|not-needed",
    re.IGNORECASE,
)
_MIN_LENGTH = 6


class Setting(NamedTuple):
    name: str
    """Empty for a line that is all value."""
    start: int
    end: int
    """The span of the value, without its quotes."""
    line_start: int


def read_settings(text: str) -> Iterator[Setting]:
    """Yield what each line of a secret file holds beside names and punctuation, comments included."""
    in_block = False
    for line in re.finditer(r"[^\r\n]+", text):
        start, end = line.start(), line.start() + len(line[0].rstrip())
        if _HEADING.fullmatch(line[0]):
            in_block = "-BEGIN " in line[0]
            continue
        name, assignment = "", None if in_block else _ASSIGNMENT.match(text, start, end)
        # The last line of base64 looks like a name with no value.
        if assignment and not (assignment.end() == end and looks_random(assignment["name"])):
            name, start = assignment["name"].strip("\"'"), assignment.end()
        else:
            start = end - len(text[start:end].lstrip(" \t\ufeff#+-"))
        if quoted := _QUOTED.fullmatch(text, start, end):
            start, end = quoted.span(2)
        if not _PUNCTUATION.fullmatch(text, start, end):
            yield Setting(name, start, end, line.start())


def read_fields(text: str) -> Iterator[tuple[str, str]]:
    """Yield the names and values that share a line with others."""
    for match in _FIELD.finditer(text):
        yield match[1] or match[3], match[2] or match[4]


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def is_ordinary(value: str) -> bool:
    """Return whether the value is a word, a small number, a path or a local address."""
    is_path = _PATH.fullmatch(value) and not looks_random(value)
    return bool(is_path or _ORDINARY.fullmatch(value) or _STAND_IN.fullmatch(value))


def secrets_of(name: str, value: str) -> Iterator[str]:
    """Yield the parts of a value that are secret wherever they appear."""
    value = value.strip()
    parts = [value[each.start : each.end] for each in find_url_passwords(value)]
    if is_secret_name(name):
        parts += [value, value.removeprefix("Bearer ").removeprefix("Basic ")]
    elif len(value) >= 20:
        parts += [value[each.start : each.end] for each in find_tokens(value)]
    yield from (part for part in parts if len(part) >= _MIN_LENGTH and not is_ordinary(part))


def secrets_among(*settings: Mapping[str, object]) -> Iterator[str]:
    """Yield the values, at any depth, whose name or form marks them as secret."""
    for mapping in settings:
        for name, value in mapping.items():
            if isinstance(value, Mapping):
                yield from secrets_among(value)
            elif isinstance(value, str) and value.startswith("{"):  # A variable may hold a whole config.
                yield from (part for field in read_fields(value) for part in secrets_of(*field))
            elif isinstance(value, str):
                yield from secrets_of(name, value)
                # Unlike a project's password, a key that was given to Moot is seldom a word of the code.
                if (
                    is_secret_name(name)
                    and len(value) >= 8
                    and value.isalpha()
                    and not _STAND_IN.fullmatch(value)
                ):
                    yield value
