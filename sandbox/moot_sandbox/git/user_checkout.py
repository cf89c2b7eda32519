"""The user's own checkout: its commit, its uncommitted changes, and what a partial clone lacks."""

import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Literal

import trio

from moot_records import Record
from moot_sandbox.git.filters import require_filters
from moot_sandbox.git.program import (
    GitError,
    git,
    git_text,
    join_paths,
    list_paths,
    readable,
    resolve,
    split_paths,
)
from moot_sandbox.git.staging import list_tree, make_repeatable_commit

CONFIG_NAMES = ("moot.json", "ax-code.json")

Refusal = Literal["not_git", "no_base_commit", "dirty_worktree"]
MAX_FETCH_SECONDS = 120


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
        if environments := [str(PurePosixPath(p).parent) for p in changed if p.endswith("/pyvenv.cfg")]:
            message += (
                f" A virtual environment belongs in .gitignore instead: {list_paths(environments, 20)}."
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


async def promisor_remote(root: Path) -> str | None:
    """Return the remote from which a partial clone fetches what it lacks, or None for a complete clone."""
    keys = await git_text(
        root, "config", "--name-only", "--get-regexp", r"^remote\..*\.promisor$", "true", ok=(0, 1)
    )
    return keys.split("\n")[0].removeprefix("remote.").removesuffix(".promisor") or None


async def absent_files(checkout: UserCheckout) -> list[str]:
    """Fetch what the base commit lacks, and return the paths whose contents could not be fetched."""
    root = checkout.root
    remote = await promisor_remote(root)
    if not remote or not (missing := await _missing(checkout)):
        return []
    flags = ("--quiet", "--no-tags", "--no-write-fetch-head", "--filter=blob:none", "--stdin")
    with trio.move_on_after(MAX_FETCH_SECONDS):
        wanted, settings = "\n".join([*missing, ""]).encode(), ["fetch.negotiationAlgorithm=noop"]
        await git(root, "fetch", *flags, "--", remote, stdin=wanted, settings=settings, ok=range(256))
    missing = await _missing(checkout)
    return [path for path, entry in (await list_tree(root, checkout.commit)).items() if entry.id in missing]


async def _missing(checkout: UserCheckout) -> set[str]:
    walk = ("rev-list", "--objects", "--quiet", "--missing=print", f"{checkout.commit}^{{tree}}", "--")
    return {line[1:] for line in (await git_text(checkout.root, *walk)).split("\n") if line.startswith("?")}


@asynccontextmanager
async def working_index(checkout: UserCheckout, paths: Iterable[str]) -> AsyncIterator[dict[str, str]]:
    """Give the variables for a scratch index of HEAD in which `paths` are as in the working tree."""
    root = checkout.root
    with tempfile.TemporaryDirectory(prefix="moot-index-") as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        with suppress(FileNotFoundError):  # The copy knows which files a sparse checkout leaves out.
            shutil.copy2(
                root / await git_text(root, "rev-parse", "--git-path", "index"), env["GIT_INDEX_FILE"]
            )
        settings = ["core.splitIndex=false"]
        await git(root, "read-tree", "--reset", checkout.commit, env=env, settings=settings)
        files = join_paths(path for path in paths if not path.endswith("/"))
        updating = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        await git(root, *updating, stdin=files, env=env, settings=settings)
        yield env


async def commit_working_state(checkout: UserCheckout, env: dict[str, str]) -> str:
    """Return a commit of a `working_index`, which is on no branch. The same files give the same commit."""
    root = checkout.root
    tree = await git_text(root, "write-tree", "--missing-ok", env=env)
    if tree == await git_text(root, "rev-parse", f"{checkout.commit}^{{tree}}"):
        return checkout.commit
    return await make_repeatable_commit(root, tree, checkout.commit, "Record the uncommitted changes")
