"""Changes as a list of files and a unified diff, which are safe to show to a model."""

import codecs
import json
import os
import tempfile
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import trio

from moot_sandbox.checkpoint.entries import Copies, PathChange, PathState, enclosing, is_folder
from moot_sandbox.git.program import GitError, git, readable
from moot_sandbox.git.trees import MAX_DIFFED_BYTES
from moot_sandbox.secrets.filter import SecretFilter
from moot_sandbox.secrets.names import is_secret_file

MAX_FILE_BYTES_SHOWN = 1_000_000
MAX_FILES_SHOWN = 200
MAX_CHARACTERS = 200_000
MAX_GENERATED_FILES_NAMED = 10


def changed_files(changes: dict[str, PathChange]) -> dict[str, PathChange]:
    """Return the changes to files and links, sorted by path."""
    files = (
        (path, PathChange(*(None if is_folder(entry) else entry for entry in change)))
        for path, change in sorted(changes.items())
    )
    return {path: change for path, change in files if any(change)}


def display_names(paths: Collection[str], generated: Collection[str] = ()) -> list[str]:
    """Name files for a result. A nested `.git`, or a generated folder with many changes, is named once."""
    bulk = bulk_changed(paths, generated)
    names = []
    for path in paths:
        repository, is_inside, _ = path.partition("/.git/")
        names.append(enclosing(path, bulk) or (f"{repository}/.git" if is_inside else path))
    return [readable(name) for name in dict.fromkeys(names)]


def bulk_changed(paths: Collection[str], generated: Collection[str]) -> set[str]:
    """Return the generated folders that hold too many of these paths to list."""
    counts = Counter(enclosing(path, generated) for path in paths)
    return {folder for folder, files in counts.items() if folder and files > MAX_GENERATED_FILES_NAMED}


async def unified_diff(
    files: dict[str, PathChange], copies: Copies, ignored: set[str], secrets: SecretFilter
) -> str:
    """Secret files and `ignored` paths are named without their contents, and other secrets are hidden."""
    parts: list[str] = []
    space = MAX_CHARACTERS
    files = {path: change for path, change in files.items() if "/.git/" not in path}
    for entry in (entry for path, change in files.items() if is_secret_file(path) for entry in change):
        with suppress(_NotShown, OSError):  # It may have been moved to a harmless name.
            secrets.known.add_file(_text(entry, copies))
    for path, change in list(files.items())[:MAX_FILES_SHOWN]:
        old, new = _quoted(f"a/{path}"), _quoted(f"b/{path}")
        part = f"diff --git {old} {new}\n{_modes(change)}"
        try:
            if is_secret_file(path):
                raise _NotShown("it holds secrets")
            if enclosing(path, ignored):
                raise _NotShown("git ignores it")
            # Whole files are filtered, since a hunk can begin in the middle of a key.
            texts = [secrets.hide_output(_text(entry, copies)) for entry in change]
            hunks = await _hunks(*texts)
            if len(hunks) > space:
                raise _NotShown("the diff is too long")
            part += _with_header(path, change, hunks)
        except (_NotShown, GitError, OSError) as reason:
            part += f"Not shown: {reason}\n"
        parts.append(part)
        space -= len(part)
    if len(files) > len(parts):
        parts.append(f"Not shown: {len(files) - len(parts):,} more files\n")
    return "".join(parts)


async def whole_diff(files: dict[str, PathChange], copies: Copies) -> str:
    """Return the diff with nothing hidden or cut. A file that is binary or was not copied is only named."""
    parts = []
    for path, change in files.items():
        old, new = _quoted(f"a/{path}"), _quoted(f"b/{path}")
        parts.append(f"diff --git {old} {new}\n{_modes(change)}")
        try:
            hunks = await _hunks(*(_text(entry, copies, MAX_DIFFED_BYTES) for entry in change))
        except _NotShown as reason:
            parts.append(f"Not shown: {reason}\n")
        else:
            parts.append(_with_header(path, change, hunks))
    return "".join(parts)


def _with_header(path: str, change: PathChange, hunks: str) -> str:
    old = _quoted(f"a/{path}") if change.before else "/dev/null"
    new = _quoted(f"b/{path}") if change.after else "/dev/null"
    return f"--- {old}\n+++ {new}\n{hunks}" if hunks else ""


class _NotShown(Exception):
    """Why a file's contents are left out."""


def _quoted(path: str) -> str:
    name = readable(path)
    return name if name.isprintable() and '"' not in name else json.dumps(name, ensure_ascii=False)


def _modes(change: PathChange) -> str:
    old, new = (
        entry and ("120000" if entry.kind == "link" else "100755" if entry.mode & 0o100 else "100644")
        for entry in change
    )
    if old and new:
        return "" if old == new else f"old mode {old}\nnew mode {new}\n"
    return f"new file mode {new}\n" if new else f"deleted file mode {old}\n"


def _text(entry: PathState | None, copies: Copies, max_bytes: int = MAX_FILE_BYTES_SHOWN) -> str:
    if entry is None or entry.kind == "link":
        return readable(entry.content) if entry else ""
    if entry.kind == "uncopied" or copies.path(entry).stat().st_size > max_bytes:
        raise _NotShown("it is too large, generated, or not a regular file")
    content = copies.path(entry).read_bytes()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    if b"\0" in content:
        raise _NotShown("it is binary")
    return content.decode(errors="backslashreplace")


async def _hunks(old: str, new: str) -> str:
    """Use git, since difflib can take cubic time."""
    with tempfile.TemporaryDirectory(prefix="moot-diff-") as folder:
        await trio.Path(folder, "old").write_bytes(old.encode())
        await trio.Path(folder, "new").write_bytes(new.encode())
        options = ("--no-index", "--no-ext-diff", "--no-textconv", "--no-color", "--text", "-U3")
        env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        printed = await git(Path(folder), "diff", *options, "old", "new", env=env, ok=(0, 1))
    _, mark, rest = printed.decode(errors="replace").partition("\n@@")
    return f"@@{rest}" if mark else ""
