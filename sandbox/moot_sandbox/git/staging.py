"""Compare and edit trees that are not commits yet, without any working tree."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from moot_sandbox.git.program import IDENTITY, git, git_text, join_paths, split_paths

# The repository's attributes and the user's filters apply. The user's tastes do not, since the git
# inside a sandbox will not share them.
PLAIN = (
    *("core.autocrlf=false", "core.safecrlf=false", "core.eol=lf", "core.attributesFile=/dev/null"),
    *("core.symlinks=true", "core.ignoreStat=false", "core.untrackedCache=false", "core.splitIndex=false"),
    *("core.sparseCheckout=false", "index.sparse=false"),
)


class TreeEntry(NamedTuple):
    mode: str
    """All zeros where the path is absent."""
    id: str

    @property
    def exists(self) -> bool:
        return int(self.mode) != 0

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")

    @property
    def is_link(self) -> bool:
        return self.mode == "120000"


class TreeChange(NamedTuple):
    path: str
    old: TreeEntry
    new: TreeEntry


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(folder in (path, ".") or path.startswith(f"{folder}/") for folder in folders)


def folders_of(path: str) -> Iterator[str]:
    """The folders that hold a path, from the nearest outwards, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def with_folders(paths: Iterable[str]) -> set[str]:
    """The paths, and every folder that holds one."""
    return {each for path in paths for each in (path, *folders_of(path))}


async def changes_between(
    root: Path, old: str, new: str, env: Mapping[str, str] | None = None
) -> list[TreeChange]:
    """Each of the two is a commit or a tree. A rename is a deletion and an addition."""
    fields = split_paths(
        await git(root, "diff-tree", "-r", "-z", "--ignore-submodules=none", old, new, "--", env=env)
    )
    changes = []
    for details, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = details.removeprefix(":").split()
        changes.append(TreeChange(path, TreeEntry(old_mode, old_id), TreeEntry(new_mode, new_id)))
    return changes


async def file_sizes(root: Path, commit: str) -> dict[str, int]:
    """In bytes, by path."""
    rows = (row.partition("\t") for row in split_paths(await git(root, "ls-tree", "-r", "-l", "-z", commit)))
    return {path: int(size) for details, _, path in rows if (size := details.split()[3]).isdigit()}


async def make_commit(
    root: Path, tree: str, parent: str, message: str, identity: Mapping[str, str] = IDENTITY
) -> str:
    """No branch moves, no hook runs, and nothing is signed."""
    text = f"{message}\n".replace("\0", "").encode(errors="replace")
    return await git_text(root, "commit-tree", "--no-gpg-sign", "-p", parent, tree, stdin=text, env=identity)


async def edit_tree(
    root: Path, tree: str, edits: Mapping[str, TreeEntry], index: Path, env: Mapping[str, str] | None = None
) -> str:
    """The id of `tree` with these entries. `index` is a file to work in."""
    env = {**(env or {}), "GIT_INDEX_FILE": str(index)}
    lines = join_paths(f"{entry.mode} {entry.id}\t{path}" for path, entry in edits.items())
    await git(root, "read-tree", tree, env=env, settings=PLAIN)
    await git(root, "update-index", "-z", "--index-info", stdin=lines, env=env, settings=PLAIN)
    return await git_text(root, "write-tree", "--missing-ok", env=env, settings=PLAIN)
