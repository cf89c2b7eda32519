"""Bring a patch into the user's checkout: all of it, or none."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import trio

from moot_sandbox.git.program import IDENTITY, GitError, git, git_text, join_paths, resolve, split_paths
from moot_sandbox.git.staging import TreeChange, changes_between, folders_of, make_commit, with_folders
from moot_sandbox.git.user_checkout import UserCheckout

IN_PROGRESS = {
    "MERGE_HEAD": "A merge",
    "rebase-merge": "A rebase",
    "rebase-apply": "A rebase",
    "CHERRY_PICK_HEAD": "A cherry-pick",
    "REVERT_HEAD": "A revert",
}


@dataclass(frozen=True)
class Combination:
    """The checkout's commit with a patch on it."""

    tree: str
    changes: Sequence[TreeChange] = ()
    conflicts: Sequence[str] = ()
    """If there are any, the tree must not be used."""


async def combine(checkout: UserCheckout, base: str, commit: str) -> Combination:
    """What cherry-picking `base..commit` would give. Only objects are written."""
    root = checkout.root
    if checkout.commit == base:
        tree = await git_text(root, "rev-parse", f"{commit}^{{tree}}")
    else:
        # A temporary child of the base makes the base the merge base, even if history was rewritten.
        ours = await make_commit(root, f"{checkout.commit}^{{tree}}", base, "Stand in for HEAD")
        flags = ("--write-tree", "--name-only", "--no-messages", "-z")
        merged = split_paths(await git(root, "merge-tree", *flags, ours, commit, ok=(0, 1, 128, 129)))
        if not merged:
            raise GitError("git could not merge it. Applying after new commits needs git 2.38 or later.")
        tree, *conflicts = merged
        if conflicts:
            return Combination(tree, conflicts=conflicts)
    return Combination(tree, await changes_between(root, checkout.commit, tree))


async def users_identity(checkout: UserCheckout, environ: Mapping[str, str]) -> Mapping[str, str]:
    """The variables under which a commit is the user's own, or Moot's if git does not know the user."""
    own = {name: environ[name] for name in IDENTITY if name in environ}
    for role in ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"):
        if not await git(
            checkout.root, "var", role, env=own, settings=["user.useConfigOnly=true"], ok=(0, 128)
        ):
            return IDENTITY
    return own


async def operation_under_way(checkout: UserCheckout) -> str | None:
    for marker, name in IN_PROGRESS.items():
        place = await git_text(checkout.root, "rev-parse", "--git-path", marker)
        if (checkout.root / place).exists():
            return name
    return None


async def in_the_way(checkout: UserCheckout, combination: Combination) -> list[str]:
    """The user's uncommitted or ignored files that landing would overwrite. Git protects only the first."""
    paths = {change.path for change in await _pending(checkout, combination)}
    tracked = {change.path for change in combination.changes if change.old.exists}
    written = with_folders(paths)
    occupied = with_folders(path for path in paths - tracked if os.path.lexists(checkout.root / path))
    return sorted(
        own
        for own in {*(path.rstrip("/") for path in checkout.changed), *checkout.ignored}
        if not paths.isdisjoint((own, *folders_of(own)))
        or own in occupied
        or (own in written and not (checkout.root / own).is_dir())
    )


async def not_as_in(checkout: UserCheckout, commit: str) -> list[str]:
    """Return the uncommitted paths, except those that match `commit`, as they do after an earlier apply."""
    listed = await git(checkout.root, "diff", "--name-only", "--no-renames", "-z", commit, "--")
    differing = set(split_paths(listed))
    same = {
        change.path for change in await changes_between(checkout.root, checkout.commit, commit)
    } - differing
    return [path for path in checkout.changed if path not in same]


async def land(checkout: UserCheckout, combination: Combination, commit: str | None) -> None:
    """Stage the changes and write their files; then move HEAD to `commit`, if there is one.

    It cannot be cancelled once it has begun. If it fails, it restores the files.
    """
    root = checkout.root
    pending = await _pending(checkout, combination)
    await git(root, "update-index", "-q", "--refresh", ok=(0, 1))
    if await resolve(root, "HEAD") != checkout.commit:
        raise GitError("HEAD moved while the patch was being applied. Try again.")
    await git(root, "read-tree", "--dry-run", "-m", "-u", checkout.commit, combination.tree)
    with trio.CancelScope(shield=True):
        try:
            await git(root, "read-tree", "-m", "-u", checkout.commit, combination.tree)
            if commit:
                await git(root, "update-ref", "-m", "moot apply", "HEAD", commit, checkout.commit)
        except GitError:
            await _roll_back(checkout, pending)
            raise


async def land_in_files(checkout: UserCheckout, combination: Combination, index: Mapping[str, str]) -> None:
    """Write the changes over the working state that `checkout.commit` and the scratch `index` record."""
    root, trees = checkout.root, (checkout.commit, combination.tree)
    await git(root, "update-index", "-q", "--refresh", env=index, ok=(0, 1))
    await git(root, "read-tree", "--dry-run", "-m", "-u", *trees, env=index)
    with trio.CancelScope(shield=True):
        await git(root, "read-tree", "-m", "-u", *trees, env=index)


async def _pending(checkout: UserCheckout, combination: Combination) -> list[TreeChange]:
    """Without the changes that are staged already, as after an earlier apply."""
    listed = await git(checkout.root, "diff-index", "--cached", "--name-only", "-z", combination.tree, "--")
    differing = set(split_paths(listed))
    return [change for change in combination.changes if change.path in differing]


async def _roll_back(checkout: UserCheckout, changes: Sequence[TreeChange]) -> None:
    for change in changes:
        path = checkout.root / change.path
        if not change.old.exists and path.parent.resolve() == path.parent:
            with suppress(OSError):
                path.unlink()
    entries = join_paths(f"{change.old.mode} {change.old.id}\t{change.path}" for change in changes)
    old_paths = join_paths(change.path for change in changes if change.old.exists)
    # The same cause may make a part of the rollback fail. The first error is the one to report.
    await git(checkout.root, "update-index", "-z", "--index-info", stdin=entries, ok=(0, 128))
    await git(checkout.root, "checkout-index", "--force", "-z", "--stdin", stdin=old_paths, ok=(0, 1, 128))
