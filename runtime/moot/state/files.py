"""Files that only their owner can read, and that several processes change."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from moot.errors import StateError, UsageError

LOCK_WAIT_SECONDS = 5


def make_private_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    # Leave the mode of a folder that is shared on purpose, such as /tmp. Moot's files are still private.
    shared = status.st_mode & stat.S_ISVTX or status.st_uid != os.geteuid()
    if status.st_mode & 0o077 and not shared:
        folder.chmod(0o700)


def private_opener(path: str, flags: int) -> int:
    """For the `opener` of `open`."""
    return os.open(path, flags, 0o600)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other processes from changing a file, and make its folder if need be."""
    from filelock import FileLock

    make_private_folder(path.parent)
    with FileLock(path.with_name(f".{path.name}.lock"), timeout=LOCK_WAIT_SECONDS, mode=0o600):
        yield


def replace_file(path: Path, content: bytes) -> None:
    """Readers see all of the old content or all of the new. The caller holds the lock."""
    draft = path.with_name(f".{path.name}.new")
    try:
        with open(draft, "wb", opener=private_opener) as file:
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def require_writable(folder: Path) -> None:
    """Raises `UsageError` unless the folder can be made and written to. It makes nothing."""
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(str(unusable(folder, f"{nearest} is not writable")))


def unusable(path: Path, cause: object) -> StateError:
    reason = getattr(cause, "strerror", None) or cause
    return StateError(
        f"cannot use {path}: {reason}. Check the folder's free space and permissions, "
        "or set MOOT_STATE_DIR to another folder"
    )


def too_new(path: Path, found: int, known: int) -> StateError:
    return StateError(
        f"{path} was written by a newer Moot (format {found}; this one knows up to {known}). "
        "Upgrade Moot, or set MOOT_STATE_DIR to another folder"
    )
