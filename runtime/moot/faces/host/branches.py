"""Lists the branches that a review can compare the checkout with."""

from pathlib import Path

from moot_records import Record
from moot_sandbox.git.program import GitError, git_text

MAX_BRANCHES = 200

_USUAL_NAMES = ("main", "master", "trunk", "develop")


class Branches(Record):
    """The project's branches. A folder that is not a repository has none."""

    names: list[str] = []
    """The most recently changed first."""
    default: str | None = None
    """The default branch of `origin`, or else a local one with a usual name such as `main` or `master`."""


async def list_branches(project: Path) -> Branches:
    try:
        options = ("--sort=-committerdate", "--format=%(refname:lstrip=2)")
        listed = await git_text(project, "for-each-ref", *options, "refs/heads", "refs/remotes")
        remote = await git_text(
            project, "symbolic-ref", "-q", "--short", "refs/remotes/origin/HEAD", ok=(0, 1)
        )
    except GitError:
        return Branches()
    names = [name for name in listed.splitlines() if not name.endswith("/HEAD")]
    default = next((name for name in (remote, *_USUAL_NAMES) if name in names), None)
    return Branches(names=names[:MAX_BRANCHES], default=default)
