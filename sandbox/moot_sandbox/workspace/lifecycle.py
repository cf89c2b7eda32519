"""The life of a worktree's folder: it is made and locked, then handed to the user or removed."""

import os
import secrets
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import trio

from moot_sandbox.git.program import IDENTITY, GitError, git, git_text
from moot_sandbox.git.staging import PLAIN
from moot_sandbox.locks import try_lock
from moot_sandbox.workspace.files import delete, is_direct
from moot_sandbox.workspace.kept import WorkAtRisk, is_in_use
from moot_sandbox.workspace.pool import give_back
from moot_sandbox.workspace.side_work import rescue_side_work
from moot_sandbox.workspace.snapshot import Snapshot
from moot_sandbox.workspace.worktree_dir import Manifest, WorktreeDir

MAX_CLEANUP_SECONDS = 120
_MAX_ATTEMPTS = 5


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
        raise GitError(f"A worktree could not be created: {error}") from error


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
    with trio.move_on_after(MAX_CLEANUP_SECONDS, shield=True), suppress(GitError, OSError):
        await remove_worktree(worktree_dir.tree)


async def hand_over(worktree_dir: WorktreeDir, manifest: Manifest, snapshot: Snapshot) -> None:
    """Make the saved tree an ordinary linked worktree on its branch."""
    with suppress(FileNotFoundError):
        (worktree_dir.folder / "export/index").replace(worktree_dir.index)
    # `git worktree add` needs an empty folder, so the files are moved aside meanwhile.
    aside = worktree_dir.folder / "aside"
    worktree_dir.tree.rename(aside)
    try:
        await _link(worktree_dir, manifest)
        pointer = os.fsdecode((worktree_dir.tree / ".git").rename(aside / ".git").read_bytes())
    finally:
        aside.replace(worktree_dir.tree)
    its_git_folder = worktree_dir.tree / pointer.removeprefix("gitdir:").strip()
    index = {"GIT_INDEX_FILE": str(its_git_folder / "index")}
    await git(manifest.root, "read-tree", f"refs/heads/{manifest.branch}", env=index, settings=PLAIN)
    worktree_dir.record(
        manifest.model_copy(update={"saved": True, "commit": snapshot.commit, "left_out": snapshot.left_out})
    )
    await delete(
        worktree_dir.git,
        worktree_dir.scratch,
        worktree_dir.originals,
        worktree_dir.folder / "export",
        *worktree_dir.folder.glob("service-*"),
    )


async def refresh(worktree_dir: WorktreeDir, snapshot: Snapshot, contents: Mapping[str, bytes]) -> None:
    """Bring a worktree that was just handed over up to a new snapshot, which has these new contents."""
    manifest, tree = worktree_dir.manifest(), worktree_dir.tree
    if manifest is None or not manifest.saved:
        return
    for path, content in contents.items():
        if is_direct(tree, path):
            (tree / path).write_bytes(content)
    await git(tree, "read-tree", snapshot.commit, settings=PLAIN)
    worktree_dir.record(manifest.model_copy(update={"commit": snapshot.commit}))


async def set_aside(worktree_dir: WorktreeDir, manifest: Manifest, branch: str) -> Path:
    """Move a worktree that the user works in, to make room for a new attempt. `branch` is its new branch."""
    aside = WorktreeDir(
        worktree_dir.folder.with_name(f"{worktree_dir.folder.name}.earlier-{secrets.token_hex(4)}")
    )
    worktree_dir.amend(manifest.model_copy(update={"branch": branch}))
    worktree_dir.folder.rename(aside.folder)
    with suppress(GitError):  # Then it is a plain folder, which a clean-up leaves alone.
        await git(manifest.root, "worktree", "repair", aside.tree)
    return aside.tree


async def remove_worktree(worktree: Path, *, even_in_use: bool = False, to_pool: bool = False) -> None:
    """Delete a worktree that Moot made, and git's record of it. Its branch and its side work stay."""
    worktree_dir = WorktreeDir(worktree.parent)
    if worktree != worktree_dir.tree:
        raise ValueError(f"{worktree} is not one of Moot's worktrees")
    manifest = worktree_dir.manifest()
    if manifest and not even_in_use and await is_in_use(worktree_dir, manifest):
        raise WorkAtRisk(
            f"you have worked in {worktree}, so it was kept. `moot clean` saves your edits and frees it."
        )
    rescue_side_work(worktree_dir)
    # The manifest goes first: a tree that is half deleted must never be taken for work to save.
    worktree_dir.forget()
    if to_pool:
        await give_back(worktree_dir)
    await delete(worktree_dir.folder)
    if manifest:
        await unlink_missing(manifest.root, worktree)
    with suppress(OSError):  # The run has other worktrees.
        worktree_dir.folder.parent.rmdir()


async def unlink_missing(repository: Path, within: Path) -> None:
    """Drop git's records of worktrees that are gone from a folder. Pruning would drop the user's own too."""
    with suppress(GitError):  # The repository may be gone as well.
        for line in (await git_text(repository, "worktree", "list", "--porcelain")).split("\n"):
            path = Path(line.removeprefix("worktree "))
            if path.is_relative_to(within) and not path.exists():
                await git(repository, "worktree", "remove", "--force", path)


async def _link(worktree_dir: WorktreeDir, manifest: Manifest) -> None:
    add = ("worktree", "add", "--quiet", "--force", "--no-checkout", worktree_dir.tree, manifest.branch)
    for attempt in range(1, _MAX_ATTEMPTS + 1):
        try:
            await git(manifest.root, *add, env=IDENTITY, settings=PLAIN)
            return
        except GitError:
            # Git fails if it reads the record of a worktree that another process is still writing.
            if attempt == _MAX_ATTEMPTS:
                raise
            await trio.sleep(0.05 * attempt)
