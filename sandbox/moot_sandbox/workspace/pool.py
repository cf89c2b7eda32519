"""A pool of used worktrees for each project. Resetting one writes only the files that differ.

A command can set a file's mtime, but not its ctime or inode. So every file that a contestant or a check
touched can be found, deleted and written again. No git folder, home or temporary folder is ever reused.

A tree enters and leaves the pool by one rename, so processes share the pool without a lock.
"""

import hashlib
import json
import os
import secrets
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import trio

from moot_sandbox.git.program import GitError, git, join_paths, split_paths
from moot_sandbox.git.staging import PLAIN, TreeEntry, changes_between, folders_of, with_folders
from moot_sandbox.workspace.checkout import Submodules, check_out
from moot_sandbox.workspace.config import WorkspaceConfig
from moot_sandbox.workspace.files import delete, is_direct
from moot_sandbox.workspace.worktree_dir import WorktreeDir

MAX_POOLED_TREES = 6
MAX_UNUSED_DAYS = 7

_ORIGIN, _STAMPS, _INDEX, _TREE = "origin.json", "stamps.json", "index", "tree"


@dataclass
class _Stamps:
    """How the files and folders of a tree were before any command ran in it, by path."""

    files: dict[str, int] = field(default_factory=dict)
    folders: dict[str, list[int]] = field(default_factory=dict)
    """Each has its identity, and then its ctime, which also changes with its entries."""

    def add(self, path: str, status: os.stat_result) -> None:
        if stat.S_ISDIR(status.st_mode):
            self.folders[path] = [_identity(status), status.st_ctime_ns]
        else:
            self.files[path] = hash((status.st_ino, status.st_ctime_ns))


def pool_folder(state_folder: Path) -> Path:
    """Return the folder that holds the pools of all projects."""
    return state_folder / "pool"


async def fill(
    config: WorkspaceConfig, commit: str, worktree_dir: WorktreeDir, *, for_contestant: bool = False
) -> Submodules | None:
    """Give a worktree exactly the commit's files, and an index of them.

    Return its submodules if it had to be checked out, and None if a tree of the pool was reset.
    """
    checkout = config.checkout
    if config.absent or (checkout.root / ".gitmodules").exists():
        return await check_out(checkout, commit, worktree_dir, config.absent)
    pool = pool_folder(worktree_dir.state_folder) / hashlib.sha256(bytes(checkout.root)).hexdigest()[:16]
    # A reset follows the attributes in the user's checkout, so they must be the commit's.
    differing = await git(checkout.root, "diff-tree", "-r", "HEAD", commit, "--", "*.gitattributes")
    if differing or _has_attributes(checkout.changed):
        return await check_out(checkout, commit, worktree_dir)
    origin = {"pool": str(pool), "commit": commit, "run": config.branch_folder, "rules": _rules(config)}
    submodules, stamps = None, await _take(pool, config, origin, worktree_dir)
    if stamps is None:
        submodules = await check_out(checkout, commit, worktree_dir)
        stamps = await trio.to_thread.run_sync(_stamp_all, worktree_dir.tree)
    elif for_contestant:
        rewritten = await _refresh_index(checkout.root, worktree_dir)
        await trio.to_thread.run_sync(_stamp_changes, worktree_dir.tree, stamps, rewritten, ())
    await trio.to_thread.run_sync(_record, worktree_dir, origin, stamps)
    return submodules


async def give_back(worktree_dir: WorktreeDir, provided: Iterable[str] = ()) -> None:
    """Move a worktree's files to the pool, if it has room. They are reset when they are next taken."""
    tree, slot = worktree_dir.tree, worktree_dir.pristine
    with suppress(OSError, ValueError, GitError):
        pool = Path(json.loads((slot / _ORIGIN).read_bytes())["pool"])
        pool.parent.mkdir(mode=0o700, exist_ok=True)
        pool.mkdir(exist_ok=True)
        if tree.is_symlink() or len(list(pool.iterdir())) >= MAX_POOLED_TREES:
            return
        # Copies of dependencies can be large, and can hold secrets.
        await delete(*(tree / path for path in provided if is_direct(tree, path)))
        tree.rename(slot / _TREE)
        slot.rename(pool / f"{time.time_ns()}-{secrets.token_hex(4)}")
        oldest = time.time() - MAX_UNUSED_DAYS * 86_400
        for unused in [each for each in pool.parent.glob("*/*-*") if each.stat().st_mtime < oldest]:
            await delete(unused.rename(worktree_dir.folder / unused.name))


