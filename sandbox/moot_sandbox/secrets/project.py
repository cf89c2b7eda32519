"""The secrets that a project's own files hold."""

import codecs
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import trio

from moot_sandbox.git.program import NO_FETCH, git, git_text, split_paths
from moot_sandbox.secrets.known import KnownSecrets
from moot_sandbox.secrets.names import is_often_ordinary, is_secret_file

# What dependencies and tools keep there is not the user's.
NOT_SEARCHED = (".git", "node_modules", ".venv", "site-packages", "__pycache__", ".mypy_cache", ".tox")

MAX_FILE_BYTES = 256 << 10
MAX_FOLDERS = 20_000
MAX_STASHES = 200


async def learn_secret_files(known: KnownSecrets, project: Path, *, is_worktree: bool = False) -> None:
    """Add the values in the secret files of the project, of the repository around it, and of its stashes.

    A worktree is not trusted, so no link is followed in it and git is not run there.
    """
    root = next((folder for folder in (project, *project.parents) if os.path.lexists(folder / ".git")), None)

    def read_all() -> dict[Path, str]:
        files = (file for file in _files(str(project), str(root or project)) if is_secret_file(file.path))
        return {Path(file): _read(file.path) for file in files if not (is_worktree and file.is_symlink())}

    def learn() -> None:
        for file, text in texts.items():
            if file in tracked:
                # Callers name a file from the repository's root, from the project, or in full.
                for name in (os.path.relpath(file, root), os.path.relpath(file, project), str(file)):
                    known.add_tracked_file(name, text)
            else:
                known.add_file(text)
        for content in stashed:
            known.add_file(_decode(content))

    texts = await trio.to_thread.run_sync(read_all, abandon_on_cancel=True)
    doubtful = set(filter(is_often_ordinary, texts))
    tracked, stashed = doubtful if is_worktree else set(), []
    if root and not is_worktree and shutil.which("git"):
        tracked = await _tracked(root, doubtful)
        for id in await stashed_secret_files(root):
            stashed.append(await git(root, "cat-file", "blob", id, env=NO_FETCH, ok=(0, 128)))
    await trio.to_thread.run_sync(learn, abandon_on_cancel=True)


async def stashed_secret_files(root: Path) -> list[str]:
    """Return the blob ids of the secret files in the stashes, such as an .env that `git stash -a` took."""
    listing = ("rev-list", "--walk-reflogs", "--parents", f"--max-count={MAX_STASHES}", "refs/stash", "--")
    comparisons = []
    for line in (await git_text(root, *listing, env=NO_FETCH, ok=(0, 128))).splitlines():
        # A stash's parents are its base, its index and, if it has them, its untracked files.
        stash, *parents = line.split()
        if len(parents) >= 2:
            base, index, *untracked = parents
            comparisons += [f"{stash} {base}", f"{index} {base}", *untracked]
    if not comparisons:
        return []
    diff = ("diff-tree", "--stdin", "-r", "-z", "--root", "--no-commit-id", "--diff-filter=AM")
    asked = "".join(f"{each}\n" for each in comparisons).encode()
    fields = split_paths(await git(root, *diff, stdin=asked, env=NO_FETCH, ok=(0, 128)))
    ids: dict[str, None] = {}
    for details, path in zip(fields[::2], fields[1::2], strict=False):
        _, mode, _, id, _ = details.split()
        if mode.startswith("100") and is_secret_file(path) and set(path.split("/")).isdisjoint(NOT_SEARCHED):
            ids[id] = None
    return list(ids)


async def _tracked(root: Path, files: set[Path]) -> set[Path]:
    if not files:
        return set()
    listing = ("--literal-pathspecs", "ls-files", "-z", "--", *map(str, files))
    return {root / path for path in split_paths(await git(root, *listing, env=NO_FETCH, ok=(0, 128)))}


def _files(project: str, root: str) -> Iterator[os.DirEntry[str]]:
    """The nearest first, since a project may be a whole home folder."""
    folders = list(dict.fromkeys([project, root]))
    for folder in islice(folders, MAX_FOLDERS):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield entry
                elif entry.name not in NOT_SEARCHED and entry.path != project:
                    folders.append(entry.path)


def _read(path: str) -> str:
    """Empty for what is not a readable text file."""
    try:
        if not Path(path).is_file():
            return ""
        with Path(path).open("rb") as file:
            return _decode(file.read(MAX_FILE_BYTES))
    except OSError:
        return ""


def _decode(data: bytes) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data[:MAX_FILE_BYTES].decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    return "" if "\0" in text else text
