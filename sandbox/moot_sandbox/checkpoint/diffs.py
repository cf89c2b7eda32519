"""Changes as a list of files and a unified diff, which are safe to show to a model."""

import codecs
import json
import os
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import trio

from moot_sandbox.checkpoint.entries import Copies, PathChange, PathState, is_folder, parents
from moot_sandbox.git.program import GitError, git, readable
from moot_sandbox.secrets.filter import SecretFilter
from moot_sandbox.secrets.names import is_secret_file

LARGEST_SHOWN = 1_000_000
MOST_FILES_SHOWN = 200
MOST_CHARACTERS = 200_000


def changed_files(changes: dict[str, PathChange]) -> dict[str, PathChange]:
    """Sort the changes, and take out the folders."""
    files = (
        (path, PathChange(*(None if is_folder(entry) else entry for entry in change)))
        for path, change in sorted(changes.items())
    )
    return {path: change for path, change in files if any(change)}


def names(paths: Collection[str]) -> list[str]:
    """Name files for a result. All that is in a nested repository's `.git` counts as that one folder."""
    outer = ("".join(path.partition("/.git/")[:2]) for path in paths)
    return list(dict.fromkeys(readable(path.rstrip("/")) for path in outer))


async def unified_diff(
    files: dict[str, PathChange], copies: Copies, ignored: set[str], secrets: SecretFilter
) -> str:
    """Secret files and `ignored` paths are named without their contents, and other secrets are hidden."""
    parts: list[str] = []
    room = MOST_CHARACTERS
    files = {path: change for path, change in files.items() if "/.git/" not in path}
    for entry in (entry for path, change in files.items() if is_secret_file(path) for entry in change):
        with suppress(_NotShown, OSError):  # It may have been moved to a harmless name.
            secrets.known.add_file(_text(entry, copies))
    for path, change in list(files.items())[:MOST_FILES_SHOWN]:
        old, new = _quoted(f"a/{path}"), _quoted(f"b/{path}")
        part = f"diff --git {old} {new}\n{_modes(change)}"
        try:
            if is_secret_file(path):
                raise _NotShown("it holds secrets")
            if ignored.intersection((path, *parents(path))):
                raise _NotShown("git ignores it")
            # Whole files are filtered, since a hunk can begin in the middle of a key.
            texts = [secrets.hide_output(_text(entry, copies)) for entry in change]
            hunks = await _hunks(*texts)
            if len(hunks) > room:
                raise _NotShown("the diff is too long")
            if hunks:
                old, new = old if change.before else "/dev/null", new if change.after else "/dev/null"
                part += f"--- {old}\n+++ {new}\n{hunks}"
        except (_NotShown, GitError, OSError) as reason:
            part += f"Not shown: {reason}\n"
        parts.append(part)
        room -= len(part)
    if len(files) > len(parts):
        parts.append(f"Not shown: {len(files) - len(parts):,} more files\n")
    return "".join(parts)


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


def _text(entry: PathState | None, copies: Copies) -> str:
    if entry is None or entry.kind == "link":
        return readable(entry.content) if entry else ""
    if entry.kind == "uncopied" or copies.path(entry).stat().st_size > LARGEST_SHOWN:
        raise _NotShown("it is too large, or no plain file")
    content = copies.path(entry).read_bytes()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    if b"\0" in content:
        raise _NotShown("it is binary")
    return content.decode(errors="backslashreplace")


async def _hunks(old: str, new: str) -> str:
    """By git, since difflib can take cubic time."""
    with tempfile.TemporaryDirectory(prefix="moot-diff-") as folder:
        await trio.Path(folder, "old").write_bytes(old.encode())
        await trio.Path(folder, "new").write_bytes(new.encode())
        options = ("--no-index", "--no-ext-diff", "--no-textconv", "--no-color", "--text", "-U3")
        env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        printed = await git(Path(folder), "diff", *options, "old", "new", env=env, ok=(0, 1))
    _, mark, rest = printed.decode(errors="replace").partition("\n@@")
    return f"@@{rest}" if mark else ""
