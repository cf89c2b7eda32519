"""A temporary folder for a program to write in."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from moot_sandbox.git.program import GitError
from moot_sandbox.workspace.files import delete


@asynccontextmanager
async def private_folder(prefix: str) -> AsyncIterator[Path]:
    """Not `TemporaryDirectory`, whose clean-up blocks, and before Python 3.11.8 follows a planted link."""
    folder = Path(tempfile.mkdtemp(prefix=prefix))
    try:
        yield folder
    finally:
        with trio.move_on_after(30, shield=True), suppress(GitError):
            await delete(folder)
