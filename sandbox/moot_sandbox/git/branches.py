"""Find out whether the user has worked on a contestant's branch, or has it checked out."""

from pathlib import Path

from moot_sandbox.git.program import EMAIL, git_text

SNAPSHOT_SUBJECT = "Save the work of"


async def holds_users_commits(root: Path, branch: str, base: str | None) -> bool:
    """Return whether the branch has commits, other than Moot's snapshot, that no branch of the user has.

    A snapshot that the user has amended or rebased has them as its committer.
    """
    others = ("--exclude=moot/*/*", "--exclude=moot-*/*", "--branches", *([base] if base else []))
    listed = await git_text(
        root,
        *("rev-list", "--max-count=2", "--format=%ae %ce %s", "--ignore-missing"),
        *(f"refs/heads/{branch}", "--not", *others, "--"),
    )
    own = listed.split("\n")[1::2]
    return len(own) > 1 or not all(line.startswith(f"{EMAIL} {EMAIL} {SNAPSHOT_SUBJECT} ") for line in own)


async def checked_out_at(root: Path, branch: str) -> str:
    """Return the path of the worktree that has the branch checked out, or an empty string."""
    return await git_text(root, "for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
