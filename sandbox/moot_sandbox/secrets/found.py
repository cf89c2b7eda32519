"""Where a secret is in a text, and what a result says of it."""

from typing import Literal, NamedTuple

from moot_sandbox.record import Record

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
