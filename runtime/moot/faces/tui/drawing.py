"""The colours, and reports, replies and patches as rich text.

Every string goes through `printable` into a `Text`, so none is taken for markup, an escape or a link.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rich import box, table
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.terminal_theme import TerminalTheme
from rich.text import Text
from textual.color import Color
from textual.theme import Theme

from moot.reports import document
from moot.reports.document import (
    Beside,
    Block,
    Bullets,
    Card,
    Code,
    Folded,
    Heading,
    Label,
    Listing,
    Mark,
    Paragraph,
    Table,
)
from moot.reports.text import printable

# The colours are given twice: for Textual's style sheet, and for the names that rich text uses.
_BACKGROUND, _FOREGROUND, _GREY = "#16181d", "#dcdfe4", "#8b93a1"
_RED, _GREEN, _YELLOW = "#f2777a", "#8fd19e", "#f0c674"
_BLUE, _MAGENTA, _CYAN = "#7aa9f7", "#c9a0f5", "#7fd0d8"

THEME = Theme(
    name="moot",
    primary=_BLUE,
    accent=_MAGENTA,
    success=_GREEN,
    warning=_YELLOW,
    error=_RED,
    foreground=_FOREGROUND,
    background=_BACKGROUND,
    surface="#1f232b",
    panel="#2b303b",
    variables={"text-muted": _GREY},
)

_NAMED = [Color.parse(colour).rgb for colour in (_RED, _GREEN, _YELLOW, _BLUE, _MAGENTA, _CYAN, _FOREGROUND)]
NAMED_COLOURS = TerminalTheme(
    background=Color.parse(_BACKGROUND).rgb,
    foreground=Color.parse(_FOREGROUND).rgb,
    normal=[Color.parse(_BACKGROUND).rgb, *_NAMED],
    bright=[Color.parse(_GREY).rgb, *_NAMED],
)
QUIET = "bright_black"


TONES: dict[document.Tone, str] = {
    "plain": "",
    "good": "green",
    "warning": "yellow",
    "bad": "red",
    "quiet": QUIET,
}
_CODE = re.compile(r"^ *```.*?(?:^ *``` *$|\Z)|`[^`\n]+`", re.M | re.S)
_PATCH_LINES = {r"\+.*": "green", r"-.*": "red", r"@@.*": "cyan"}
_PATCH_HEADER = re.compile(r"^diff --git .*(?:\n(?!@@|diff --git ).*)*", re.M)


def prose(text: str) -> Text:
    """A model's words, character for character, with code in colour."""
    drawn = Text(printable(text).strip("\n"))
    drawn.highlight_regex(_CODE, "cyan")
    return drawn


def patch(text: str) -> Text:
    drawn = Text(printable(text).strip("\n"))
    for line, style in _PATCH_LINES.items():
        drawn.highlight_regex(f"(?m)^{line}", style)
    drawn.highlight_regex(_PATCH_HEADER, QUIET)
    drawn.highlight_regex(r"(?m)^diff --git .*", "bold white")
    return drawn


def line(text: document.Text, style: str = "") -> Text:
    drawn = Text(style=style, overflow="fold")
    for piece in document.pieces(text):
        match piece:
            case Code():
                drawn.append(piece.text, "cyan")
            case Label():
                drawn.append(piece.text, "bold")
            case Mark():
                drawn.append(piece.words or piece.text, TONES[piece.tone])
            case _:
                drawn.append(piece)
    return drawn


def page(blocks: Iterable[Block]) -> Group:
    """A blank line sets each block off, except from its heading."""
    parts: list[RenderableType] = []
    spaced = False
    for block in blocks:
        if drawn := list(_draw(block)):
            parts += [Text(), *drawn] if spaced else drawn
            spaced = not isinstance(block, Heading)
    return Group(*parts)


def _draw(block: Block) -> Iterator[RenderableType]:
    match block:
        case Heading(level, text):
            yield line(text, {1: "bold magenta", 2: "bold blue"}.get(level, "bold"))
        case Paragraph(text, tone) if document.plain(text):
            yield line(text, TONES[tone])
        case Bullets(items, numbered) if items := [item for item in items if document.plain(item)]:
            grid = table.Table.grid(table.Column(no_wrap=True), table.Column(overflow="fold"), padding=(0, 1))
            for number, item in enumerate(items, 1):
                grid.add_row(Text(f"{number}." if numbered else "•", QUIET), line(item))
            yield grid
        case Table(header, rows):
            columns = (table.Column(line(title), overflow="fold") for title in header)
            grid = table.Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1))
            grid.border_style, grid.collapse_padding = QUIET, True
            for row in rows:
                grid.add_row(*map(line, row))
            yield grid
        case Listing(text, "diff"):
            yield patch(text)
        case Listing(text):
            yield Text(printable(text).strip("\n"), "cyan", overflow="fold")
        case Beside(words, code):
            yield from (part for each in (*words, code) for part in _draw(each))
        case Folded(title, _):
            yield from _draw(Paragraph(title, "quiet"))
        case Card(inner, tone):
            yield _Barred(Group(*(part for each in inner for part in _draw(each))), TONES[tone] or QUIET)


@dataclass(frozen=True)
class _Barred:
    """With a coloured bar down its left side."""

    inner: RenderableType
    style: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        bar = Segment("▎ ", console.get_style(self.style))
        narrower = options.update(width=max(1, options.max_width - 2), height=None)
        for segments in console.render_lines(self.inner, narrower, pad=False):
            yield from (bar, *segments, Segment.line())
