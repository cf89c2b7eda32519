"""One exchange in the conversation: what was sent, what happened, and the result."""

import time

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.widgets import Static

from moot.faces.tui import drawing
from moot.faces.tui.drawing import QUIET
from moot.reports import document
from moot.reports.document import Block, Code, Paragraph, joined
from moot.reports.live import describe_event
from moot.reports.live_board import Board
from moot.reports.render import report_blocks
from moot.reports.text import one_line, printable
from moot.reports.views.common import status_mark
from moot_actors.agent.results import AgentResult
from moot_actors.kernel.events import (
    Event,
    MemberChanged,
    Noted,
    RunStarted,
    TaskChanged,
    TextStreamed,
    ToolUsed,
)
from moot_actors.kernel.results import RunResult
from moot_records.wording import count, dollars, duration
from moot_sandbox.git.program import list_paths

_SPINNER = "◐◓◑◒"
_FRAMES_A_SECOND = 8


class Turn(VerticalGroup):
    """Events only change its state. A timer draws, so a fast stream costs no more than a slow one."""

    def __init__(self, sent: str, *, cancellable: bool) -> None:
        super().__init__()
        self._sent = sent
        self._cancellable = cancellable
        self._began = time.monotonic()
        self._doing = "Preparing"
        self._activity = Static(classes="activity")
        self._agents: list[str] = []
        """The models that may speak as the single agent. None do in a council or an arena."""
        self._notes: set[str] = set()
        self._last: Static | None = None
        self._reply: Static | None = None
        self._words = ""
        self._words_drawn = 0
        self._board: tuple[Board, Static] | None = None

    def compose(self) -> ComposeResult:
        yield Static(Text(printable(self._sent)), classes="sent")
        yield self._activity

    def on_mount(self) -> None:
        self._timer = self.set_interval(1 / _FRAMES_A_SECOND, self._draw)
        self._draw()

    def show(self, event: Event) -> None:
        if event.parent_id:
            return
        match event:
            case RunStarted(tool="run"):
                self._agents, self._doing = event.members, "The agent is working"
            case RunStarted(tool="campaign"):
                self._doing = "The campaign is running"
            case TaskChanged(state="running"):
                self._doing = one_line(describe_event(event) or "")
            case TaskChanged():
                self._note(describe_event(event) or "")
                for question in event.questions:
                    self._note(f"Task {event.task_id or event.number} asks: {question}")
            case RunStarted():
                self._doing = f"The {event.tool} has {count(len(event.members), 'member')} working"
                self._to_board(event)
            case TextStreamed() if event.member in self._agents:
                if self._reply is None:
                    self._reply = self._add("", "reply")
                self._words += event.text
            case ToolUsed() if event.member in self._agents:
                used = Text.assemble("▸ ", (one_line(event.tool), "blue"), " ", one_line(event.summary))
                follows_another = self._last is not None and self._last.has_class("tool")
                self._add(used, "tool" if follows_another else "first tool")
            case MemberChanged(phase="agent", state="retrying"):
                self._add(Text(f"Trying again: {one_line(event.detail or '')}"), "note")
            case MemberChanged(phase="agent" | "complexity"):
                self._doing = f"{one_line(event.member)} is working"
            case MemberChanged(phase="summary") if event.member in self._agents:
                self._doing = f"{one_line(event.member)} is summarising the chat"
            case MemberChanged() | ToolUsed():
                self._to_board(event)
            case Noted():
                self._note(event.text)

    def cancelling(self) -> None:
        self._doing, self._cancellable = "Cancelling", False

    def conclude(self, result: RunResult) -> bool:
        """Whether it ends in a report. An agent has spoken already, so it gets a line of facts."""
        if isinstance(result, AgentResult) and result.model:
            for note in result.notes:
                self._note(note)
            if result.status != "ok":
                self._add(drawing.line(result.message), "problem" if result.status != "cancelled" else "note")
            self._add(drawing.page(_receipt(result)), "receipt")
            return False
        # The report has the members and the notes.
        self.query(".board, .note").remove()
        self._add(drawing.page(report_blocks(result)), "report")
        return True

    def fail(self, reason: str) -> None:
        self._add(drawing.prose(reason), "problem")

    def end(self) -> None:
        self._timer.stop()
        self._draw()
        self._activity.remove()

    def _note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.add(text)
            self.mount(Static(drawing.line(text), classes="note"), before=self._activity)

    def _to_board(self, event: Event) -> None:
        if self._board is None:
            board = Board()
            self._board = board, self._add(board, "board")
        self._board[0].update(event)

    def _add(self, content: RenderableType, classes: str) -> Static:
        """Whatever comes next ends the reply or the board before it."""
        self._draw()
        self._reply, self._words, self._words_drawn, self._board = None, "", 0, None
        self._last = Static(content, classes=classes)
        self.mount(self._last, before=self._activity)
        return self._last

    def _draw(self) -> None:
        if self._reply and self._words_drawn != len(self._words):
            self._words_drawn = len(self._words)
            self._reply.update(drawing.prose(self._words))
        if self._board:
            board, view = self._board
            view.update(board)
        seconds = time.monotonic() - self._began
        facts = [self._doing, duration(int(seconds) * 1000) if seconds >= 1 else ""]
        facts.append("Esc cancels" if self._cancellable else "")
        spinner = _SPINNER[int(seconds * _FRAMES_A_SECOND / 2) % len(_SPINNER)]
        activity = Text.assemble((spinner, "magenta"), " ", (" · ".join(filter(None, facts)), QUIET))
        self._activity.update(activity, layout=False)


def _receipt(result: AgentResult) -> list[Block]:
    called: list[document.Text] = [
        [f"The {run.tool} ", Code(run.run_id), " (", status_mark(run.status), f"): {run.message}"]
        for run in result.nested_runs
    ]
    if changed := result.changed_files:
        called.append([f"Changed {list_paths(changed, 5)} · ", Code("/undo")])
    cost = "cost unknown" if result.cost.usd is None else dollars(result.cost.usd)
    facts = [result.model, result.placement, result.specialist, duration(result.duration_ms), cost]
    who = joined([*facts, "/report for more"], " · ")
    return [Paragraph(text, "quiet") for text in (*called, who)]
