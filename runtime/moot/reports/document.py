"""A report before it has a format.

Views choose the words and hand them over as plain strings. Each format escapes every string itself, so a
view cannot forget to.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from moot.reports.text import one_line, printable
from moot_actors.kernel.results import Span

Tone = Literal["plain", "good", "warning", "bad", "quiet"]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Label:
    """Moot's own words, set in bold. Never text from outside."""

    text: str


@dataclass(frozen=True)
class Mark:
    """A state, coloured where the format has colours."""

    text: str
    tone: Tone
    words: str = ""
    """What a page or a terminal says in place of `text`, where that is a name from the JSON."""


Piece = str | Code | Label | Mark
Text = Piece | Sequence["Text"]
"""One line."""


class Advice(list[Text]):
    """A line in which Moot may name a flag or a command. The web page offers its own controls instead."""


@dataclass(frozen=True)
class Heading:
    level: int
    text: Text


@dataclass(frozen=True)
class Paragraph:
    text: Text
    tone: Tone = "plain"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]
    numbered: bool = False


@dataclass(frozen=True)
class Table:
    header: Sequence[Text]
    rows: Sequence[Sequence[Text]]


@dataclass(frozen=True)
class Listing:
    """Text whose lines and spaces matter."""

    text: str
    language: Literal["", "sh", "diff"] = ""
    is_advice: bool = False
    """Whether it lists commands to run next. The web page folds them away."""


@dataclass(frozen=True)
class Card:
    """Blocks that belong together."""

    blocks: Sequence["Block"]
    tone: Tone = "plain"


@dataclass(frozen=True)
class Exhibit:
    """A section that only the HTML report shows. Its blocks may be any of those below as well."""

    title: str
    """It may be empty."""
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Timeline:
    spans: Sequence[Span]


@dataclass(frozen=True)
class SideBySide:
    columns: Sequence[Card]


@dataclass(frozen=True)
class Beside:
    """Words and the code that they are about. A page sets them side by side."""

    words: Sequence["Block"]
    code: Listing


@dataclass(frozen=True)
class Folded:
    title: Text
    blocks: Sequence["Block"]


Block = (
    Heading | Paragraph | Bullets | Table | Listing | Card | Exhibit | Timeline | SideBySide | Beside | Folded
)


@dataclass(frozen=True)
class Lines:
    """One entry with several parts. Each begins a line, and all but the first are indented."""

    parts: Sequence[Text]


@dataclass(frozen=True)
class Entries:
    """Entries of one kind. In a terminal verdict, those that do not fit are only counted."""

    entries: Sequence[Text | Lines]
    lines_each: int = 1
    """An entry is wrapped to so many lines, and cut there."""
    bullet: str = ""
    noun: str = "more"
    """It follows the number of those that are not shown."""
    set_off: bool = True
    """Whether a blank line comes before it."""
    gives_way: bool = False
    """Whether it gets only the lines that the other groups do not need."""
    title: Text = ""
    """It is shown above the entries, if there are any."""


_BACKTICKED = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")
_FENCED = re.compile(r"^ *```[^`\n]*\n(.*?)(?:\n *``` *$|\Z)", re.M | re.S)
_WHITE_SPACE = re.compile(r"\s+")


def pieces(text: Text) -> Iterator[Piece]:
    """The text as a flat run of printable pieces. Backticks are the one markup that authors keep."""
    if isinstance(text, str):
        parts = _BACKTICKED.split(_WHITE_SPACE.sub(" ", printable(text)))
        for index, part in enumerate(parts):
            yield from pieces(Code(part)) if index % 2 else [part] if part else []
    elif isinstance(text, Code):
        if code := printable(text.text).replace("\n", " ").strip():
            yield Code(code)
    elif isinstance(text, Mark):
        yield Mark(one_line(text.text), text.tone, text.words)
    elif isinstance(text, Label):
        yield text
    else:
        for inner in text:
            yield from pieces(inner)


def plain(text: Text) -> str:
    return "".join(piece if isinstance(piece, str) else piece.text for piece in pieces(text)).strip()


def joined(items: Iterable[Text | None], separator: str = ", ") -> Text:
    """Leaves out the empty items."""
    return [part for item in items if item for part in (separator, item)][1:]


def codes(items: Iterable[str]) -> Text:
    return joined(map(Code, items))


def advice(text: Text) -> Advice:
    return Advice([text] if text else [])


def passage(text: str, lead: Text = "") -> list[Block]:
    """Someone's text of several lines: a paragraph a line, and fenced code as it was written."""
    blocks: list[Block] = []
    for index, part in enumerate(_FENCED.split(printable(text))):
        blocks += (
            [Listing(part)] if index % 2 else [Paragraph(line) for line in part.split("\n") if line.strip()]
        )
    if blocks and isinstance(first := blocks[0], Paragraph):
        return [Paragraph([lead, first.text]), *blocks[1:]]
    return [Paragraph(lead), *blocks] if lead and blocks else blocks
