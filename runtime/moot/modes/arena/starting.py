"""Settle the commit that an arena or a check starts from."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moot.errors import Refused, UsageError
from moot.runs.job import Job
from moot_sandbox.git.program import GitError, git, list_paths, resolve, split_paths
from moot_sandbox.git.user_checkout import (
    CheckoutRefused,
    UserCheckout,
    commit_working_state,
    inspect_checkout,
    working_index,
)
from moot_sandbox.secrets.names import is_secret_file

MAX_UNTRACKED_BYTES = 32 << 20


@dataclass(frozen=True)
class StartingPoint:
    checkout: UserCheckout
    """Its commit is the base."""
    notes: list[str]


async def find_start(job: Job[Any], base: str | None, uncommitted: bool) -> UserCheckout:
    """Return the checkout with the base as its commit. A resumed run stays on the commit that it had."""
    config_files = (*job.loaded.files, job.loaded.editable)
    try:
        start = await _find(job.services.project, config_files, job.base_commit or base, uncommitted)
    except CheckoutRefused as refusal:
        raise Refused(refusal.status, str(refusal)) from None
    except GitError as error:
        raise Refused("failed", str(error)) from None
    for note in start.notes:
        job.run.note(note)
    job.base_commit = start.checkout.commit
    return start.checkout


async def _find(
    project: Path, config_files: Iterable[Path], base: str | None, uncommitted: bool
) -> StartingPoint:
    checkout = await inspect_checkout(project, config_files, require_clean=not (base or uncommitted))
    if base:
        if base.startswith("-") or not (commit := await resolve(checkout.root, f"{base}^{{commit}}")):
            raise UsageError(f"--base {base!r} is not a commit of this repository.")
        return StartingPoint(checkout.model_copy(update={"commit": commit}), [])
    if not uncommitted:
        return StartingPoint(checkout, [])
    kept, left_out = await uncommitted_paths(checkout)
    async with working_index(checkout, kept) as index:
        commit = await commit_working_state(checkout, index)
    notes = [f"It starts from your uncommitted changes to {list_paths(kept)}."] if kept else []
    if left_out:
        notes.append(
            f"These untracked files hold secrets or are huge, and were left out: {list_paths(left_out)}."
        )
    return StartingPoint(checkout.model_copy(update={"commit": commit}), notes)


async def uncommitted_paths(checkout: UserCheckout) -> tuple[list[str], list[str]]:
    """Return the uncommitted paths that may go into a commit, and those that must not."""
    root = checkout.root
    untracked = split_paths(await git(root, "ls-files", "-z", "--others", "--exclude-standard"))
    left_out = {
        path: None
        for path in untracked
        if is_secret_file(path) or (root / path).lstat().st_size > MAX_UNTRACKED_BYTES
    }
    passed_over = {*left_out, *checkout.config_paths}
    return [path for path in checkout.changed if path not in passed_over], list(left_out)
