"""Where the user types."""

from dataclasses import dataclass

from textual import events
from textual.binding import Binding
from textual.message import Message
from textual.widgets import TextArea

from moot.faces.tui.commands import completion
from moot.reports.text import printable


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
