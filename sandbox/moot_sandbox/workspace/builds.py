"""Let a check start from the baseline's build. Each gets a copy, so that no patch can poison another's."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import trio

from moot_sandbox.ecosystems.registry import collect
from moot_sandbox.git.program import GitError
from moot_sandbox.workspace.built import is_compiled_source
from moot_sandbox.workspace.files import copy, delete, is_direct
from moot_sandbox.workspace.worktree_dir import WorktreeDir

_BUILD_FOLDERS = collect(lambda each: each.layout.build_folders)


async def keep_build(worktree_dir: WorktreeDir, start: str, store: Path, provided: tuple[str, ...]) -> None:
    """Move what the checks on the base commit built into `store`, in place of an earlier build."""
    for name, root, path in _places(worktree_dir, start):
        if is_direct(root, path) and (root / path).is_dir() and path not in provided:
            with suppress(OSError, GitError):
                await delete(store / name)
                store.mkdir(mode=0o700, parents=True, exist_ok=True)
                (root / path).rename(store / name)


async def start_from_build(worktree_dir: WorktreeDir, start: str, store: Path) -> None:
    """Copy a kept build into a worktree. A copy that fails is removed, and the check builds from cold."""
    for name, root, path in _places(worktree_dir, start):
        if (store / name).is_dir() and is_direct(root, path) and not (root / path).exists():
            try:
                await copy(store / name, root / path)
            except GitError:
                await delete(root / path)
            if root == worktree_dir.tree:
                await trio.to_thread.run_sync(_touch_sources, root, root / path)


def _touch_sources(tree: Path, build: Path) -> None:
    """The build may be of another commit, and its tool takes source that is older than it for unchanged."""
    for folder, folders, names in os.walk(tree):
        folders[:] = [name for name in folders if Path(folder, name) != build]
        for name in filter(is_compiled_source, names):
            os.utime(Path(folder, name), follow_symlinks=False)


def _places(worktree_dir: WorktreeDir, start: str) -> Iterator[tuple[str, Path, str]]:
    for number, folder in enumerate(_BUILD_FOLDERS):
        if folder.startswith("~/"):
            yield f"home-{number}", worktree_dir.scratch, f"home/{folder[2:]}"
            continue
        for within in dict.fromkeys(("", start)):
            yield (
                f"{'nested' if within else 'tree'}-{number}",
                worktree_dir.tree,
                f"{within}/{folder}".lstrip("/"),
            )
