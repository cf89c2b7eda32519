"""What becomes of a worktree once its work is saved: it is handed to the user, or removed."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

import trio

from moot_sandbox.git.program import IDENTITY, GitError, git, git_text
from moot_sandbox.git.staging import PLAIN
from moot_sandbox.workspace.files import delete
from moot_sandbox.workspace.kept import WorkAtRisk, is_in_use
from moot_sandbox.workspace.side_work import rescue_side_work
from moot_sandbox.workspace.snapshot import Snapshot
from moot_sandbox.workspace.worktree_dir import Manifest, WorktreeDir

_ATTEMPTS = 5


async def hand_over(plot: WorktreeDir, manifest: Manifest, snapshot: Snapshot) -> None:
    """Make the saved tree an ordinary linked worktree on its branch."""
    with suppress(FileNotFoundError):
        (plot.folder / "export/index").replace(plot.index)
    # Git links only an empty folder, so the files step aside.
    aside = plot.folder / "aside"
    plot.tree.rename(aside)
    try:
        await _link(plot, manifest)
        pointer = os.fsdecode((plot.tree / ".git").rename(aside / ".git").read_bytes())
    finally:
        aside.replace(plot.tree)
    its_git_folder = plot.tree / pointer.removeprefix("gitdir:").strip()
    index = {"GIT_INDEX_FILE": str(its_git_folder / "index")}
    await git(manifest.root, "read-tree", f"refs/heads/{manifest.branch}", env=index, settings=PLAIN)
    plot.record(
        manifest.model_copy(update={"saved": True, "commit": snapshot.commit, "left_out": snapshot.left_out})
    )
    await delete(plot.git, plot.scratch, plot.originals, plot.folder / "export")


async def set_aside(plot: WorktreeDir, manifest: Manifest, branch: str) -> Path:
    """Move a worktree that the user works in out of a new try's way. `branch` is its branch's new name."""
    aside = WorktreeDir(plot.folder.with_name(f"{plot.folder.name}.earlier-{secrets.token_hex(4)}"))
    plot.amend(manifest.model_copy(update={"branch": branch}))
    plot.folder.rename(aside.folder)
    with suppress(GitError):  # Then it is a plain folder, which a clean-up leaves alone.
        await git(manifest.root, "worktree", "repair", aside.tree)
    return aside.tree


async def remove_worktree(worktree: Path, *, even_in_use: bool = False) -> None:
    """Delete a worktree that Moot made, and git's record of it. Its branch and its side work stay."""
    plot = WorktreeDir(worktree.parent)
    if worktree != plot.tree:
        raise ValueError(f"{worktree} is not one of Moot's worktrees")
    manifest = plot.manifest()
    if manifest and not even_in_use and await is_in_use(plot, manifest):
        raise WorkAtRisk(f"you have worked in {worktree}, so it stays for `moot clean`.")
    rescue_side_work(plot)
    # The manifest goes first: a tree that is half deleted must never be taken for work to save.
    plot.forget()
    await delete(plot.folder)
    if manifest:
        await unlink_missing(manifest.root, worktree)
    with suppress(OSError):  # The run has other worktrees.
        plot.folder.parent.rmdir()


async def unlink_missing(repository: Path, within: Path) -> None:
    """Drop git's records of worktrees that are gone from a folder. Pruning would drop the user's own too."""
    with suppress(GitError):  # The repository may be gone as well.
        for line in (await git_text(repository, "worktree", "list", "--porcelain")).split("\n"):
            path = Path(line.removeprefix("worktree "))
            if path.is_relative_to(within) and not path.exists():
                await git(repository, "worktree", "remove", "--force", path)


async def _link(plot: WorktreeDir, manifest: Manifest) -> None:
    add = ("worktree", "add", "--quiet", "--force", "--no-checkout", plot.tree, manifest.branch)
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            await git(manifest.root, *add, env=IDENTITY, settings=PLAIN)
            return
        except GitError:
            # Git fails if it reads the record of a worktree that another process is still writing.
            if attempt == _ATTEMPTS:
                raise
            await trio.sleep(0.05 * attempt)
