"""The terminal UI under Textual's pilot, over a real runtime."""

import asyncio
import functools
import time
from contextlib import asynccontextmanager

from textual.widgets import OptionList

from moot.faces.tui import app as app_module
from moot.faces.tui.app import MootApp
from moot.faces.tui.link import open_link
from moot.runtime import open_runtime

PATIENCE_SECONDS = 60


def piloted(test):
    """Textual needs asyncio, and pytest would run a coroutine under trio."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


class Traffic:
    """Counts the steps of keys, clicks and what they cause, on their way from widget to widget."""

    steps = 0

    def __call__(self, message):
        self.steps += message.bubble and not message.verbose


class Terminal:
    def __init__(self, pilot, traffic):
        self.pilot, self.app, self._traffic = pilot, pilot.app, traffic

    @property
    def lines(self):
        """What is on the screen."""
        return [strip.text.rstrip() for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def draft(self):
        return self.app.prompt.text

    @property
    def chip(self):
        chip = self.app.footer.query_one("#chip")
        return (
            (str(chip.content), "hollow" if chip.has_class("hollow") else "solid") if chip.display else None
        )

    @property
    def hint(self):
        hint = self.app.query_one("#hint")
        return str(hint.content) if hint.display else None

    @property
    def rows(self):
        """The open picker's, by id."""
        return {row.id: row for row in self.app.screen.query_one(OptionList).options}

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.03)

    async def sees(self, text):
        await self.until(lambda: text in self.text)

    async def settle(self):
        """The pilot takes a process that uses no CPU for an idle one, which is wrong on a loaded machine."""
        async with asyncio.timeout(PATIENCE_SECONDS):
            steps = None
            while steps != self._traffic.steps:
                steps = self._traffic.steps
                await self.pilot.pause(0)

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()

    async def click(self, widget):
        await self.pilot.click(widget)
        await self.settle()

    async def send(self, text):
        self.app.prompt.text = text
        await self.press("enter")

    async def finish(self, text):
        """Send, and wait for the run to end well."""
        await self.until(lambda: not self.app.chat.busy)
        earlier = self.app.chat.last_result
        await self.send(text)
        await self.until(lambda: self.app.chat.last_result is not earlier and not self.app.chat.busy)
        await self.settle()
        assert self.app.chat.last_result.status == "ok", self.text
        return self.app.chat.last_result

    async def choose(self, command, row):
        await self.send(command)
        await self.sees("Enter chooses")
        self.app.screen.query_one(OptionList).highlighted = list(self.rows).index(row)
        await self.press("enter")
        await self.until(lambda: "Enter chooses" not in self.text)

    async def arm(self, mode):
        await self.choose("/work-mode", mode)

    async def answer(self, question, button):
        await self.sees(question)
        await self.click(button)


@asynccontextmanager
async def open_terminal(project, config, *, yes=True, size=(80, 24), ready="autonomous", **options):
    usual, app_module.RECHECK_SECONDS = app_module.RECHECK_SECONDS, 0.05
    traffic = Traffic()
    try:
        async with (
            open_link(open_runtime(config, project=project, **options), yes=yes) as link,
            MootApp(link, project).run_test(size=size, message_hook=traffic) as pilot,
        ):
            terminal = Terminal(pilot, traffic)
            await terminal.sees(ready)
            yield terminal
    finally:
        app_module.RECHECK_SECONDS = usual
