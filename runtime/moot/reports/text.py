"""Making text from models, files and users safe to show."""

import json
import re
import unicodedata

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_LINE_BREAKS = re.compile(r"\r\n?|[\x85\u2028\u2029]")
_SURROGATES = re.compile(r"[\ud800-\udfff]")
# Control characters except tab and newline, bidirectional overrides, and other invisible characters.
# The joiners stay, since several scripts need them.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff\U000e0000-\U000e007f]"
)
_CLOSES_AN_ISSUE = re.compile(
    r"\b((?:clos|fix|resolv)(?:e|es|ed)?:?\s*)(?=\\?(?:[\w.-]+/[\w.-]+)?#\d|GH-\d|https?://\S+/\d)", re.I
)
_MENTION = re.compile(r"(?<![\w`])@[A-Za-z0-9][\w/-]*")
_SKIPS_CI = re.compile(r"\[((?:skip|no) (?:ci|actions)|(?:ci|actions) skip)\]", re.I)


def printable(text: str) -> str:
    """The text without colours, and with anything else that a terminal would obey spelled out, as `\\x1b`."""
    text = _SURROGATES.sub("\ufffd", _LINE_BREAKS.sub("\n", _COLOURS.sub("", text)))
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str, limit: int | None = None) -> str:
    """`printable` on a single line, cut with an ellipsis to `limit` characters."""
    line = " ".join(printable(text).split())
    return line if limit is None or len(line) <= limit else line[: limit - 1].rstrip() + "…"


def without_closing_keywords(text: str) -> str:
    """Turn "fixes #12" into "fixes ticket #12", which closes nothing on GitHub."""
    return _CLOSES_AN_ISSUE.sub(lambda match: f"{match[1].rstrip()} ticket ", text)


def inert(text: str) -> str:
    """Text for a commit message or a title that closes no issue, mentions no one and skips no CI run."""
    return _SKIPS_CI.sub(r"(\1)", _MENTION.sub(r"`\g<0>`", without_closing_keywords(text)))


def printable_json(value: object) -> str:
    """JSON that is safe on a terminal and parses back to `value`, lone surrogates aside."""
    text = _SURROGATES.sub("\ufffd", json.dumps(value, indent=2, ensure_ascii=False))
    return _UNSAFE.sub(lambda match: json.dumps(match[0])[1:-1], text)


def width(text: str) -> int:
    """Return the columns that printable text takes on a terminal."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
