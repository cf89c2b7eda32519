"""The box where the user types and pastes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from textual import events
from textual._xterm_parser import XTermParser
from textual.binding import Binding
from textual.drivers import linux_driver
from textual.message import Message
from textual.widgets import TextArea

from moot.faces.tui.commands import completion
from moot.reports.text import printable

_START, _END = "\x1b[200~", "\x1b[201~"
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~])?")


class PromptInput(TextArea):
    BINDINGS = [
        Binding("ctrl+j,shift+enter", "new_line"),
        Binding("tab", "complete"),
        Binding("pageup", "page(True)"),
        Binding("pagedown", "page(False)"),
    ]

    @dataclass
    class Sent(Message):
        """The draft stays until the app accepts it."""

        text: str

    @dataclass
    class Paged(Message):
        """The page keys are for the conversation."""

        up: bool

    def __init__(self) -> None:
        super().__init__(compact=True, highlight_cursor_line=False)
        self.cursor_blink = False
        self._history: list[str] = []
        self._recalled = 0
        """The place in the history of the text that is shown."""

    def accept(self, text: str) -> None:
        """Move the text to the history. What was typed after it stays."""
        if self._history[-1:] != [text]:
            self._history.append(text)
        self._recalled = len(self._history)
        self._show(self.text.removeprefix(text))

    def give_back(self, text: str) -> None:
        """A new draft is not overwritten: the history has the old one."""
        if not self.text:
            self._show(text)

    async def _on_key(self, event: events.Key) -> None:
        # A binding would overtake the letters before it that are still in the queue.
        if event.key == "enter":
            event.stop()
            event.prevent_default()
            self.insert(self.suggestion, self.document.end)
            if self.text.strip():
                self.post_message(self.Sent(self.text))

    async def _on_paste(self, event: events.Paste) -> None:
        event.text = printable(event.text)

    def action_page(self, up: bool) -> None:
        self.post_message(self.Paged(up))

    def action_new_line(self) -> None:
        self.insert("\n")

    def action_complete(self) -> None:
        if self.suggestion:
            self._show(f"{self.text}{self.suggestion} ")

    def update_suggestion(self) -> None:
        self.suggestion = completion(self.text)

    def action_cursor_up(self, select: bool = False) -> None:
        if select or not self._recall(-1):
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if select or not self._recall(1):
            super().action_cursor_down(select)

    def _recall(self, step: int) -> bool:
        """Only while there is no draft to lose."""
        entries = [*self._history, ""]
        if not self.text:
            self._recalled = len(self._history)
        if self.text != entries[self._recalled] or not 0 <= self._recalled + step < len(entries):
            return False
        self._recalled += step
        self._show(entries[self._recalled])
        return True

    def _show(self, text: str) -> None:
        self.text = text
        self.move_cursor(self.document.end)


class PasteParser(XTermParser):
    """Holds a paste back until it ends, and takes the escape codes out of it.

    Textual treats what follows an escape character in a paste as keystrokes, so a line break in a coloured
    log would send half a prompt.
    """

    _pasted: str | None = None
    _tail = ""
    """The last characters passed on, since a marker can be split between two reads."""

    def feed(self, data: str) -> Iterable[Message]:
        if not data:
            yield from super().feed(data)
        while data:
            if self._pasted is None:
                seen = self._tail + data
                head, marker, data = seen.partition(_START)
                yield from super().feed((head + marker)[len(self._tail) :])
                self._tail, self._pasted = ("", "") if marker else (seen[1 - len(_START) :], None)
            else:
                text, marker, data = (self._pasted + data).partition(_END)
                self._pasted = None if marker else text
                if marker:
                    yield from super().feed(_ESCAPES.sub("", text) + marker)


def keep_pastes_whole() -> None:
    vars(linux_driver)["XTermParser"] = PasteParser  # The driver offers no way to give it a parser.