async def empty_pool(state_folder: Path) -> None:
    """Each tree is renamed first, so that no run takes one that is being deleted."""
    folder = pool_folder(state_folder)
    for slot in list(folder.glob("*/*-*")):
        with suppress(OSError):
            slot.rename(folder / f"{slot.name}.deleted")
    for deleted in list(folder.glob("*.deleted")):
        with suppress(GitError):
            await delete(deleted)


def _has_attributes(paths: Iterable[str]) -> bool:
    return any(path.endswith(".gitattributes") for path in paths)


def _rules(config: WorkspaceConfig) -> str:
    """Return a digest of what decides, beside a commit, how its files are written."""
    rules = (config.git_files.get("info/attributes"), config.filtered, config.checkout.git_dir)
    return hashlib.sha256(ascii(rules).encode()).hexdigest()


async def _take(
    pool: Path, config: WorkspaceConfig, origin: dict[str, str], worktree_dir: WorktreeDir
) -> _Stamps | None:
    """Reset the pool's newest tree as the worktree's, and return its stamps. None if that cannot be done."""
    slot = worktree_dir.pristine
    for candidate in sorted(pool.glob("*"), reverse=True):
        with suppress(OSError):  # Another worktree may have taken it.
            candidate.rename(slot)
            break
    else:
        return None
    try:
        earlier = json.loads((slot / _ORIGIN).read_bytes())
        changes = await changes_between(config.checkout.root, earlier["commit"], origin["commit"])
        changed = {change.path: change.new for change in changes}
        if earlier["rules"] == origin["rules"] and not _has_attributes(changed):
            # In a later run, a filter may give other contents.
            stale = config.filtered if earlier["run"] != origin["run"] else []
            (slot / _TREE).rename(worktree_dir.tree)
            (slot / _INDEX).rename(worktree_dir.index)
            return await _reset(config.checkout.root, worktree_dir, changed, stale)
    except (OSError, GitError, ValueError, KeyError, TypeError):
        pass
    await delete(slot, worktree_dir.tree, worktree_dir.index)
    return None


async def _reset(
    root: Path,
    worktree_dir: WorktreeDir,
    changed: dict[str, TreeEntry],
    stale: list[str],
) -> _Stamps:
    """`changed` has the paths that differ from the tree's commit, with their new entries."""
    tree = worktree_dir.tree

    def compare() -> tuple[_Stamps, list[str], set[str]]:
        before = _Stamps(**json.loads((worktree_dir.pristine / _STAMPS).read_bytes()))
        for path in changed:
            before.files.pop(path, None)
        before.files |= dict.fromkeys(before.files.keys() & stale, 0)
        intact, unwanted = _compare(tree, before)
        return intact, unwanted, before.files.keys() - intact.files.keys()

    stamps, unwanted, lost = await trio.to_thread.run_sync(compare)
    await delete(*(tree / path for path in unwanted))
    for path in (path for path, entry in changed.items() if not entry.exists):
        for folder in (path, *folders_of(path)):
            with suppress(OSError):  # It is not empty, or is no folder.
                if folder in stamps.folders:
                    (tree / folder).rmdir()
                    del stamps.folders[folder]

    wanted = lost | {path for path, entry in changed.items() if entry.exists}
    env = {"GIT_INDEX_FILE": str(worktree_dir.index)}
    # This runs even if nothing changed, so that a damaged index is noticed.
    rows = join_paths(f"{entry.mode} {entry.id}\t{path}" for path, entry in changed.items())
    await git(root, "update-index", "-z", "--index-info", stdin=rows, env=env, settings=PLAIN)
    if wanted:
        write = ("checkout-index", "--force", f"--prefix={tree}/", "-z", "--stdin")
        await git(root, *write, stdin=join_paths(wanted), env=env, settings=PLAIN)
    await trio.to_thread.run_sync(_stamp_changes, tree, stamps, wanted, [*unwanted, *changed])
    return stamps


