"""Write a commit's files, and those of its submodules, into a folder that no one has worked in yet."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from moot_sandbox.git.program import git, join_paths, list_paths, resolve, split_paths
from moot_sandbox.git.staging import PLAIN
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.workspace.worktree_dir import WorktreeDir

_SUBMODULE_MODE = "160000"


@dataclass
class Submodules:
    present: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """Those that the checkout does not have at the commit needed."""

    @property
    def notes(self) -> list[str]:
        if not self.missing:
            return []
        return [
            f"These submodules are empty, because your checkout lacks them: {list_paths(self.missing)}. "
            "Run `git submodule update --init --recursive` there."
        ]


async def check_out(
    checkout: UserCheckout, commit: str, worktree_dir: WorktreeDir, absent: Sequence[str] = ()
) -> Submodules:
    """Write the commit's files, except the `absent` ones, and an index of them."""
    worktree_dir.tree.mkdir()
    if absent:
        env = {"GIT_INDEX_FILE": str(worktree_dir.index), "GIT_WORK_TREE": str(worktree_dir.tree)}
        await git(checkout.root, "read-tree", commit, env=env, settings=PLAIN)
        skipping = ("update-index", "--skip-worktree", "-z", "--stdin")
        await git(checkout.root, *skipping, stdin=join_paths(absent), env=env, settings=PLAIN)
        await git(checkout.root, "checkout-index", "--all", "--index", env=env, settings=PLAIN)
    elif commit == checkout.commit:
        # This way notes each file's times in the index, so that a snapshot reads only what changed.
        env = {"GIT_INDEX_FILE": str(worktree_dir.index), "GIT_WORK_TREE": str(worktree_dir.tree)}
        await git(checkout.root, "read-tree", "--reset", "-u", commit, env=env, settings=PLAIN)
    else:
        await _export(checkout.root, commit, worktree_dir.tree, worktree_dir.index)
        if await git(checkout.root, "diff-index", "--name-only", commit, "--", "*.gitattributes"):
            await _follow_own_attributes(checkout.root, worktree_dir)
    found = Submodules()
    await _fill_submodules(checkout.root, worktree_dir, "", worktree_dir.index, found)
    return found


async def _export(repository: Path, commit: str, target: Path, index: Path) -> None:
    """Git stays in the user's checkout, so a filter given by a relative path is the user's own script."""
    env = {"GIT_INDEX_FILE": str(index)}
    await git(repository, "read-tree", commit, env=env, settings=PLAIN)
    await git(repository, "checkout-index", "--all", f"--prefix={target}/", env=env, settings=PLAIN)


async def _follow_own_attributes(root: Path, worktree_dir: WorktreeDir) -> None:
    """Write the unfiltered files again, with the line endings that the commit's own attributes ask for.

    Git prefers its working tree's attributes to those in the index, so it is given an empty one.
    """
    empty = worktree_dir.folder / "empty"
    empty.mkdir()
    ours = {"GIT_INDEX_FILE": str(worktree_dir.index)}
    its = {**ours, "GIT_WORK_TREE": str(empty)}
    listing = ("ls-files", "-z", "--", ":(attr:!filter)")
    by_ours, by_its = [set(split_paths(await git(root, *listing, env=env))) for env in (ours, its)]
    write = ("checkout-index", "--force", f"--prefix={worktree_dir.tree}/", "-z", "--stdin")
    await git(root, *write, stdin=join_paths(by_ours & by_its), env=its, settings=PLAIN)
    empty.rmdir()


async def _fill_submodules(
    root: Path, worktree_dir: WorktreeDir, within: str, index: Path, found: Submodules
) -> None:
    """Their objects come from the checkout's own submodules, so nothing is fetched."""
    if not (root / within / ".gitmodules").is_file():
        return
    listed = await git(root / within, "ls-files", "--stage", "-z", env={"GIT_INDEX_FILE": str(index)})
    for entry in split_paths(listed):
        details, _, name = entry.partition("\t")
        mode, commit, _ = details.split()
        if mode != _SUBMODULE_MODE:
            continue
        path = within + name
        if (root / path / ".git").exists() and await resolve(root / path, f"{commit}^{{commit}}"):
            found.present.append(path)
            its_index = worktree_dir.folder / "submodule-index"
            await _export(root / path, commit, worktree_dir.tree / path, its_index)
            await _fill_submodules(root, worktree_dir, f"{path}/", its_index, found)
        else:
            found.missing.append(path)
