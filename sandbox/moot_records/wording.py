"""Counts, lists, durations and costs, formatted for messages and reports."""

import re
from collections.abc import Sequence


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Return "1 test" or "1,200 tests". Pass `plural` for a noun that does not just add an s."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


def listed(names: Sequence[str], limit: int = 3) -> str:
    """Return "a, b, c and 2 more"."""
    shown = ", ".join(names[:limit])
    if len(names) > limit:
        return f"{shown} and {len(names) - limit:,} more"
    return shown


def duration(ms: float) -> str:
    if ms < 1000:
        return f"{ms:.0f} ms"
    if ms < 59_950:
        return f"{round(ms / 1000, 1):g} s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    return f"{minutes} min {seconds} s" if seconds else f"{minutes} min"


def dollars(usd: float) -> str:
    """A small cost is never rounded to zero."""
    if 0 < usd < 0.0001:
        return "under $0.0001"
    return f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


def phase_name(phase: str, round_number: int) -> str:
    return f"{phase} {round_number}" if round_number else phase


def without_heading_mark(line: str) -> str:
    return re.sub(r"^#+ +", "", line)
