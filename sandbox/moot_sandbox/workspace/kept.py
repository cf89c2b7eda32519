"""What the user has done in a worktree since it was handed to them."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import trio

from moot_sandbox.confinement.policy import Mechanism
from moot_sandbox.git.filters import clean_filtered
from moot_sandbox.git.landing import IN_PROGRESS
from moot_sandbox.git.program import (
    IDENTITY,
    GitError,
    git,
    git_text,
    join_paths,
    list_paths,
    resolve,
    split_paths,
)
from moot_sandbox.git.staging import changes_between, edit_tree, is_within, make_commit
from moot_sandbox.workspace.export import PACK_INDEX, Export
from moot_sandbox.workspace.junk import find_junk
from moot_sandbox.workspace.tidying import MAX_FILE_BYTES, is_touched, walk
from moot_sandbox.workspace.worktree_dir import Manifest, WorktreeDir

# The index is rebuilt, so that no mark in the user's, such as assume-unchanged, hides an edit.
_STATUS = r"""
rm "$GIT_DIR/index" && git update-index -z --index-info &&
git status --porcelain -z --no-renames --untracked-files=all --ignored --ignore-submodules=all \
    >"$GIT_DIR/status"
"""
_PACK_EDITS = "git update-index --add --remove --replace -z --stdin || exit" + PACK_INDEX


class WorkAtRisk(GitError):
    """The worktree holds work of the user's that cannot be committed to its branch."""


@dataclass(frozen=True)
class _Link:
    """The checkout's record of a linked worktree. Reading it reads none of the worktree's files."""

    root: Path
    folder: Path

    async def read(self, *args: str) -> str:
        return await git_text(self.root, *args, env={"GIT_DIR": str(self.folder)}, ok=(0, 1))

    async def obstacle(self) -> str | None:
        """Return why deleting this record would lose something, or None."""
        if (self.folder / "locked").exists():
            return "you have locked it"
        for marker, operation in IN_PROGRESS.items():
            if (self.folder / marker).exists():
                return f"{operation.lower()} is in progress in it"
        log = self.folder / "logs/HEAD"
        moves = os.fsdecode(log.read_bytes()) if log.exists() else ""
        left = re.findall(r"^(\w+) .*\tcheckout: moving from [0-9a-f]{40,} to ", moves, re.MULTILINE)
        tips = ("--ignore-missing", "HEAD", *left)
        if lost := await self.read(
            "rev-list", "-1", *tips, "--not", "--branches", "--tags", "--remotes", "--"
        ):
            return f"your commit {lost[:12]} is on no branch"
        return None


async def is_in_use(worktree_dir: WorktreeDir, manifest: Manifest) -> bool:
    """Whether the user has done anything in a worktree that was handed over. If not, it can simply go."""
    if not manifest.saved or worktree_dir.tree.is_symlink() or not worktree_dir.tree.is_dir():
        return False
    if await trio.to_thread.run_sync(is_touched, worktree_dir):
        return True
    link = _link_of(worktree_dir, manifest)
    if link is None:
        return False
    staged = await link.read("diff-index", "--cached", "--name-only", manifest.commit or "HEAD", "--")
    return bool(staged or await link.obstacle())


async def save_edits(
    worktree_dir: WorktreeDir,
    manifest: Manifest,
    mechanism: Mechanism,
    environ: Mapping[str, str],
    *,
    dry_run: bool = False,
) -> bool:
    """Commit the user's uncommitted edits to the seat's branch, and return whether there were any.

    Raises `WorkAtRisk` if freeing the worktree would still lose something. No file in it is changed.
    """
    link = _link_of(worktree_dir, manifest)
    if link is None:
        raise WorkAtRisk(f"it is no longer a worktree of {manifest.root}")
    if obstacle := await link.obstacle():
        raise WorkAtRisk(obstacle)
    head = await link.read("rev-parse", "--quiet", "--verify", "HEAD")
    if not head:
        raise WorkAtRisk("it is on a branch that has no commit")
    export = await Export.open(
        worktree_dir, manifest, mechanism, environ, head=head, their_index=link.folder / "index"
    )
    entries = await link.read("ls-files", "--stage", "-z")
    await export.run(_STATUS, stdin=os.fsencode(entries))
    tracked = {entry.partition("\t")[2] for entry in split_paths(os.fsencode(entries))}
    status = [(entry[:2], entry[3:]) for entry in export.listed("status")]
    edited, unsavable = await trio.to_thread.run_sync(
        _classify_edits, worktree_dir, manifest, status, tracked
    )
    if unsavable:
        raise WorkAtRisk(f"these files cannot be committed to its branch: {list_paths(unsavable)}")
    staged = [path for code, path in status if code[0] not in " ?!"]
    if not edited and not staged:
        return False

    ref = f"refs/heads/{manifest.branch}"
    checked_out = (await git_text(manifest.root, "worktree", "list", "--porcelain")).split("\n")
    if await link.read("symbolic-ref", "--quiet", "HEAD") != ref or checked_out.count(f"branch {ref}") > 1:
        paths = list_paths(sorted({*edited, *staged}))
        raise WorkAtRisk(
            f"it has uncommitted changes, and is not the only checkout of {manifest.branch}: {paths}"
        )
    if both := set(edited).intersection(staged):
        raise WorkAtRisk(f"these files have both staged and unstaged changes: {list_paths(sorted(both))}")
    return dry_run or await _commit(export, manifest, head, edited)


