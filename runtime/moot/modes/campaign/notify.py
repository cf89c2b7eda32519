"""Tell the user's `modes.notify` command that a campaign has ended, is waiting, or has a question."""

import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

import trio

from moot_actors.calls.context import RunContext
from moot_actors.kernel.results import Status
from moot_records import Record

MAX_SECONDS = 10


class Notification(Record):
    version: Literal[1] = 1
    event: Literal["ended", "waiting", "question"]
    run_id: str
    title: str
    branch: str
    message: str
    status: Status | None = None
    """With `ended`."""
    task: str | None = None
    """The id of the task that waits or asks."""
    until: datetime | None = None
    """With `waiting`: the next try."""
    questions: list[str] = []


async def notify(
    command: str, notification: Notification, run: RunContext, environ: Mapping[str, str]
) -> None:
    """Run the command, even after a cancel. Its failure is only a note."""
    # Not in the project, where a stranger's file could change what the command runs.
    home = Path(environ.get("HOME") or "/")
    problem = f"did not finish in {MAX_SECONDS} s"
    try:
        with trio.move_on_after(MAX_SECONDS, shield=True):
            done = await trio.run_process(
                ["/bin/sh", "-c", command],
                stdin=notification.model_dump_json().encode() + b"\n",
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                check=False,
                cwd=home if home.is_dir() else "/",
                env=environ,
                start_new_session=True,
                deliver_cancel=_kill_group,
            )
            if done.returncode == 0:
                return
            problem = f"exited with code {done.returncode}"
    except OSError as error:
        problem = f"could not be started ({error.strerror})"
    run.note(f"The command in modes.notify {problem}.")


async def _kill_group(process: trio.Process) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
