"""The parts that a verdict is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

from moot.reports.document import Text


@dataclass(frozen=True)
class Entries:
    """Entries of one kind. Where the screen is full, the last ones are counted and not shown."""

    entries: Sequence[Text]
    lines_each: int = 1
    """An entry is wrapped to so many lines, and cut there."""
    bullet: str = ""
    noun: str = "more"
    """It follows the number of those that are not shown."""
    set_off: bool = True
    """Whether a blank line comes before it."""
    gives_way: bool = False
    """Whether it gets only the lines that all the others leave."""