async def _refresh_index(root: Path, worktree_dir: WorktreeDir) -> list[str]:
    """Note each file's times in the index, so that only edits count as changes. Return the files written."""
    env = {"GIT_INDEX_FILE": str(worktree_dir.index), "GIT_WORK_TREE": str(worktree_dir.tree)}
    if not await git(root, "update-index", "--refresh", env=env, settings=PLAIN, ok=(0, 1)):
        return []
    # Git would store these differently from how they were committed, as with the wrong line endings.
    listed = await git(root, "diff-files", "--name-only", "-z", env=env, settings=PLAIN)
    await git(
        root, "checkout-index", "--force", "--index", "-z", "--stdin", stdin=listed, env=env, settings=PLAIN
    )
    return split_paths(listed)


def _compare(tree: Path, before: _Stamps) -> tuple[_Stamps, list[str]]:
    """Return what is as it was written, and the outermost paths to delete. No link is followed."""
    if not _is_same_folder(str(tree), tree.lstat(), before.folders[""]):
        raise OSError("the tree's own folder was changed")
    intact, unwanted, prefixes = _Stamps(folders={"": before.folders[""]}), [], [""]
    expected, files = before.files.get, intact.files
    while prefixes:
        prefix = prefixes.pop()
        with _listing(f"{tree}/{prefix}") as entries:
            for entry in entries:
                path, status = prefix + entry.name, entry.stat(follow_symlinks=False)
                if expected(path) == (stamp := hash((status.st_ino, status.st_ctime_ns))):
                    files[path] = stamp
                elif _is_same_folder(f"{tree}/{path}", status, before.folders.get(path)):
                    intact.folders[path] = before.folders[path]
                    prefixes.append(f"{path}/")
                else:
                    unwanted.append(path)
    return intact, unwanted


@contextmanager
def _listing(folder: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    """Through a descriptor, the `stat` of an entry need not look up the whole path again."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with os.scandir(descriptor) as entries:
            yield entries
    finally:
        os.close(descriptor)


def _is_same_folder(path: str, status: os.stat_result, stamp: list[int] | None) -> bool:
    """If it was used, its times are reset, since they too could carry something to the next user."""
    if stamp is None or stamp[0] != _identity(status):
        return False
    if stamp[1] != status.st_ctime_ns:
        names = os.listxattr(path) if hasattr(os, "listxattr") else []
        if any(name.startswith(("user.", "system.posix_acl")) for name in names):
            return False
        os.utime(path)
        stamp[1] = os.lstat(path).st_ctime_ns
    return True


def _identity(status: os.stat_result) -> int:
    return hash((status.st_ino, status.st_mode, status.st_gid))


def _stamp_all(tree: Path) -> _Stamps:
    stamps, prefixes = _Stamps(), [""]
    stamps.add("", tree.lstat())
    while prefixes:
        prefix = prefixes.pop()
        with os.scandir(f"{tree}/{prefix}") as entries:
            for entry in entries:
                stamps.add(prefix + entry.name, entry.stat(follow_symlinks=False))
                if entry.is_dir(follow_symlinks=False):
                    prefixes.append(f"{prefix}{entry.name}/")
    return stamps


def _stamp_changes(tree: Path, stamps: _Stamps, written: Iterable[str], deleted: Iterable[str]) -> None:
    for path in with_folders(written) | (with_folders(deleted) & stamps.folders.keys()):
        stamps.add(path, (tree / path).lstat())


def _record(worktree_dir: WorktreeDir, origin: dict[str, str], stamps: _Stamps) -> None:
    """Write what a later reset needs, where no command can reach it."""
    slot = worktree_dir.pristine
    slot.mkdir(exist_ok=True)
    shutil.copy2(worktree_dir.index, slot / _INDEX)
    (slot / _STAMPS).write_text(json.dumps(vars(stamps)))
    (slot / _ORIGIN).write_text(json.dumps(origin))
    # File times advance in ticks. An edit within the tick of the checkout would keep its file's stamp.
    while (slot / _ORIGIN).stat().st_ctime_ns <= (slot / _INDEX).stat().st_ctime_ns:
        time.sleep(0.001)
        (slot / _ORIGIN).touch()
