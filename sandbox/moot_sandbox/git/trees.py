"""Read the files of commits, and the difference between two of them."""

import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self, cast

import trio
from dulwich.diff_tree import tree_changes
from dulwich.errors import NotTreeError
from dulwich.object_format import get_object_format
from dulwich.object_store import DiskObjectStore, tree_lookup_path
from dulwich.objects import Commit, ObjectID, SubmoduleEncountered, Tree

from moot_sandbox.git.program import GitError, git, split_paths
from moot_sandbox.git.user_checkout import UserCheckout

MAX_DIFFED_BYTES = 4 << 20
# Git's diff needs about 100 bytes of memory for each line.
MAX_DIFFED_LINES = 10_000_000
MAX_KNOWN_FOLDERS = 20_000

_Contents = list[tuple[str, ObjectID | list[str]]]
"""A folder's entries in order: each subfolder's name and id, and between them the lists of files."""
# Commits share most of their folders, so listing one reads only those that have not been seen.
_known_folders: dict[ObjectID, _Contents] = {}


class Trees:
    """The checkout's objects. Use it in a `with` block, which closes the pack files."""

    def __init__(self, checkout: UserCheckout) -> None:
        self._format = get_object_format(checkout.object_format)
        self._store = DiskObjectStore(checkout.git_dir / "objects", object_format=self._format)
        for lender in self._store.alternates:  # Dulwich takes them all for SHA-1.
            lender.object_format = self._format

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()

    def files(self, commit: str) -> Mapping[str, bytes]:
        """The commit's regular files, each read when it is asked for."""
        return _Files(self._store, self._commit(commit).tree)

    def changed_paths(self, old: str, new: str) -> list[str]:
        """A rename counts as both of its paths."""
        changes = tree_changes(self._store, self._commit(old).tree, self._commit(new).tree)
        sides = (side for change in changes for side in (change.old, change.new))
        return sorted({os.fsdecode(side.path) for side in sides if side})

    def tree_of(self, commit: str) -> str:
        """Return the id of the commit's tree, which two commits with the same files share."""
        return bytes(self._commit(commit).tree).decode()

    def _commit(self, id: str) -> Commit:
        try:
            found = self._store[ObjectID(id.encode())]
        except KeyError:
            found = None
        if not isinstance(found, Commit):
            raise GitError(f"The repository has no commit {id}.")
        return found


class _Files(Mapping[str, bytes]):
    """Looking a path up reads only the folders above it, so its cost does not grow with the repository."""

    def __init__(self, store: DiskObjectStore, tree: ObjectID) -> None:
        self._store = store
        self._tree = tree
        self._object = cache(store.__getitem__)

    def __getitem__(self, path: str) -> bytes:
        if (blob := self._blob(path)) is None:
            raise KeyError(path)
        try:
            return self._store[blob].as_raw_string()
        except KeyError:  # A partial clone lacks it.
            return b""

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and self._blob(path) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    @cached_property
    def _paths(self) -> list[str]:
        paths: list[str] = []
        waiting: list[tuple[str, ObjectID | list[str]]] = [("", self._tree)]
        while waiting:
            prefix, part = waiting.pop()
            if isinstance(part, list):
                paths += [prefix + name for name in part]
            else:
                waiting += [(prefix + name, each) for name, each in reversed(self._contents(part))]
        return paths

    def _contents(self, folder: ObjectID) -> _Contents:
        if (contents := _known_folders.get(folder)) is not None:
            return contents
        contents = []
        for name, mode, id in cast(Tree, self._store[folder]).iteritems(name_order=True):
            if stat.S_ISDIR(mode):
                contents.append((f"{os.fsdecode(name)}/", id))
            elif stat.S_ISREG(mode):
                if contents and isinstance(files := contents[-1][1], list):
                    files.append(os.fsdecode(name))
                else:
                    contents.append(("", [os.fsdecode(name)]))
        if len(_known_folders) >= MAX_KNOWN_FOLDERS:
            _known_folders.clear()
        _known_folders[folder] = contents
        return contents

    def _blob(self, path: str) -> ObjectID | None:
        if "" in path.split("/"):  # Dulwich would take `/a` for `a`.
            return None
        try:
            mode, id = tree_lookup_path(self._object, self._tree, os.fsencode(path))
        except (KeyError, ValueError, NotTreeError, SubmoduleEncountered):
            return None
        return id if stat.S_ISREG(mode) else None


