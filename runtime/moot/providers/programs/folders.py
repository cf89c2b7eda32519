"""A temporary folder for a program's home and login. It is deleted however Moot ends."""

import os
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import trio

from moot_sandbox.git.program import GitError
from moot_sandbox.locks import is_known_to_be_free, try_lock
from moot_sandbox.workspace.files import delete

MAX_CLEANUP_SECONDS = 30

_PREFIX = "moot-login-"
# It waits for the end of its input, which comes when Moot and the program have both ended.
_CLEANER = """
trap '' HUP INT TERM
while read -r _; do :; done
rm -rf -- "$1" || { chmod -R u+rwx -- "$1"; rm -rf -- "$1"; }
"""


@dataclass(frozen=True)
class PrivateFolder:
    path: Path
    descriptor: int
    """Let the program inherit this. If Moot is killed, the deletion then waits for the program's end."""


@asynccontextmanager
async def private_folder() -> AsyncIterator[PrivateFolder]:
    """Make a folder that is deleted when the block ends, or by a separate process if Moot is killed."""
    await delete_abandoned_folders()
    # Not `TemporaryDirectory`, whose clean-up blocks, and before Python 3.11.8 follows a planted link.
    folder, cleaner = Path(tempfile.mkdtemp(prefix=_PREFIX)), None
    with try_lock(folder):
        try:
            cleaner = await trio.lowlevel.open_process(
                ["/bin/sh", "-c", _CLEANER, "sh", folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PATH": os.environ.get("PATH", os.defpath)},
                start_new_session=True,  # A signal to Moot's process group must miss it.
            )
            assert isinstance(cleaner.stdin, trio.lowlevel.FdStream)
            yield PrivateFolder(folder, cleaner.stdin.fileno())
        finally:
            with trio.move_on_after(MAX_CLEANUP_SECONDS, shield=True):
                with suppress(GitError):
                    await delete(folder)
                if cleaner and cleaner.stdin:
                    await cleaner.stdin.aclose()
                    await cleaner.wait()


async def delete_abandoned_folders() -> None:
    """Delete what is left when the cleaner was killed too, as by a power cut. A folder in use is locked."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError, GitError):
            # An empty one may be new and not yet locked.
            if folder.is_symlink() or folder.stat().st_uid != os.getuid() or not any(folder.iterdir()):
                continue
            if is_known_to_be_free(folder):
                await delete(folder)
