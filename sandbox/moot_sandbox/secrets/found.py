"""Where a secret is in a text, and what a result says of it."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from moot_records import Record

Kind = Literal["secret_file", "known_secret", "private_key", "url_password", "token"]


class Found(NamedTuple):
    start: int
    end: int
    kind: Kind


class Withheld(Record):
    """A secret that was kept from the models. Its value is never recorded."""

    kind: Kind
    where: str
    """A file's path, or what produced the text."""
    line: int | None = None
    """Null for a whole file, and for the output of a command."""


def in_order(found: Iterable[Found]) -> list[Found]:
    """Sort the spans, and join those that overlap."""
    joined: list[Found] = []
    for each in sorted(found, key=lambda each: each.start):
        if joined and each.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(each.end, joined[-1].end))
        else:
            joined.append(each)
    return joined


def replaced(text: str, found: Iterable[Found], substitute: Callable[[str], str]) -> str:
    """Replace spans that are in order with what `substitute` makes of their text."""
    parts: list[str] = []
    position = 0
    for start, end, _ in found:
        parts += text[position:start], substitute(text[start:end])
        position = end
    return "".join([*parts, text[position:]])