async def keep_patch(manifest: Manifest) -> list[str]:
    """Give the contestant's commit a branch again if the user has reset or rewritten its own, and say so."""
    root, commit = manifest.root, manifest.commit
    if commit in (None, manifest.base) or not await resolve(root, f"refs/heads/{manifest.branch}"):
        return []
    if not await git(root, "rev-list", "-1", "--ignore-missing", f"{commit}", "--not", "--branches", "--"):
        return []
    branch = f"{manifest.branch}.original"
    await git(root, "update-ref", f"refs/heads/{branch}", f"{commit}", "", env=IDENTITY)
    return [f"Its branch no longer has the contestant's own commit, which is now on {branch}."]


async def _commit(export: Export, manifest: Manifest, head: str, edited: list[str]) -> bool:
    root, unfiltered = manifest.root, set(edited)
    tree = (await export.run(_PACK_EDITS, stdin=join_paths(edited))).stdout.decode().strip()
    held = await export.unpack()
    changes = await changes_between(root, head, tree, held.env)
    if filtered := await clean_filtered(
        root, (each for each in changes if each.path in unfiltered), held.env
    ):
        tree = await edit_tree(root, tree, filtered, held.env)
    if not await changes_between(root, head, tree, held.env):
        return False
    await held.admit(tree, head)
    commit = await make_commit(root, tree, head, f"Save your edits to the work of {manifest.seat}")
    await git(root, "update-ref", f"refs/heads/{manifest.branch}", commit, head, env=IDENTITY)
    return True


def _classify_edits(
    worktree_dir: WorktreeDir, manifest: Manifest, status: list[tuple[str, str]], tracked: set[str]
) -> tuple[list[str], list[str]]:
    """Return the user's unstaged edits, and their files that cannot be committed or that git does not see."""
    recorded = worktree_dir.recorded_ns
    files = dict(walk(worktree_dir.tree))
    touched = {path for path, found in files.items() if found.st_ctime_ns > recorded}
    left_out = set(manifest.left_out) - touched
    untracked = {path: code for code, path in status if code in ("??", "!!") and path not in left_out}
    # Git is silent on submodules, which are plain files here, and on git folders.
    unseen = {path for path in touched if is_within(path, manifest.submodules)}
    junk = find_junk(worktree_dir.tree, [*untracked, *unseen], tracked)
    remade = {path for path, found in junk.items() if found.kind in ("cache", "coverage")}
    unsavable = {
        *(path for path, code in untracked.items() if code == "!!" or path in junk or path not in files),
        *(path for path in touched if files[path].st_size > MAX_FILE_BYTES and path not in tracked),
        *_git_folders(files),
        *unseen,
    }
    # A snapshot leaves some files unlike its commit: filtered ones, protected ones, and what setup changed.
    changed = [
        path
        for code, path in status
        if (code[1] == "D" and not is_within(path, manifest.protected))
        or (code[1] not in " ?!" and path in touched)
    ]
    return [*changed, *(untracked.keys() - remade)], sorted(unsavable - remade)


def _git_folders(files: Mapping[str, object]) -> Iterator[str]:
    for path in files:
        folder, found, _ = f"{path}/".partition("/.git/")
        if found:
            yield f"{folder}/.git"


def _link_of(worktree_dir: WorktreeDir, manifest: Manifest) -> _Link | None:
    pointer = worktree_dir.tree / ".git"
    if not pointer.is_file():
        return None
    folder = worktree_dir.tree / os.fsdecode(pointer.read_bytes()).removeprefix("gitdir:").strip()
    return _Link(manifest.root, folder) if (folder / "HEAD").is_file() else None
