"""Make a folder for a worktree, hold it, and remove it again."""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress

import trio

from moot_sandbox.git.program import GitError
from moot_sandbox.locks import try_lock
from moot_sandbox.workspace.removal import remove_worktree
from moot_sandbox.workspace.worktree_dir import WorktreeDir

WIND_UP_SECONDS = 120


@contextmanager
def claimed(worktree_dir: WorktreeDir) -> Iterator[None]:
    """Make the folder, and hold it so that `moot clean` leaves it alone."""
    with ExitStack() as stack:
        with as_git_error():
            worktree_dir.folder.mkdir(mode=0o700, parents=True)
            stack.enter_context(try_lock(worktree_dir.folder))
        yield


@contextmanager
def as_git_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GitError(f"A worktree could not be made: {error}") from error


@asynccontextmanager
async def removed_on_failure(worktree_dir: WorktreeDir) -> AsyncIterator[None]:
    try:
        with as_git_error():
            yield
    except BaseException:
        await discard(worktree_dir)
        raise


async def discard(worktree_dir: WorktreeDir) -> None:
    # What cannot be removed now is left for `moot clean`.
    with trio.move_on_after(WIND_UP_SECONDS, shield=True), suppress(GitError, OSError):
        await remove_worktree(worktree_dir.tree)
