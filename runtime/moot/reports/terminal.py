"""Drawing a verdict so that it fits one screen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import click

from moot.reports.document import Code, Entries, Label, Lines, Mark, Text, pieces
from moot.reports.text import width
from moot.reports.views.screen import verdict_entries
from moot_actors.kernel.results import RunResult

MAX_COLUMNS = 100
# Out of 40, so that the gate's result and the shell prompt fit below.
MAX_LINES = 37
MAX_TITLE_LINES = 5  # A title may hold a command.

_STYLES: dict[str, dict[str, object]] = {
    "good": {"fg": "green"},
    "warning": {"fg": "yellow"},
    "bad": {"fg": "red"},
    "quiet": {"dim": True},
    "code": {"fg": "cyan"},
    "label": {"bold": True},
}
Cell = tuple[str, str]
"""A character and the name of its style."""


def to_terminal(result: RunResult, columns: int = MAX_COLUMNS, *, colour: bool = True) -> str:
    columns = max(20, min(columns, MAX_COLUMNS))
    groups = [group for group in verdict_entries(result) if group.entries]
    drawn = [[_draw(entry, group, columns) for entry in group.entries[:MAX_LINES]] for group in groups]
    titles = [
        _wrap(group.title, Entries([], MAX_TITLE_LINES), columns) if group.title else [] for group in groups
    ]
    shares = _share_out(groups, drawn, MAX_LINES - sum(map(len, titles)))
    lines: list[list[Cell]] = []
    for group, title, entries, shown in zip(groups, titles, drawn, shares, strict=True):
        lines += [[]] if lines and group.set_off else []
        lines += title
        lines += [line for entry in entries[:shown] for line in entry]
        if rest := len(group.entries) - shown:
            lines.append([(character, "quiet") for character in f"… and {rest:,} {group.noun}"[:columns]])
    return "".join(_styled(line, colour) + "\n" for line in lines)


def _share_out(
    groups: Sequence[Entries], drawn: Sequence[Sequence[Sequence[object]]], height: int
) -> list[int]:
    """Return how many entries of each group are shown. The groups take turns while there are lines."""
    shown = [0] * len(groups)
    free = height - sum(1 + group.set_off for group in groups)

    def grow(index: int) -> bool:
        nonlocal free
        if shown[index] == len(drawn[index]):
            return False
        # The last entry frees the line that would have counted the rest.
        needed = len(drawn[index][shown[index]]) - (shown[index] + 1 == len(groups[index].entries))
        if needed > free:
            return False
        free, shown[index] = free - needed, shown[index] + 1
        return True

    for _ in range(3):
        for index, group in enumerate(groups):
            if not (group.gives_way and group.title):  # Its title shows that it is there.
                grow(index)
    for gives_way in (False, True):
        indexes = [index for index, group in enumerate(groups) if group.gives_way == gives_way]
        while sum(map(grow, indexes)):
            pass
    return shown


def _cells(text: Text) -> Iterator[Cell]:
    for piece in pieces(text):
        match piece:
            case Mark():
                yield from ((character, piece.tone) for character in piece.words or piece.text)
            case Code() | Label():
                style = "code" if isinstance(piece, Code) else "label"
                yield from ((character, style) for character in piece.text.replace("\t", " "))
            case _:
                yield from ((character, "") for character in piece)


def _draw(entry: Text | Lines, group: Entries, columns: int) -> list[list[Cell]]:
    if not isinstance(entry, Lines):
        return _wrap(entry, group, columns)
    first, *others = entry.parts
    indented = (line for part in others for line in _wrap(part, replace(group, bullet="  "), columns))
    return [*_wrap(first, group, columns), *indented]


def _wrap(text: Text, group: Entries, columns: int) -> list[list[Cell]]:
    indent = text.expandtabs(4).removesuffix(text.lstrip().expandtabs(4)) if isinstance(text, str) else ""
    indent = " " * min(len(indent), columns // 2) if indent.isspace() else ""
    cells = [(character, "warning") for character in group.bullet + indent]
    cells += list(_cells(text.strip() if isinstance(text, str) else text))[: columns * group.lines_each + 1]
    lines: list[list[Cell]] = []
    while True:
        used = fits = 0
        while fits < len(cells) and (used := used + width(cells[fits][0])) <= columns:
            fits += 1
        if fits == len(cells):
            return [*lines, cells]
        if len(lines) + 1 == group.lines_each:
            return [*lines, [*cells[: fits - 1], ("…", "")]]
        space = next((at for at in range(fits, columns // 2, -1) if cells[at][0] == " "), None)
        lines.append(cells[: space or fits])
        cells = [(" ", "")] * 2 + cells[space + 1 if space else fits :]


def _styled(line: list[Cell], colour: bool) -> str:
    runs = (
        ("".join(character for character, _ in run), style) for style, run in groupby(line, lambda c: c[1])
    )
    return "".join(
        click.style(text, **_STYLES[style]) if colour and style in _STYLES else text  # type: ignore[arg-type]
        for text, style in runs
    ).rstrip()
