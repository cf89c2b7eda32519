"""The user's own checkout: where it is, which commit it holds, and whether an arena can start from it."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal

from moot_records import Record
from moot_sandbox.git.filters import require_filters
from moot_sandbox.git.program import GitError, git, git_text, list_paths, readable, resolve, split_paths

CONFIG_NAMES = ("moot.json", "ax-code.json")

Refusal = Literal["not_git", "no_base_commit", "dirty_worktree"]


class CheckoutRefused(GitError):
    def __init__(self, status: Refusal, message: str, paths: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.paths = [readable(path) for path in paths]


class UserCheckout(Record):
    """Its paths are relative to `root`."""

    root: Path
    commit: str
    git_dir: Path
    """The one that holds the objects, which all linked worktrees share."""
    prefix: str = ""
    """The folder that Moot was started in."""
    config_paths: tuple[str, ...] = ()
    """Where Moot's config is, or would be read from."""
    ignored: tuple[str, ...] = ()
    """What git ignores. A folder stands for all that is in it."""
    changed: tuple[str, ...] = ()
    """What is not committed. In a clean checkout that is Moot's config at most."""

    @property
    def object_format(self) -> str:
        return "sha256" if len(self.commit) == 64 else "sha1"


async def find_root(folder: Path) -> Path:
    """The top of the checkout that holds `folder`."""
    return (await _locate(folder))[0]


async def inspect_checkout(
    folder: Path, config_files: Iterable[Path] = (), *, require_clean: bool = True
) -> UserCheckout:
    """Raises `CheckoutRefused`, or `GitError` if git cannot do its work there. Writes nothing."""
    root, git_dir = await _locate(folder)
    commit = await resolve(root, "HEAD^{commit}")
    if commit is None:
        raise CheckoutRefused("no_base_commit", f"{root} has no commit yet. Commit the project first.")
    await require_filters(root)

    start = PurePosixPath(folder.resolve().relative_to(root))
    config_paths = {str(step / name) for step in (start, *start.parents) for name in CONFIG_NAMES}
    config_paths.add(".worktreeinclude")
    for file in (path.parent.resolve() / path.name for path in config_files):
        if file.is_relative_to(root):
            config_paths.add(str(file.relative_to(root)))

    uncommitted, ignored = await _status(root)
    changed = [path for path in uncommitted if path not in config_paths]
    if changed and require_clean:
        message = (
            f"{root} has uncommitted changes: {list_paths(changed, 20)}. Commit or stash them; or start "
            "from them with --include-uncommitted, or from a commit with --base REV."
        )
        raise CheckoutRefused("dirty_worktree", message, changed)
    return UserCheckout(
        root=root,
        commit=commit,
        git_dir=git_dir,
        prefix="/".join(start.parts),
        config_paths=tuple(sorted(config_paths)),
        ignored=tuple(ignored),
        changed=tuple(uncommitted),
    )


async def _locate(folder: Path) -> tuple[Path, Path]:
    try:
        found = await git_text(folder, "rev-parse", "--show-toplevel", "--git-common-dir")
    except GitError as error:
        raise CheckoutRefused("not_git", str(error)) from None
    root, _, git_dir = found.partition("\n")
    return Path(root), (folder / git_dir).resolve()


async def _status(root: Path) -> tuple[list[str], list[str]]:
    """The uncommitted paths and the ignored ones. The flags overrule settings that would hide some."""
    flags = ("--no-renames", "--untracked-files=all", "--ignored=matching", "--ignore-submodules=none")
    entries = split_paths(await git(root, "status", "--porcelain", "-z", *flags))
    uncommitted = [entry[3:] for entry in entries if not entry.startswith("!!")]
    ignored = [entry[3:].rstrip("/") for entry in entries if entry.startswith("!!")]
    # A virtual environment or a cache may ignore itself from within, and is then listed piece by piece.
    whole = {os.path.dirname(path) for path in ignored if path.endswith("/.gitignore")}  # noqa: PTH120
    return uncommitted, sorted(whole | {path for path in ignored if path.rpartition("/")[0] not in whole})
