"""The conversation: its turns, and the one action that may be in progress."""

from collections.abc import Iterable
from concurrent.futures import Future
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import VerticalGroup, VerticalScroll
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Static

from moot.errors import MootError, UsageError
from moot.faces.tui import drawing
from moot.faces.tui.dialogs import ApprovalDialog
from moot.faces.tui.link import Link, PendingRun, RequestMaker, UserQuestion, run_request
from moot.faces.tui.patches import patches_of
from moot.faces.tui.turn import Turn
from moot.reports.document import Block, Code, Heading, Paragraph, Table
from moot.runs.approval import Approver
from moot.runs.conversation import Conversation
from moot.runtime import Runtime
from moot_actors.agent.results import AgentResult
from moot_actors.arena.results import ArenaResult
from moot_actors.kernel.events import Noted, OnEvent, RunStarted
from moot_actors.kernel.results import RunResult


class Chat(VerticalScroll, can_focus=False):
    class Started(Message):
        """Preflight and approval have passed."""

    class Ended(Message):
        """The action is over, whether or not it started."""

    def __init__(self, link: Link, project: Path) -> None:
        super().__init__()
        self._link = link
        self._project = project
        self._entries = VerticalGroup(id="entries")
        self._turn: Turn | None = None
        self._stop: Future[None] | None = None
        self._to_read: Widget | None = None
        self.conversation = Conversation()
        self.last_result: RunResult | None = None
        self.last_arena: ArenaResult | None = None
        """The last that left patches."""
        self.undoable: list[str] = []
        """The agent's runs that changed files, oldest first."""

    @property
    def busy(self) -> bool:
        return self._turn is not None

    def compose(self) -> ComposeResult:
        yield self._entries

    def on_mount(self) -> None:
        self.start_new_chat()

    def watch_virtual_size(self) -> None:
        self.call_after_refresh(self._scroll_to_report)

    def start_new_chat(self) -> None:
        self.conversation, self.last_result, self.last_arena = Conversation(), None, None
        self.undoable = []
        self._entries.remove_children()
        self.write(_welcome(self._project))

    def write(self, blocks: Iterable[Block]) -> None:
        written = Static(drawing.page(blocks))
        self._entries.mount(written)
        self._read_from(written)

    def send(self, text: str, build: RequestMaker) -> None:
        self._stop = Future()
        self._begin(text, run_request(build, self.conversation, self._stop))

    def apply(self, arena: ArenaResult, contestant: str) -> None:
        self._begin(
            f"Apply the patch of {contestant}",
            lambda runtime, *_: runtime.apply(arena.run_id, contestant=contestant),
        )

    def undo(self) -> None:
        async def action(runtime: Runtime, _: Approver, on_event: OnEvent) -> None:
            result = await runtime.undo(self.undoable[-1])
            if result.status == "conflict":
                raise UsageError(result.message)
            self.undoable.pop()
            for text in (result.message, *result.notes):
                on_event(Noted(run_id=result.run_id, at_ms=0, text=text))

        self._begin("/undo", action)

    def ask_for_trust(self) -> None:
        async def action(runtime: Runtime, approve: Approver, _: OnEvent) -> None:
            if not await runtime.trust(approve):
                raise UsageError("It stays untrusted, so those settings are not used.")

        self._begin("/trust", action)

    def cancel(self) -> None:
        if self._turn and self._stop and not self._stop.done():
            self._turn.cancelling()
            self._stop.set_result(None)

    def _begin(self, text: str, action: PendingRun) -> None:
        self._turn = Turn(text, cancellable=self._stop is not None)
        self.run_worker(self._follow(self._turn, action))

    async def _follow(self, turn: Turn, action: PendingRun) -> None:
        await self._entries.mount(turn)
        self._to_read = None
        self.anchor()
        dialog = None
        try:
            async for update in self._link.follow(action):
                if isinstance(update, UserQuestion):
                    dialog = self._ask(update)
                elif isinstance(update, RunResult):
                    self._conclude(turn, update)
                else:
                    turn.show(update)
                    if isinstance(update, RunStarted):
                        self.post_message(self.Started())
        except MootError as error:
            turn.fail(str(error))
        if dialog and dialog.is_active:  # The run was cancelled while it asked.
            dialog.dismiss(False)
        turn.end()
        self._turn = self._stop = None
        self.post_message(self.Ended())

    def _ask(self, question: UserQuestion) -> ApprovalDialog:
        dialog = ApprovalDialog(question.request)
        self.app.push_screen(dialog, lambda agreed: question.answer.set_result(bool(agreed)))
        return dialog

    def _conclude(self, turn: Turn, result: RunResult) -> None:
        self.last_result = result
        if isinstance(result, AgentResult) and result.changed_files:
            self.undoable.append(result.run_id)
        if isinstance(result, ArenaResult) and patches_of(result):
            self.last_arena = result
        if turn.conclude(result):
            self._read_from(turn)

    def _read_from(self, start: Widget) -> None:
        """A report is read from its top. How far that is, is known only once it has been laid out."""
        self.anchor(False)
        self._to_read = start

    def _scroll_to_report(self) -> None:
        if self._to_read and self._to_read.is_attached and self._to_read.size:
            top = self._to_read.virtual_region.y
            self.scroll_to(y=top, animate=False, immediate=True)
            if top <= self.max_scroll_y:
                self._to_read = None


def _welcome(project: Path) -> list[Block]:
    return [
        Heading(1, "Moot"),
        Paragraph(str(project), "quiet"),
        Table(
            ["Type", "for"],
            [
                ["a task", "one agent, working in this folder"],
                [Code("/council --diff Is this ready?"), "independent reviews of your changes"],
                [Code("/arena --mode implement TASK"), "competing patches, ranked by your checks"],
                [Code("/help"), "every command and key"],
            ],
        ),
    ]
