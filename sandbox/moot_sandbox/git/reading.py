"""Read and search a project's files without running or writing anything."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import trio

from moot_sandbox.git.program import GitError, git, git_head, split_paths
from moot_sandbox.git.staging import list_tree

MAX_FILE_BYTES = 4 << 20

_MAX_SEARCH_BYTES = 200_000
_MAX_SECONDS = 20


class Matches(NamedTuple):
    lines: dict[str, list[int]]
    """The numbers of the matching lines, by path."""
    is_whole: bool


class CodeTree(Protocol):
    """One version of a repository's files. Ignored files, and all that lies outside, are not part of it."""

    async def paths(self) -> list[str]:
        """Return the path of every file, relative to the repository's root."""

    async def read(self, path: str) -> bytes | None:
        """Return the first `MAX_FILE_BYTES` bytes of a file, or None if there is no such file."""

    async def search(self, pattern: str, pathspec: str) -> Matches:
        """Find an extended regular expression in the text files. Raises `GitError` if it is malformed."""


@dataclass
class CommitTree:
    """The files of one commit."""

    root: Path
    commit: str
    _blobs: dict[str, str] | None = None

    async def paths(self) -> list[str]:
        return list(await self._listed())

    async def read(self, path: str) -> bytes | None:
        if (blob := (await self._listed()).get(path)) is None:
            return None
        content, _ = await git_head(
            self.root, "cat-file", "blob", blob, most=MAX_FILE_BYTES, seconds=_MAX_SECONDS
        )
        return content

    async def search(self, pattern: str, pathspec: str) -> Matches:
        return await grep(self.root, pattern, self.commit, [pathspec], f"{self.commit}:")

    async def _listed(self) -> dict[str, str]:
        if self._blobs is None:
            entries = await list_tree(self.root, self.commit)
            self._blobs = {path: entry.id for path, entry in entries.items() if entry.kind == "blob"}
        return self._blobs


@dataclass
class WorkingTree:
    """The files of a checkout as they are now, untracked ones included."""

    root: Path
    _paths: dict[str, None] | None = None

    async def paths(self) -> list[str]:
        return list(await self._listed())

    async def read(self, path: str) -> bytes | None:
        file = self.root / path
        # A link may lead anywhere, and to open a pipe would hang.
        if path not in await self._listed() or os.path.realpath(file) != str(file) or not file.is_file():
            return None
        try:
            async with await trio.open_file(file, "rb") as opened:
                return await opened.read(MAX_FILE_BYTES)
        except OSError:
            return None

    async def search(self, pattern: str, pathspec: str) -> Matches:
        return await grep(self.root, pattern, "--untracked", [pathspec])

    async def _listed(self) -> dict[str, None]:
        if self._paths is None:
            listed = await git(self.root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
            deleted = set(split_paths(await git(self.root, "ls-files", "-z", "--deleted")))
            self._paths = dict.fromkeys(path for path in split_paths(listed) if path not in deleted)
        return self._paths


async def grep(root: Path, pattern: str, where: str, pathspecs: list[str], prefix: str = "") -> Matches:
    """`where` is a commit, `--untracked` or `--no-index`. `prefix` is what git prints before each path."""
    if any("\0" in text or len(text) > 10_000 for text in (pattern, *pathspecs)):
        raise GitError("The pattern or the path is too long, or contains a NUL byte.")
    # A change's own attributes must not hide a file, so none is taken for binary here.
    flags = ("-nEzo", "--text", "--no-color", "--no-column", "--no-textconv")
    search = ("grep", *flags, "-e", pattern, where, "--", *pathspecs)
    printed, is_whole = await git_head(root, *search, most=_MAX_SEARCH_BYTES, seconds=_MAX_SECONDS)
    if printed.startswith(b"fatal: "):
        raise GitError(printed.decode(errors="replace").removeprefix("fatal: ").strip())
    lines: dict[str, dict[int, None]] = {}
    for row in printed.split(b"\n"):
        path, _, rest = row.partition(b"\0")
        number, whole, _ = rest.partition(b"\0")
        if whole and number.isdigit():
            lines.setdefault(os.fsdecode(path).removeprefix(prefix), {})[int(number)] = None
    return Matches({path: list(numbers) for path, numbers in lines.items()}, is_whole)


@dataclass(frozen=True)
class FilteredTree:
    """A tree without some of its files."""

    tree: CodeTree
    is_hidden: Callable[[str], bool]

    async def paths(self) -> list[str]:
        return [path for path in await self.tree.paths() if not self.is_hidden(path)]

    async def read(self, path: str) -> bytes | None:
        return None if self.is_hidden(path) else await self.tree.read(path)

    async def search(self, pattern: str, pathspec: str) -> Matches:
        lines, is_whole = await self.tree.search(pattern, pathspec)
        return Matches({path: rows for path, rows in lines.items() if not self.is_hidden(path)}, is_whole)
