"""Reading a folder into entries, without reading again a file that has not changed."""

import os
import stat
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import trio

from moot_sandbox.checkpoint.entries import Copies, PathState, accessible, parents

CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"})
_INSTALLED = frozenset({"node_modules", "bower_components", "__pypackages__", ".tox", ".nox"})
_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
# Some file systems keep times this coarsely, so a younger file can change and keep its stamp.
_SETTLED_NS = 2_000_000_000


def is_generated(folder: str) -> bool:
    """Return whether a folder's name or contents show that a tool made it, and can make it again."""
    name = folder.rpartition("/")[2]
    return name in CACHES or name in _INSTALLED or any(os.path.lexists(f"{folder}/{m}") for m in _MARKERS)


def walk(root: Path, wanted: Callable[[str, os.stat_result], bool]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each wanted path below `root`, a folder before its contents, on one of trio's threads."""
    with ExitStack() as opened:
        folders = [""]
        while folders:
            folder = folders.pop()
            found = []
            with suppress(OSError), os.scandir(f"{root}/{folder}") as listing:
                found = list(listing)
            for each in found:
                trio.from_thread.check_cancelled()
                path = folder + each.name
                try:
                    status = each.stat(follow_symlinks=False)
                except OSError:
                    continue
                if not wanted(path, status):
                    continue
                yield path, status
                if stat.S_ISDIR(status.st_mode):
                    folders.append(f"{path}/")
                    if ~status.st_mode & (stat.S_IRUSR | stat.S_IXUSR):
                        with suppress(OSError):
                            opened.enter_context(accessible(each.path, stat.S_IRUSR | stat.S_IXUSR))


def status_of(root: Path, path: str) -> os.stat_result | None:
    """None if nothing is there, or only by way of a link."""
    try:
        if all(stat.S_ISDIR((root / folder).lstat().st_mode) for folder in parents(path)):
            return (root / path).lstat()
    except OSError:
        pass
    return None


@dataclass(kw_only=True)
class Scanner:
    root: Path
    copies: Copies
    skipped: set[str] = field(default_factory=set)
    """Paths that are not read. A generated folder joins them when it first appears."""
    largest: int = 0
    """The size of the largest file that is copied."""
    named: set[str] = field(default_factory=set)
    """Paths that are read even within a skipped folder."""
    index: dict[str, tuple[str, PathState]] = field(default_factory=dict)
    """The stamp that each file had when it was last read, and what it was."""

    def scan(self, covered: Collection[str]) -> dict[str, PathState]:
        """Read the folder. One that is `covered` stays so, whatever marker has been put into it."""

        def wanted(path: str, status: os.stat_result) -> bool:
            if stat.S_ISDIR(status.st_mode) and path not in covered and is_generated(f"{self.root}/{path}"):
                self.skipped.add(path)
            return path not in self.skipped

        entries = {path: self._read(path, status) for path, status in walk(self.root, wanted)}
        for path in self.named - entries.keys():
            if status := status_of(self.root, path):
                entries[path] = self._read(path, status)
        self.index = {path: known for path, known in self.index.items() if path in entries}
        return {path: entry for path, entry in entries.items() if entry}

    def _read(self, path: str, status: os.stat_result) -> PathState | None:
        stamp = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        known = self.index.get(path)
        if known and known[0] == stamp:
            return known[1]
        is_settled = status.st_ctime_ns < time.time_ns() - _SETTLED_NS
        entry = self.copies.read_entry(f"{self.root}/{path}", status, self.largest)
        if entry and entry.kind == "file" and is_settled:
            self.index[path] = stamp, entry
        return entry
