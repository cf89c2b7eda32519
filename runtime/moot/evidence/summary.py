"""What a request carries about how its context was gathered."""

from moot_actors.council.results import LeftOut, Reviewed
from moot_records import Record
from moot_sandbox.secrets.found import Withheld


class Excess(Record):
    """Input that was so far over the limit that reading stopped."""

    characters: int
    """How many had been read by then."""
    limit: int
    sha256: str
    largest: list[tuple[str, int]]


class Excerpt(Record):
    """Something that helps with reading a diff, and is sent if there is room."""

    text: str
    about: str | None = None
    """The changed file that it helps with, if it is not for all."""
    is_changed_function: bool = False


class EvidenceSummary(Record):
    own_length: int | None = None
    """How many characters at the start of the context are the caller's own. Null means all of them."""
    left_out: list[LeftOut] = []
    withheld: list[Withheld] = []
    notes: list[str] = []
    is_empty: bool = False
    """Whether every file was left out, and there is nothing else to review."""
    excess: Excess | None = None
    in_repository: bool = False
    """Whether the checkout's files are the ones under review, so that findings can be checked there."""
    excerpts: list[Excerpt] = []
    spans: dict[str, list[tuple[int, int]]] = {}
    """The first and last line of each hunk, for every file that was shown or changed."""
    reviewed: Reviewed | None = None
    whole_diff: str = ""
    """Under `--since`, the diff with the hunks that were reviewed before, which the fact check needs."""


def list_left_out(files: list[LeftOut], most: int = 10) -> str:
    """Return the files for a sentence, each with its reason."""
    named = "; ".join(f"{file.path} ({file.reason})" for file in files[:most])
    return named + (f"; and {len(files) - most} more" if len(files) > most else "")