async def patch(checkout: UserCheckout, old: str, new: str, *, max_bytes: int | None = 200_000) -> str:
    """Return the diff for reading, not for applying. It omits huge files, and says so if it is cut."""
    # Dulwich's diff takes quadratic time, so git makes it.
    settings = (f"core.bigFileThreshold={MAX_DIFFED_BYTES}", "core.quotePath=false")
    diff = ("diff-tree", "-r", "--patch", "--find-renames", old, new, "--")
    printed = await git(checkout.root, *diff, settings=settings)
    text = printed[:max_bytes].decode(errors="replace")
    if max_bytes is not None and len(printed) > max_bytes:
        text += f"\n[cut: {len(printed) - max_bytes:,} more bytes]\n"
    return text


@dataclass(frozen=True)
class LineCounts:
    by_path: dict[str, tuple[int, int]]
    """The lines added to and removed from each changed path. A binary file has none."""
    unreadable: frozenset[str]
    """The paths that are binary, or larger than `MAX_DIFFED_BYTES`."""


async def line_counts(checkout: UserCheckout, old: str, new: str) -> LineCounts:
    """Count the changed lines of every text file, whatever its size and its `diff` attribute."""
    counted = await _numstat(checkout, old, new, MAX_DIFFED_BYTES)
    by_path = {}
    for path, counts in counted.items():
        by_path[path] = counts or await _count_huge_file(checkout, old, new, path)
    return LineCounts(by_path, frozenset(path for path, counts in counted.items() if counts is None))


async def _count_huge_file(checkout: UserCheckout, old: str, new: str, path: str) -> tuple[int, int]:
    """A file with more lines than git can compare in memory counts as rewritten."""

    def lines_in(commit: str) -> int | None:
        with Trees(checkout) as trees:
            content = trees.files(commit).get(path, b"")
        if b"\0" in content[:8000]:  # Git's own test for a binary file.
            return None
        return content.count(b"\n") + (content[-1:] not in (b"", b"\n"))

    if (added := await trio.to_thread.run_sync(lines_in, new)) is None:
        return 0, 0
    if (removed := await trio.to_thread.run_sync(lines_in, old)) is None:
        return 0, 0
    if added and removed and added + removed <= MAX_DIFFED_LINES:
        return (await _numstat(checkout, old, new, 1 << 30, path))[path] or (added, removed)
    return added, removed


async def _numstat(
    checkout: UserCheckout, old: str, new: str, max_bytes: int, *paths: str
) -> dict[str, tuple[int, int] | None]:
    """The counts are None for a file that is binary or larger than `max_bytes`."""
    settings = (f"core.bigFileThreshold={max_bytes}", "core.attributesFile=/dev/null")
    # With no files and no index, git finds no .gitattributes that could mark a text file as binary.
    with tempfile.TemporaryDirectory(prefix="moot-diff-") as empty:
        env = {
            "GIT_DIR": str(checkout.git_dir),
            "GIT_WORK_TREE": empty,
            "GIT_INDEX_FILE": f"{empty}/index",
            "GIT_LITERAL_PATHSPECS": "1",
        }
        diff = ("diff-tree", "-r", "--numstat", "-z", old, new, "--", *paths)
        printed = await git(Path(empty), *diff, env=env, settings=settings)
    rows = (row.split("\t", 2) for row in split_paths(printed))
    return {path: None if added == "-" else (int(added), int(removed)) for added, removed, path in rows}
