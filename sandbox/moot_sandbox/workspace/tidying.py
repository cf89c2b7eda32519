"""Prepare a contestant's files for git to read, without opening a file or following a link."""

import os
import stat
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from moot_sandbox.workspace.worktree_dir import Manifest, WorktreeDir

MAX_FILE_BYTES = 256 << 20
_SECOND = 1_000_000_000
# Parallel walks release the GIL for every file, and spend most of their time contending for it.
_ONE_WALK = threading.Lock()


@dataclass
class Leftovers:
    """Paths within the tree."""

    unwanted: list[str] = field(default_factory=list)
    """Dependencies; git folders, whose settings would run; and pipes, on which git would hang."""
    touched: list[str] = field(default_factory=list)
    from_setup: list[str] = field(default_factory=list)
    """Written by `setup` and not touched since, so not the contestant's work."""
    oversized: list[str] = field(default_factory=list)


def tidy(worktree_dir: WorktreeDir, manifest: Manifest) -> Leftovers:
    """Let the owner read everything, and give each touched file a time by which git will notice it."""
    with _ONE_WALK:
        return _tidy(worktree_dir, manifest)


def _tidy(worktree_dir: WorktreeDir, manifest: Manifest) -> Leftovers:
    found = Leftovers()
    recorded, set_up = worktree_dir.recorded_ns, worktree_dir.set_up_ns
    later = recorded + _SECOND  # Later than any time in the index.
    provided = set(manifest.provided)
    _make_readable(worktree_dir.tree, worktree_dir.tree.lstat().st_mode)
    folders = [""]
    while folders:
        folder = folders.pop()
        for entry, status in _entries(worktree_dir.tree / folder):
            path, mode = folder + entry.name, status.st_mode
            is_plain = stat.S_ISDIR(mode) or stat.S_ISREG(mode) or stat.S_ISLNK(mode)
            if entry.name.lower() == ".git" or path in provided or not is_plain:
                found.unwanted.append(path)
            elif stat.S_ISDIR(mode):
                _make_readable(entry.path, mode)
                folders.append(f"{path}/")
            elif status.st_ctime_ns >= recorded:
                (found.from_setup if status.st_ctime_ns < set_up else found.touched).append(path)
                _make_readable(entry.path, mode)
                if status.st_size > MAX_FILE_BYTES:
                    found.oversized.append(path)
                # Git compares whole seconds, and would miss a quick edit that kept the size.
                if status.st_mtime_ns < later:
                    os.utime(entry.path, ns=(later, later), follow_symlinks=False)
    return found


def is_touched(worktree_dir: WorktreeDir) -> bool:
    """Whether anything was added, changed or removed since the manifest was written. Changes nothing."""
    recorded = worktree_dir.recorded_ns
    folders = [worktree_dir.tree]
    while folders:
        folder = folders.pop()
        for entry, status in _entries(folder):
            if status.st_ctime_ns > recorded:
                return True
            if stat.S_ISDIR(status.st_mode):
                folders.append(Path(entry.path))
    return worktree_dir.tree.lstat().st_ctime_ns > recorded


def walk(tree: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Yield every entry except folders, with its path within the tree."""
    folders = [""]
    while folders:
        folder = folders.pop()
        for entry, status in _entries(tree / folder):
            if stat.S_ISDIR(status.st_mode):
                folders.append(f"{folder}{entry.name}/")
            else:
                yield folder + entry.name, status


def _entries(folder: Path) -> Iterator[tuple[os.DirEntry[str], os.stat_result]]:
    # A path can be too long to use. Git cannot use it either, and says so.
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            try:  # `suppress` would double the time of this loop.
                status = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            yield entry, status


def _make_readable(path: str | Path, mode: int) -> None:
    needed = stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR
    if not stat.S_ISLNK(mode) and mode & needed != needed:
        Path(path).chmod(mode | needed)
