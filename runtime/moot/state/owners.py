"""Identify a process so that another can tell whether it is still alive, even after its id is reused."""

import fcntl
import functools
import math
import os
import secrets
from contextlib import suppress
from pathlib import Path

from moot.state.files import private_opener


class OwnerLocks:
    """A locked file for each owner. Unlike a process id, it can be seen from another container."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: tuple[Path, int] | None = None

    def hold(self) -> None:
        """Mark this process as alive. Call it, like `sweep`, only within a transaction of the store."""
        if self._held and self._held[0].exists():
            return
        self.release()
        with suppress(OSError):  # Without locks, the process id has to do.
            file = self._folder / f"{_file_name(this_process())}-{secrets.token_hex(4)}"
            self._held = file, private_opener(str(file), os.O_RDWR | os.O_CREAT)
            fcntl.flock(self._held[1], fcntl.LOCK_EX)

    def release(self) -> None:
        if self._held:
            with suppress(OSError):
                self._held[0].unlink()
            os.close(self._held[1])
        self._held = None

    def is_held_elsewhere(self, owner: str | None) -> bool:
        if owner is None or owner == this_process():
            return False
        return any(map(_is_locked, self._folder.glob(f"{_file_name(owner)}-*")))

    def sweep(self) -> None:
        for file in self._folder.glob(".owner-*"):
            if not _is_locked(file):
                with suppress(OSError):
                    file.unlink()


def _file_name(owner: str) -> str:
    return ".owner-" + owner.replace(":", "_")


def _is_locked(file: Path) -> bool:
    try:
        with file.open("rb") as opened:
            fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def this_process() -> str:
    return _name(os.getpid())


@functools.cache
def _name(pid: int) -> str:
    import psutil

    created = psutil.Process(pid).create_time()
    return f"{pid}:{created:.2f}:{created - psutil.boot_time():.2f}"


def is_alive(owner: str | None) -> bool:
    import psutil

    if owner is None:
        return False
    pid, created, after_boot = owner.split(":")
    try:
        process = psutil.Process(int(pid))
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        seen = process.create_time()
    except psutil.Error:
        return False
    # Setting the system clock moves one of the two figures (which one depends on the system), never both.
    return _same(seen, float(created)) or _same(seen - psutil.boot_time(), float(after_boot))


def _same(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=0, abs_tol=0.02)
