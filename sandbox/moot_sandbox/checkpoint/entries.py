"""The state of a path, and the store of file copies from which it can be restored."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple


class PathState(NamedTuple):
    kind: Literal["file", "link", "folder", "uncopied"]
    """`uncopied` is a file of which there is no copy, or a pipe, a socket or a device."""
    mode: int = 0
    content: str = ""
    """A file's digest, a link's target, or the size and time of what is uncopied."""


class PathChange(NamedTuple):
    """None stands for nothing at the path."""

    before: PathState | None
    after: PathState | None


ROOT = "."
"""The path of the recorded folder itself."""


def is_folder(entry: PathState | None) -> bool:
    return entry is not None and entry.kind == "folder"


def parents(path: str) -> Iterator[str]:
    """Yield the folders above a relative path, nearest first."""
    while path := path.rpartition("/")[0]:
        yield path


def enclosing(path: str, folders: Container[str]) -> str | None:
    """Return the one of `folders` that is the path or contains it."""
    return next((each for each in (path, *parents(path)) if each in folders), None)


def differences(before: dict[str, PathState], after: dict[str, PathState]) -> dict[str, PathChange]:
    paths = {path for path, _ in before.items() ^ after.items()}
    return {path: PathChange(before.get(path), after.get(path)) for path in paths}


@contextmanager
def accessible(path: str | Path, needed: int) -> Iterator[None]:
    """Give the owner these permissions for the block, since a command may have taken them away."""
    status = os.lstat(path)
    lacking = status.st_uid == os.geteuid() and status.st_mode & needed != needed
    if lacking:
        Path(path).chmod(status.st_mode | needed)
    try:
        yield
    finally:
        if lacking:
            Path(path).chmod(status.st_mode)


class Copies:
    """A folder of file contents, each under its digest, which only the owner can read."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def keep(self, source: BinaryIO) -> str:
        """Copy a file, and return the digest of what was copied."""
        digest = hashlib.sha256()
        descriptor, draft = tempfile.mkstemp(dir=self.folder)
        try:
            with os.fdopen(descriptor, "wb") as copy:
                while chunk := source.read(1 << 20):
                    digest.update(chunk)
                    copy.write(chunk)
            Path(draft).replace(self.folder / digest.hexdigest())
        except BaseException:
            Path(draft).unlink(missing_ok=True)
            raise
        return digest.hexdigest()

    def path(self, entry: PathState) -> Path:
        return self.folder / entry.content

    def is_intact(self, entry: PathState) -> bool:
        try:
            with self.path(entry).open("rb") as copy:
                return hashlib.file_digest(copy, "sha256").hexdigest() == entry.content
        except OSError:
            return False

    def read_entry(self, path: str | Path, status: os.stat_result, largest: int) -> PathState | None:
        """Describe a path, and copy it if it is a file of at most `largest` bytes. None if it has gone."""
        mode = stat.S_IMODE(status.st_mode)
        if stat.S_ISDIR(status.st_mode):
            return PathState("folder", mode)
        uncopied = PathState("uncopied", mode, f"{status.st_size}:{status.st_mtime_ns}")
        try:
            if stat.S_ISLNK(status.st_mode):
                return PathState("link", 0, os.readlink(path))  # noqa: PTH115 (Path would normalise the target)
            if not stat.S_ISREG(status.st_mode) or status.st_size > largest:
                return uncopied
            with accessible(path, stat.S_IRUSR):
                descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except FileNotFoundError:
            return None
        except OSError:
            return uncopied
        with os.fdopen(descriptor, "rb") as source:
            return PathState("file", mode, self.keep(source))
