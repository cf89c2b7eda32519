"""Reading a folder into entries, without reading again a file that has not changed."""

import os
import stat
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import trio

from moot_sandbox.checkpoint.entries import ROOT, Copies, PathState, accessible, enclosing, parents

CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"})
_TOOL_CACHES = ("/node_modules/.cache", "/node_modules/.vite")
_INSTALLED = frozenset({"node_modules", "bower_components", "__pypackages__", ".tox", ".nox"})
_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
# Some file systems store times this coarsely, so a newer file can change without a change of its stamp.
_SETTLED_NS = 2_000_000_000


def is_cache(path: str) -> bool:
    """Return whether this is a cache that running the tests rewrites. These are never copied or watched."""
    return path.rpartition("/")[2] in CACHES or f"/{path}".endswith(_TOOL_CACHES)


def is_generated(folder: str) -> bool:
    """Return whether a folder's name or contents show that a tool made it, and can make it again."""
    name = folder.rpartition("/")[2]
    return is_cache(folder) or name in _INSTALLED or any(os.path.lexists(f"{folder}/{m}") for m in _MARKERS)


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
    generated: set[str] = field(default_factory=set)
    """Generated folders that are read. A file that appears in one later is recorded without a copy."""
    index: dict[str, tuple[str, PathState]] = field(default_factory=dict)
    """The stamp that each file had when it was last read, and what it was."""
    previous: dict[str, PathState] | None = None
    """What the last scan found."""

    def scan(self, covered: Collection[str]) -> dict[str, PathState]:
        """Read the folder. A `covered` subfolder is read even if it has come to look generated."""

        def wanted(path: str, status: os.stat_result) -> bool:
            if stat.S_ISDIR(status.st_mode) and path not in covered and self._should_skip(path):
                self.skipped.add(path)
            return path not in self.skipped

        entries = {ROOT: self._read(ROOT, self.root.stat())}
        with accessible(self.root, stat.S_IRUSR | stat.S_IXUSR):
            entries |= {path: self._read(path, status) for path, status in walk(self.root, wanted)}
            for path in self.named - entries.keys():
                if status := status_of(self.root, path):
                    entries[path] = self._read(path, status)
        self.index = {path: known for path, known in self.index.items() if path in entries}
        self.previous = {path: entry for path, entry in entries.items() if entry}
        return self.previous

    def _should_skip(self, folder: str) -> bool:
        if enclosing(folder, self.generated):
            return is_cache(folder)
        return is_generated(f"{self.root}/{folder}")

    def _read(self, path: str, status: os.stat_result) -> PathState | None:
        stamp = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        known = self.index.get(path)
        if known and known[0] == stamp:
            return known[1]
        is_settled = status.st_ctime_ns < time.time_ns() - _SETTLED_NS
        largest = self.largest if self._needs_copy(path) else -1
        entry = self.copies.read_entry(f"{self.root}/{path}", status, largest)
        if entry and entry.kind == "file" and is_settled:
            self.index[path] = stamp, entry
        return entry

    def _needs_copy(self, path: str) -> bool:
        """One build or install can add gigabytes, and undo only has to remove them."""
        if self.previous is None or not enclosing(path, self.generated):
            return True
        return path in self.previous and self.previous[path].kind == "file"
