"""Reuse one check's files for the next, so that a check costs only what its patch changes.

A command can set a file's mtime, but not its ctime or inode. So every file that a check touched can be
found, deleted and written again.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import trio

from moot_sandbox.git.program import GitError, git, join_paths
from moot_sandbox.git.staging import PLAIN, changes_between, folders_of
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.workspace.files import delete
from moot_sandbox.workspace.worktree_dir import WorktreeDir

Stamp = tuple[int, int, int]
"""The inode, the mode and, unless it is a folder, the time of the last change."""


@dataclass(frozen=True)
class SpareTree:
    """A finished check's files, with the stamps that they had before any command ran."""

    folder: Path
    commit: str
    stamps: dict[str, Stamp]


@dataclass
class SpareTrees:
    """The trees of finished checks, kept for reuse."""

    folder: Path
    _waiting: list[SpareTree] = field(default_factory=list)

    def keep(self, worktree_dir: WorktreeDir, commit: str, stamps: dict[str, Stamp]) -> None:
        place = self.folder / worktree_dir.folder.name
        if worktree_dir.tree.is_symlink():
            return
        with suppress(OSError):
            worktree_dir.tree.rename(place)
            self._waiting.append(SpareTree(place, commit, stamps))

    async def take(
        self, checkout: UserCheckout, commit: str, worktree_dir: WorktreeDir
    ) -> dict[str, Stamp] | None:
        """Make a spare tree the worktree's, with exactly the commit's files. Return its stamps, or None."""
        if not self._waiting:
            return None
        spare, tree = self._waiting.pop(), worktree_dir.tree
        changes = await changes_between(checkout.root, spare.commit, commit)
        if any(change.path.endswith((".gitattributes", ".gitmodules")) for change in changes):
            return None
        try:
            spare.folder.rename(tree)
            changed = {change.path for change in changes}
            unwanted, intact = await trio.to_thread.run_sync(_compare, tree, spare.stamps, changed)
            await delete(*(tree / path for path in unwanted))
            lost = {
                path for path, (_, mode, _) in spare.stamps.items() if not stat.S_ISDIR(mode)
            } - intact.keys()
            wanted = (lost - changed) | {change.path for change in changes if change.new.exists}
            for path in changed - wanted:
                with suppress(OSError):  # It stops at the first folder that is not empty.
                    for folder in folders_of(path):
                        (tree / folder).rmdir()
                        intact.pop(folder, None)
            env = {"GIT_INDEX_FILE": str(worktree_dir.index)}
            await git(checkout.root, "read-tree", commit, env=env, settings=PLAIN)
            write = ("checkout-index", "--force", f"--prefix={tree}/", "-z", "--stdin")
            await git(checkout.root, *write, stdin=join_paths(wanted), env=env, settings=PLAIN)
            written = {each for path in wanted for each in (path, *folders_of(path))}
            return intact | await trio.to_thread.run_sync(_stamps, tree, written)
        except (OSError, GitError):
            await delete(tree, worktree_dir.index)
            return None


def stamps_of(tree: Path) -> dict[str, Stamp]:
    """Return a stamp for the tree itself and for all that is in it."""
    stamps, folders = {"": _stamp(tree.lstat())}, [""]
    while folders:
        for path, stamp in _entries(tree, folders.pop()):
            stamps[path] = stamp
            if stat.S_ISDIR(stamp[1]):
                folders.append(f"{path}/")
    return stamps


def _stamps(tree: Path, paths: set[str]) -> dict[str, Stamp]:
    return {path: _stamp((tree / path).lstat()) for path in paths}


def _compare(tree: Path, stamps: dict[str, Stamp], changed: set[str]) -> tuple[list[str], dict[str, Stamp]]:
    """Return the outermost paths to delete, and those that are as they were written."""
    if _stamp(tree.lstat()) != stamps[""] or _has_attributes(tree):
        raise OSError("the tree itself was changed")
    unwanted, intact, folders = [], {"": stamps[""]}, [""]
    while folders:
        for path, stamp in _entries(tree, folders.pop()):
            is_folder = stat.S_ISDIR(stamp[1])
            if stamps.get(path) != stamp or path in changed or (is_folder and _has_attributes(tree / path)):
                unwanted.append(path)
            else:
                intact[path] = stamp
                if is_folder:
                    folders.append(f"{path}/")
    return unwanted, intact


def _entries(tree: Path, folder: str) -> Iterator[tuple[str, Stamp]]:
    with os.scandir(f"{tree}/{folder}") as entries:
        for entry in entries:
            yield folder + entry.name, _stamp(entry.stat(follow_symlinks=False))


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_mode, 0 if stat.S_ISDIR(status.st_mode) else status.st_ctime_ns


def _has_attributes(folder: Path) -> bool:
    """A folder's extended attributes could carry something from one check to the next."""
    names = os.listxattr(folder) if hasattr(os, "listxattr") else []
    return any(name.startswith(("user.", "system.posix_acl")) for name in names)
