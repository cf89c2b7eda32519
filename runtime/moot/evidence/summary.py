"""What a request carries about how its context was gathered."""

from moot_actors.council.results import LeftOut
from moot_records import Record
from moot_sandbox.secrets.found import Withheld


class Excess(Record):
    """Input that was so far over the limit that no context was made of it."""

    characters: int
    """Up to where reading stopped."""
    sha256: str
    largest: list[tuple[str, int]]


class EvidenceSummary(Record):
    left_out: list[LeftOut] = []
    withheld: list[Withheld] = []
    notes: list[str] = []
    is_empty: bool = False
    """Whether every file was left out, and there is nothing else to review."""
    excess: Excess | None = None


def list_left_out(files: list[LeftOut], most: int = 10) -> str:
    """Return the files for a sentence, each with its reason."""
    named = "; ".join(f"{file.path} ({file.reason})" for file in files[:most])
    return named + (f"; and {len(files) - most} more" if len(files) > most else "")
