"""Drawing a report as GitHub-flavoured Markdown.

It is read raw in terminals as often as rendered, so only what a parser would act on is escaped.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from moot.reports.document import (
    Beside,
    Block,
    Bullets,
    Card,
    Code,
    Exhibit,
    Folded,
    Heading,
    Label,
    Listing,
    Mark,
    Paragraph,
    Piece,
    SideBySide,
    Table,
    Text,
    Timeline,
    pieces,
)
from moot.reports.text import printable, width

MAX_PADDED_WIDTH = 60

_ACTIVE = re.compile(
    r"""
      [`~]
    | \\(?![\w ]) | \\(?=_)           # an escape
    | (?<![ ])\* | \*(?![ ])          # emphasis, but not a product
    | (?<![^\W_])_ | _(?![^\W_])      # emphasis, but not snake_case
    | (?<=\])\(                       # a link or an image
    | <(?!=?[ ])                      # HTML, but not a comparison
    | &(?=\#?\w+;)                    # an entity
    | \$(?![\d ])                     # mathematics, but not a price
    """,
    re.X,
)
_OPENS_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[#>+\[-]|\* ))")
# GitHub links bare addresses and notifies whoever is mentioned, however they are escaped, except in code.
_LINKED = re.compile(
    r"((?:(?:https?|ftp)://|mailto:|xmpp:|www\.|(?<![\w.+-])[\w.+-]*@(?=[\w-]))\S*[^\s.,;:)])", re.I
)


def to_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, _draw(blocks))) + "\n"


def _draw(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Heading(level, text):
                yield f"{'#' * level} " + re.sub(r" (?=#+$)", r" \\", _inline(text))
            case Paragraph(text):
                yield _line(text)
            case Bullets(items, numbered):
                lines = enumerate(filter(None, map(_line, items)), 1)
                yield "\n".join(f"{number}. {line}" if numbered else f"- {line}" for number, line in lines)
            case Table():
                yield _table(block)
            case Listing():
                yield _listing(block)
            case Beside(words, code):
                yield from _draw([*words, code])
            case Card(inner) | Folded(_, inner):
                yield from _draw(inner)


def with_exhibits(blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield a report with the patches and transcripts that otherwise only a page shows."""
    for block in blocks:
        match block:
            case Exhibit(title, inner) if title and not isinstance(inner[0], Timeline):
                yield Heading(2, title)
                for part in inner:
                    yield from [Heading(3, part.title)] if isinstance(part, Folded) else []
                    yield from part.columns if isinstance(part, SideBySide) else [part]
            case _:
                yield block


def _line(text: Text) -> str:
    return _OPENS_BLOCK.sub(r"\1\\", _inline(text))


def _inline(text: Text) -> str:
    drawn = []
    # Neighbours are joined first, since markup can straddle them and two code spans would run together.
    for kind, run in groupby(_without_links(text), type):
        words = "".join(piece if isinstance(piece, str) else piece.text for piece in run)
        drawn.append(_code(words) if kind is Code else f"**{words}**" if kind is Label else _escape(words))
    return "".join(drawn).strip()


def _without_links(text: Text) -> Iterator[Piece]:
    unmarked = (piece.text if isinstance(piece, Mark) else piece for piece in pieces(text))
    for kind, run in groupby(unmarked, type):
        if kind is not str:
            yield from run
            continue
        for index, part in enumerate(_LINKED.split("".join(map(str, run)))):
            if part:
                yield Code(part) if index % 2 else part


def _escape(words: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", words)


def _backticks(around: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", around))])


def _code(code: str) -> str:
    ticks, gap = _backticks(code, 1), " " if "`" in code else ""
    return f"{ticks}{gap}{code}{gap}{ticks}"


def _listing(listing: Listing) -> str:
    text = printable(listing.text).strip("\n")
    fence = _backticks(text, 3)
    # The indent, which a parser takes off again, keeps a line from passing for a heading when read raw.
    return "\n".join(
        f"  {line}" if line else "" for line in [fence + listing.language, *text.split("\n"), fence]
    )


def _table(table: Table) -> str:
    rows = [[_inline(cell).replace("|", r"\|") for cell in row] for row in [table.header, *table.rows]]
    widths = [min(MAX_PADDED_WIDTH, max(3, *map(width, column))) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * size for size in widths])
    padded = (
        [cell + " " * (size - width(cell)) for cell, size in zip(row, widths, strict=True)] for row in rows
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)
