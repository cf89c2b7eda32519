"""The secrets that a project's own files hold."""

import codecs
import os
from collections.abc import Iterator
from pathlib import Path

import trio

from moot_sandbox.secrets.known import KnownSecrets
from moot_sandbox.secrets.names import is_secret_file

# What dependencies and tools keep there is not the user's.
NOT_SEARCHED = (".git", "node_modules", ".venv", "site-packages", "__pycache__", ".mypy_cache", ".tox")

_LARGEST_FILE = 256 << 10
_MOST_FOLDERS = 20_000


async def learn_secret_files(known: KnownSecrets, project: Path) -> None:
    """Add the values in the secret files of the project and of the repository around it."""
    await trio.to_thread.run_sync(_learn, known, project, abandon_on_cancel=True)


def _learn(known: KnownSecrets, project: Path) -> None:
    root = next(
        (folder for folder in (project, *project.parents) if os.path.lexists(folder / ".git")), project
    )
    for path in _files(str(project), str(root)):
        if is_secret_file(path):
            known.add_file(_read(path))


def _files(project: str, root: str) -> Iterator[str]:
    """The nearest first, since a project may be a whole home folder."""
    folders = list(dict.fromkeys([project, root]))
    for folder in folders:
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        yield entry.path
                    elif (
                        entry.name not in NOT_SEARCHED
                        and entry.path != project
                        and len(folders) < _MOST_FOLDERS
                    ):
                        folders.append(entry.path)
        except OSError:
            continue


def _read(path: str) -> str:
    """Empty for what is not a readable text file."""
    try:
        if not Path(path).is_file():
            return ""
        with Path(path).open("rb") as file:
            data = file.read(_LARGEST_FILE)
    except OSError:
        return ""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    return "" if "\0" in text else text
