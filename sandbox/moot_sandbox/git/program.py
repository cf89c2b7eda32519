"""Run git on the host, with no hooks, no prompts and no background processes."""

import os
import signal
import subprocess
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import trio

from moot_sandbox.errors import SandboxError

NAME, EMAIL = "Moot", "moot@localhost"
IDENTITY = {
    "GIT_AUTHOR_NAME": NAME,
    "GIT_AUTHOR_EMAIL": EMAIL,
    "GIT_COMMITTER_NAME": NAME,
    "GIT_COMMITTER_EMAIL": EMAIL,
}
NO_FETCH = {"GIT_ALLOW_PROTOCOL": "none"}
"""For git in a repository that an agent may have made, where fetching an object could run a program."""

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
)
# Other GIT_ variables, as set when Moot runs from a hook, would change the repository, index or identity.
_INHERITED = ("GIT_CONFIG", "GIT_EXEC_PATH", "GIT_CEILING_DIRECTORIES", "GIT_SSH", "GIT_SSL", "GIT_LFS")


class GitError(SandboxError):
    """Git, or the work on a worktree's files, failed."""


async def git(
    folder: Path,
    *args: str | Path,
    stdin: bytes | BinaryIO = b"",
    env: Mapping[str, str] | None = None,
    settings: Iterable[str] = (),
    ok: Collection[int] = (0,),
) -> bytes:
    """Return what git printed. `settings` are `key=value`. An exit code not in `ok` raises `GitError`."""
    try:
        done = await trio.run_process(
            _argv(folder, args, settings),
            stdin=stdin,
            capture_stdout=True,
            capture_stderr=True,
            check=False,
            env=_environment(env),
            # Ctrl-C reaches the terminal's whole group, and must not end a git that is saving work.
            start_new_session=True,
            deliver_cancel=_stop,
        )
    except FileNotFoundError:
        raise GitError("git is not installed, or not on PATH.") from None
    if done.returncode not in ok:
        said = " ".join(done.stderr.decode(errors="replace").split())[-600:]
        if "not a git repository (or any" in said:
            raise GitError(f"{folder} is not in a git checkout. Start Moot in one, or run `git init`.")
        raise GitError(f"git {args[0]} failed: {said or f'exit code {done.returncode}'}")
    return done.stdout


async def git_head(folder: Path, *args: str, most: int, seconds: float) -> tuple[bytes, bool]:
    """Return the start of what git printed, errors included, and whether that is all of it."""
    printed, is_whole = bytearray(), False
    start = partial(
        trio.run_process,
        _argv(folder, args, ()),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
        env=_environment(None),
        start_new_session=True,
        deliver_cancel=_stop,
    )
    async with trio.open_nursery() as nursery:
        nursery.cancel_scope.relative_deadline = seconds
        process: Any = await nursery.start(start)
        async with process.stdout:
            while len(printed) <= most and (chunk := await process.stdout.receive_some()):
                printed += chunk
        is_whole = len(printed) <= most
    return bytes(printed[:most]), is_whole


def _argv(folder: Path, args: Iterable[str | Path], settings: Iterable[str]) -> list[str | Path]:
    return ["git", "-C", folder, *(word for each in (*_SETTINGS, *settings) for word in ("-c", each)), *args]


def _environment(more: Mapping[str, str] | None) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_INHERITED)
    }
    return inherited | {
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_TERMINAL_PROMPT": "0",
        "LANGUAGE": "en",
        **(more or {}),
    }


async def git_text(
    folder: Path,
    *args: str | Path,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    settings: Iterable[str] = (),
    ok: Collection[int] = (0,),
) -> str:
    """Like `git`, but decode the output as a file name and drop the final newline."""
    printed = await git(folder, *args, stdin=stdin, env=env, settings=settings, ok=ok)
    return os.fsdecode(printed).removesuffix("\n")


async def resolve(folder: Path, revision: str) -> str | None:
    """The id of the object that `revision` names, if there is one."""
    return await git_text(folder, "rev-parse", "--quiet", "--verify", revision, ok=(0, 1)) or None


def split_paths(printed: bytes) -> list[str]:
    """The paths that git printed under `-z`."""
    return [path for path in os.fsdecode(printed).split("\0") if path]


def join_paths(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def readable(path: str) -> str:
    """Escape the bytes of a file name that are not UTF-8, so that it can go into a result."""
    return os.fsencode(path).decode(errors="backslashreplace")


def list_paths(paths: Iterable[str], most: int = 10) -> str:
    """Join the first few paths for a message, and count the rest."""
    names = [readable(path) for path in paths]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


async def _stop(process: trio.Process) -> None:
    """Git removes its lock files on SIGTERM. The group holds its filters and checkout workers."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        await trio.sleep(2)
        os.killpg(process.pid, signal.SIGKILL)
