"""The screen: it keeps the selected work mode, and routes each draft by that mode's rules."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import cast

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import HorizontalGroup
from textual.widgets import Static

from moot.errors import MootError, UsageError
from moot.faces.tui import drawing
from moot.faces.tui.chat import Chat
from moot.faces.tui.commands import COMMANDS, ENSEMBLES, ensemble_request, help_blocks
from moot.faces.tui.dialogs import AUTOMATIC, ModePicker, Picker, specialist_picker
from moot.faces.tui.footer import Footer
from moot.faces.tui.link import Link, RequestMaker, open_link
from moot.faces.tui.patches import PatchScreen
from moot.faces.tui.prompt import PromptInput, keep_pastes_whole
from moot.modes.availability import (
    Blocked,
    Mode,
    hint,
    modes_being_checked,
    modes_without_config,
    route_text,
    slash_command,
)
from moot.reports.render import report_blocks
from moot.reports.text import one_line, printable
from moot.requests import Request, make_request
from moot.requests.agent import AgentRequest
from moot.runtime import Runtime
from moot_actors.agent.results import Specialist

RECHECK_SECONDS = 1.0

_PLACEHOLDERS: dict[Mode, str] = {
    "agent": "Give the agent a task, or type / for a command",
    "council": "Ask the council. Start with --diff or --file PATH to give it evidence",
    "arena": "Give the arena a task. Start with --mode implement for patches",
}


class MootApp(App[None]):
    TITLE = "Moot"
    CSS_PATH = "moot.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [
        Binding("f1", "command('help')"),
        Binding("f2", "command('work-mode')"),
        Binding("f3", "command('specialist')"),
        Binding("f4", "command('patches')"),
        Binding("escape", "cancel"),
        Binding("ctrl+c", "interrupt", priority=True),
    ]

    def __init__(self, link: Link, project: Path) -> None:
        super().__init__()
        self.register_theme(drawing.THEME)
        self.theme, self.ansi_theme_dark = drawing.THEME.name, drawing.NAMED_COLOURS
        self._link = link
        self._work_modes = modes_being_checked()
        self._config_error: str | None = None
        self._armed: Mode = "agent"
        self._sent_in: set[Mode] = set()
        self._unconfirmed: tuple[Mode, str] | None = None
        """The mode and draft of a send that may yet be refused."""
        self._specialist: Specialist | None = None
        self._problem: str | None = None
        """Why the draft was not sent. It stands until the draft or the modes change."""
        self.chat, self.prompt, self.footer = Chat(link, project), PromptInput(), Footer()
        self._banner, self._hint = Static(id="banner"), Static(id="hint")

    def compose(self) -> ComposeResult:
        yield self.chat
        yield self._banner
        yield self._hint
        yield HorizontalGroup(Static("›", id="caret"), self.prompt, id="entry")
        yield self.footer

    def on_mount(self) -> None:
        self._draw()
        self.run_worker(self._keep_checking())

    async def _keep_checking(self) -> None:
        """Asking is cheap: the runtime remembers an unchanged config, and what its servers listed."""
        while True:
            try:
                modes, error = await self._link.call(Runtime.modes), None
            except MootError as problem:
                modes, error = modes_without_config(), str(problem)
            if (modes, error) != (self._work_modes, self._config_error):
                self._work_modes, self._config_error, self._problem = modes, error, None
                self._draw()
                for screen in self.screen_stack:
                    if isinstance(screen, ModePicker):
                        screen.show(modes)
            await asyncio.sleep(RECHECK_SECONDS)

    def on_prompt_input_sent(self, sent: PromptInput.Sent) -> None:
        routed = route_text(sent.text, self._work_modes[self._armed])
        if isinstance(routed, Blocked):
            self._show_problem(f"Not sent. {routed.reason}")
            return
        name, rest = slash_command(routed) or ("", routed)
        try:
            if name in ENSEMBLES:
                self._send(
                    sent.text,
                    routed,
                    "council" if name == "council" else "arena",
                    ensemble_request(name, rest),
                )
            elif name:
                self._perform(name, rest)
            else:
                self._send(sent.text, routed, "agent", self._agent_request(routed))
        except UsageError as error:
            self._show_problem(str(error))
        else:
            self.prompt.accept(sent.text)

    def on_chat_started(self) -> None:
        if self._unconfirmed:
            self._sent_in.add(self._unconfirmed[0])
        self._unconfirmed = None
        self._draw()

    def on_chat_ended(self) -> None:
        if self._unconfirmed:
            self.prompt.give_back(self._unconfirmed[1])
        self._unconfirmed = None
        self._show_problem(None)

    def on_text_area_changed(self) -> None:
        if self._problem:
            self._show_problem(None)

    def on_prompt_input_paged(self, paged: PromptInput.Paged) -> None:
        (self.chat.scroll_page_up if paged.up else self.chat.scroll_page_down)(animate=False)

    def on_mode_chip_clicked(self) -> None:
        self._arm("agent")

    def action_command(self, name: str) -> None:
        try:
            self._perform(name, "")
        except UsageError as error:
            self._show_problem(str(error))

    def action_cancel(self) -> None:
        self.chat.cancel()

    def action_interrupt(self) -> None:
        """Ctrl+C does the least drastic thing that applies: copy, close, cancel, clear or quit."""
        if selected := self.screen.get_selected_text() or self.prompt.selected_text:
            self.copy_to_clipboard(selected)
            self.screen.clear_selection()
            self.prompt.move_cursor(self.prompt.cursor_location)
        elif isinstance(self.screen, Picker | PatchScreen):
            self.screen.dismiss()
        elif self.chat.busy:
            self.chat.cancel()
        elif self.prompt.text:
            self.prompt.accept(self.prompt.text)
        else:
            self.exit()

    def _agent_request(self, text: str) -> RequestMaker:
        request = make_request(AgentRequest, text=text, specialist=self._specialist)

        async def build(runtime: Runtime) -> Request:
            return request

        return build

    def _send(self, draft: str, routed: str, mode: Mode, build: RequestMaker) -> None:
        self._require_idle()
        self._unconfirmed = mode, draft
        self.chat.send(routed, build)

    def _perform(self, name: str, arguments: str) -> None:
        """Raises `UsageError` if the command cannot be carried out."""
        if name not in COMMANDS:
            raise UsageError(f"/{name} is not a command; /help lists them. To send it, put a word first.")
        if arguments.strip():
            raise UsageError(f"/{name} takes no arguments.")
        commands: dict[str, Callable[[], object]] = {
            "work-mode": lambda: self.push_screen(ModePicker(self._work_modes, self._armed), self._arm),
            "specialist": lambda: self.push_screen(specialist_picker(self._specialist), self._specialise),
            "patches": self._show_patches,
            "report": self._show_report,
            "undo": self._undo,
            "trust": self._ask_for_trust,
            "new": self._new_chat,
            "help": lambda: self.chat.write(help_blocks()),
            "quit": self.exit,
        }
        commands[name]()

    def _arm(self, mode: str | None) -> None:
        if mode:
            self._armed = cast(Mode, mode)
            self._show_problem(None)

    def _specialise(self, name: str | None) -> None:
        if name:
            self._specialist = None if name == AUTOMATIC else cast(Specialist, name)
            self._draw()

    def _show_patches(self) -> None:
        self._require_idle()
        if (arena := self.chat.last_arena) is None:
            raise UsageError("There are no patches yet. /arena --mode implement TASK makes some.")
        self.push_screen(
            PatchScreen(arena), lambda chosen: self.chat.apply(arena, chosen) if chosen else None
        )

    def _show_report(self) -> None:
        if self.chat.last_result is None:
            raise UsageError("Nothing has run in this chat yet.")
        self.chat.write(report_blocks(self.chat.last_result))

    def _undo(self) -> None:
        self._require_idle()
        if not self.chat.undoable:
            raise UsageError("There are no changes by the agent to undo in this chat.")
        self.chat.undo()

    def _ask_for_trust(self) -> None:
        self._require_idle()
        if self._work_modes.untrusted is None:
            raise UsageError("This project has no untrusted config.")
        self.chat.ask_for_trust()

    def _new_chat(self) -> None:
        self._require_idle()
        self.chat.start_new_chat()
        self._arm("agent")

    def _require_idle(self) -> None:
        if self.chat.busy:
            raise UsageError("A run is in progress. Wait for it, or cancel it with Esc.")

    def _show_problem(self, reason: str | None) -> None:
        self._problem = reason
        self._draw()

    def _draw(self) -> None:
        if not self.is_running:  # A run may end while the widgets are being taken down.
            return
        armed, untrusted = self._work_modes[self._armed], self._work_modes.untrusted
        banner = self._config_error or (untrusted and f"{untrusted} is not trusted yet. /trust shows why.")
        self._banner.display = bool(banner)
        self._banner.set_class(self._config_error is not None, "broken")
        self._banner.update(Text(printable(banner or "")))
        line = self._problem or hint(armed, has_sent=armed.mode in self._sent_in)
        self._hint.display = bool(line)
        self._hint.set_classes("objection" if self._problem else "blocked" if armed.blocked else "")
        self._hint.update(Text(one_line(line or "")))
        self.prompt.placeholder = _PLACEHOLDERS[armed.mode]
        posture = self._work_modes.posture
        if posture and self.chat.conversation.private:
            posture = posture.model_copy(update={"local_only": True})
        self.footer.show(armed.chip, self._specialist, posture, has_patches=self.chat.last_arena is not None)


def launch(opening: AbstractAsyncContextManager[Runtime], project: Path, *, yes: bool) -> int:
    """Returns the exit code. However it ends, a run that is still going is cancelled and stored."""

    async def main() -> int:
        async with open_link(opening, yes=yes) as link:
            app = MootApp(link, project)
            for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
                leave = partial(app.exit, return_code=128 + number)
                asyncio.get_running_loop().add_signal_handler(number, leave)
            await app.run_async()
        return app.return_code or 0

    keep_pastes_whole()
    return asyncio.run(main())
