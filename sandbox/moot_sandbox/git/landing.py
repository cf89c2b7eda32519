"""Bring a patch into the primary checkout: all of it, or none."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import trio

from moot_sandbox.git.program import IDENTITY, GitError, git, git_text, join_paths, resolve, split_paths
from moot_sandbox.git.staging import TreeChange, changes_between, folders_of, make_commit, with_folders
from moot_sandbox.git.user_checkout import UserCheckout

UNDER_WAY = {
    "MERGE_HEAD": "A merge",
    "rebase-merge": "A rebase",
    "rebase-apply": "A rebase",
    "CHERRY_PICK_HEAD": "A cherry-pick",
    "REVERT_HEAD": "A revert",
}


@dataclass(frozen=True)
class Combination:
    """The primary's commit with a patch on it."""

    tree: str
    changes: Sequence[TreeChange] = ()
    conflicts: Sequence[str] = ()
    """If there are any, the tree is of no use."""


async def combine(primary: UserCheckout, base: str, commit: str) -> Combination:
    """What cherry-picking `base..commit` would give. Only objects are written."""
    root = primary.root
    if primary.commit == base:
        tree = f"{commit}^{{tree}}"
    else:
        # A stand-in child of the base makes that the merge base, even if history has been rewritten.
        ours = await make_commit(root, f"{primary.commit}^{{tree}}", base, "Stand in for HEAD")
        flags = ("--write-tree", "--name-only", "--no-messages", "-z")
        merged = split_paths(await git(root, "merge-tree", *flags, ours, commit, ok=(0, 1, 128, 129)))
        if not merged:
            raise GitError("git could not merge it. Applying after new commits needs git 2.38 or later.")
        tree, *conflicts = merged
        if conflicts:
            return Combination(tree, conflicts=conflicts)
    return Combination(tree, await changes_between(root, primary.commit, tree))


async def users_identity(primary: UserCheckout, environ: Mapping[str, str]) -> Mapping[str, str]:
    """The variables under which a commit is the user's own, or Moot's if git does not know the user."""
    own = {name: environ[name] for name in IDENTITY if name in environ}
    for role in ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"):
        if not await git(
            primary.root, "var", role, env=own, settings=["user.useConfigOnly=true"], ok=(0, 128)
        ):
            return IDENTITY
    return own


async def operation_under_way(primary: UserCheckout) -> str | None:
    for marker, name in UNDER_WAY.items():
        place = await git_text(primary.root, "rev-parse", "--git-path", marker)
        if (primary.root / place).exists():
            return name
    return None


async def in_the_way(primary: UserCheckout, combination: Combination) -> list[str]:
    """The user's uncommitted or ignored files that landing would overwrite. Git spares only the former."""
    paths = {change.path for change in await _pending(primary, combination)}
    tracked = {change.path for change in combination.changes if change.old.exists}
    written = with_folders(paths)
    occupied = with_folders(path for path in paths - tracked if os.path.lexists(primary.root / path))
    return sorted(
        own
        for own in {*(path.rstrip("/") for path in primary.changed), *primary.ignored}
        if not paths.isdisjoint((own, *folders_of(own)))
        or own in occupied
        or (own in written and not (primary.root / own).is_dir())
    )


async def not_as_in(primary: UserCheckout, commit: str) -> list[str]:
    """The uncommitted changes, less those that `commit` has too, as after an earlier apply."""
    listed = await git(primary.root, "diff", "--name-only", "--no-renames", "-z", commit, "--")
    differing = set(split_paths(listed))
    same = {change.path for change in await changes_between(primary.root, primary.commit, commit)} - differing
    return [path for path in primary.changed if path not in same]


async def land(primary: UserCheckout, combination: Combination, commit: str | None) -> None:
    """Stage the changes and write their files; then move HEAD to `commit`, if there is one.

    Once begun it is not cancelled, and if it fails it puts the files back.
    """
    root = primary.root
    pending = await _pending(primary, combination)
    await git(root, "update-index", "-q", "--refresh", ok=(0, 1))
    if await resolve(root, "HEAD") != primary.commit:
        raise GitError("HEAD moved in the meantime. Try again.")
    await git(root, "read-tree", "--dry-run", "-m", "-u", primary.commit, combination.tree)
    with trio.CancelScope(shield=True):
        try:
            await git(root, "read-tree", "-m", "-u", primary.commit, combination.tree)
            if commit:
                await git(root, "update-ref", "-m", "moot apply", "HEAD", commit, primary.commit)
        except GitError:
            await _put_back(primary, pending)
            raise


async def _pending(primary: UserCheckout, combination: Combination) -> list[TreeChange]:
    """Without the changes that are staged already, as after an earlier apply."""
    listed = await git(primary.root, "diff-index", "--cached", "--name-only", "-z", combination.tree, "--")
    differing = set(split_paths(listed))
    return [change for change in combination.changes if change.path in differing]


async def _put_back(primary: UserCheckout, changes: Sequence[TreeChange]) -> None:
    for change in changes:
        path = primary.root / change.path
        if not change.old.exists and path.parent.resolve() == path.parent:
            with suppress(OSError):
                path.unlink()
    entries = join_paths(f"{change.old.mode} {change.old.id}\t{change.path}" for change in changes)
    old_paths = join_paths(change.path for change in changes if change.old.exists)
    # What stopped the landing may stop a part of this too, and is the error to report.
    await git(primary.root, "update-index", "-z", "--index-info", stdin=entries, ok=(0, 128))
    await git(primary.root, "checkout-index", "--force", "-z", "--stdin", stdin=old_paths, ok=(0, 1, 128))
