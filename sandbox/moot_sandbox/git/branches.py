"""Whose commits a contestant's branch holds."""

from pathlib import Path

from moot_sandbox.git.program import EMAIL, git_text

SNAPSHOT_SUBJECT = "Save the work of"


async def holds_users_commits(root: Path, branch: str, base: str | None) -> bool:
    """Whether it has more than a snapshot that is on none of the user's branches, nor in the run's base.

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
    """The worktree that is on the branch, or an empty text."""
    return await git_text(root, "for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
