"""What a checkpoint does not cover, so that undo can say so.

A folder that is too large to copy is watched instead: its files are listed before the run and after it. That
cannot bring a file back, but it shows whether one was changed.
"""

import json
import os
import stat
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from moot_sandbox.checkpoint.journal import write_json
from moot_sandbox.checkpoint.scanning import is_cache, status_of, walk

# Git rewrites these during commands that only read, such as `git status`.
_GIT_BOOKKEEPING = frozenset({".git/index", ".git/FETCH_HEAD"})


@dataclass
class Coverage:
    """Paths are relative to the project. The methods that list folders must run on one of trio's threads."""

    generated: list[str] = field(default_factory=list)
    """Folders of dependencies and build output that were copied."""
    unconfined: bool = False
    """Whether commands could change files outside the project."""
    listings: dict[str, dict[str, str]] = field(default_factory=dict)
    """A stamp for each path in each watched folder, from before the run. Emptied by `compare`."""
    damaged: list[str] = field(default_factory=list)
    """Watched folders in which something was changed or deleted."""
    extended: list[str] = field(default_factory=list)
    """Watched folders that were created, or only added to."""
    deleted_caches: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, file: Path) -> "Coverage":
        return cls(**json.loads(file.read_text()))

    def save(self, file: Path) -> None:
        write_json(file, vars(self))

    def watch(self, root: Path, folder: str, *, is_new: bool = False) -> None:
        """Start to watch a folder. If the run has just created it, all that it holds counts as added."""
        self.listings[folder] = {} if is_new else _listing(root, folder)

    def release(self, root: Path, path: str) -> None:
        """Stop watching a file that is about to be copied, unless the run has changed it already."""
        status = status_of(root, path)
        for listing in self.listings.values():
            if status and listing.get(path) == _stamp(status):
                del listing[path]

    def compare(self, root: Path, copied: Collection[str]) -> None:
        """Find out what became of the watched folders. The paths in `copied` do not count as added."""
        for folder, before in sorted(self.listings.items()):
            now = _listing(root, folder)
            if not before.items() <= now.items():
                self.damaged.append(folder)
            elif now.keys() - before.keys() - set(copied):
                self.extended.append(folder)
        self.listings = {}


def _listing(root: Path, folder: str) -> dict[str, str]:
    status = status_of(root, folder)
    if status is None:
        return {}
    listing = {folder: _stamp(status)}
    if stat.S_ISDIR(status.st_mode):
        for name, each in walk(root / folder, lambda name, _: not is_cache(f"{folder}/{name}")):
            if (path := f"{folder}/{name}") not in _GIT_BOOKKEEPING:
                listing[path] = _stamp(each)
    return listing


def _stamp(status: os.stat_result) -> str:
    # Adding a file changes its folder's size and time, and destroys nothing.
    if stat.S_ISDIR(status.st_mode):
        return f"{status.st_mode}"
    return f"{status.st_mode}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
