"""Running the screen in a terminal."""

import asyncio
import signal
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path

from moot.faces.tui.app import MootApp
from moot.faces.tui.link import open_link
from moot.faces.tui.pasting import keep_pastes_whole
from moot.runtime import Runtime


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
