"""The questions that interrupt: approval, trust and permission, and the two pickers."""

import time
from collections.abc import Sequence
from typing import get_args

from rich.console import Group
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import HorizontalGroup, VerticalGroup, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, OptionList, Static
from textual.widgets.option_list import Option

from moot.faces.tui import drawing
from moot.faces.tui.drawing import QUIET
from moot.modes.agent.instructions import specialist_brief
from moot.modes.availability import Mode, WorkMode, WorkModes
from moot.reports.text import one_line, printable
from moot.runs.approval import ApprovalRequest
from moot_actors.agent.results import Specialist
from moot_records.wording import count

QUIET_SECONDS = 0.5
"""A dialog can open under someone's fingers, so a letter answers it only after a pause this long."""
AUTOMATIC = "automatic"

_WORDING = {
    "run": ("Approval", "Start", "Don't start"),
    "trust": ("Trust", "Trust", "Don't trust"),
    "action": ("Permission", "Allow", "Refuse"),
}


class _Answer(Button, can_focus=False):
    """For the mouse alone, so that a Tab and an Enter meant for the prompt agree to nothing."""


class ApprovalDialog(ModalScreen[bool]):
    AUTO_FOCUS = "#details"
    BINDINGS = [Binding("escape", "dismiss(False)")]

    def __init__(self, request: ApprovalRequest) -> None:
        super().__init__()
        self.request = request
        self._last_typed = time.monotonic()

    def compose(self) -> ComposeResult:
        title, agree, decline = _WORDING[self.request.kind]
        details = "\n".join(printable(line).replace("\n", "\\n") for line in self.request.details)
        with VerticalGroup(classes="dialog") as dialog:
            dialog.border_title = title
            yield Static(Text(one_line(self.request.question)), id="question")
            with VerticalScroll(id="details"):
                yield Static(drawing.patch(details) if self.request.kind == "action" else Text(details))
            with HorizontalGroup(classes="buttons"):
                yield _Answer(f"y  {agree}", id="agree", compact=True)
                yield _Answer(f"n  {decline}", id="decline", compact=True)
                yield Static(id="unread")

    def on_mount(self) -> None:
        for change in ("virtual_size", "scroll_y"):
            self.watch(self.query_one("#details"), change, self.on_resize)

    def on_resize(self) -> None:
        self.call_after_refresh(self._count_unread)

    def _count_unread(self) -> None:
        """A scroll bar is easily missed, and what matters in a command may be its last line."""
        if self.is_current:
            details = self.query_one("#details")
            below = round(details.max_scroll_y - details.scroll_y)
            self.query_one("#unread", Static).update(f"↓ {count(below, 'more line')}" if below > 0 else "")

    def on_key(self, event: events.Key) -> None:
        if event.is_printable:
            was_quiet = event.time - self._last_typed >= QUIET_SECONDS
            self._last_typed = event.time
            if was_quiet and event.key.lower() in ("y", "n"):
                self.dismiss(event.key.lower() == "y")

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "agree")


class Picker(ModalScreen[str]):
    """Gives the id of the chosen row, or None."""

    BINDINGS = [Binding("escape", "dismiss")]

    def __init__(self, heading: str, rows: Sequence[Option], current: str) -> None:
        super().__init__()
        self._list = OptionList(*rows, classes="dialog")
        self._list.border_title = heading
        self._list.border_subtitle = "Enter chooses · Esc closes"
        self._highlight(current)

    def compose(self) -> ComposeResult:
        yield self._list

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_id)

    def _highlight(self, row_id: str | None) -> None:
        usable = [index for index, row in enumerate(self._list.options) if not row.disabled]
        self._list.highlighted = next((i for i in usable if self._list.options[i].id == row_id), usable[0])


class ModePicker(Picker):
    def __init__(self, modes: WorkModes, armed: Mode) -> None:
        self._armed = armed
        super().__init__("Work mode", [self._row(mode) for mode in modes.modes], armed)

    def show(self, modes: WorkModes) -> None:
        row = self._list.highlighted_option
        self._list.set_options([self._row(mode) for mode in modes.modes])
        self._highlight(row.id if row else None)

    def _row(self, mode: WorkMode) -> Option:
        lines = [Text(mode.meaning, QUIET)]
        if not mode.available:
            remedy = f" To use it, {mode.remedy}." if mode.remedy else ""
            lines.append(Text(f"{mode.reason.capitalize()}.{remedy}", "yellow"))
        title = _title(mode.label, mode.mode == self._armed).append(f"  {mode.cost}", QUIET)
        row = Group(title, Padding(Group(*lines), (0, 0, 0, 2)))
        return Option(row, id=mode.mode, disabled=not mode.selectable)


def specialist_picker(current: Specialist | None) -> Picker:
    briefs = {AUTOMATIC: "Chosen by the words of each prompt, or none."}
    briefs |= {name: specialist_brief(name) for name in get_args(Specialist)}
    chosen, rows = current or AUTOMATIC, []
    for name, brief in briefs.items():
        row = Table.grid(Column(width=max(map(len, briefs)) + 4), Column())
        row.add_row(_title(name.title(), name == chosen), Text(brief, QUIET))
        rows.append(Option(row, id=name))
    return Picker("Specialist", rows, chosen)


def _title(label: str, is_current: bool) -> Text:
    return Text.assemble("● " if is_current else "○ ", (label, "bold"))
