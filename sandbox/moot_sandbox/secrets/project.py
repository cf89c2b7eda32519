"""The secrets that a project's own files hold."""

import codecs
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import trio

from moot_sandbox.secrets.known import KnownSecrets
from moot_sandbox.secrets.names import is_secret_file

# What dependencies and tools keep there is not the user's.
NOT_SEARCHED = (".git", "node_modules", ".venv", "site-packages", "__pycache__", ".mypy_cache", ".tox")

_LARGEST_FILE = 256 << 10
_MOST_FOLDERS = 20_000


async def learn_secret_files(known: KnownSecrets, project: Path, *, follow_links: bool = True) -> None:
    """Add the values in the secret files of the project and of the repository around it."""

    def learn() -> None:
        roots = (folder for folder in (project, *project.parents) if os.path.lexists(folder / ".git"))
        for file in _files(str(project), str(next(roots, project))):
            if is_secret_file(file.path) and (follow_links or not file.is_symlink()):
                known.add_file(_read(file.path))

    await trio.to_thread.run_sync(learn, abandon_on_cancel=True)


def _files(project: str, root: str) -> Iterator[os.DirEntry[str]]:
    """The nearest first, since a project may be a whole home folder."""
    folders = list(dict.fromkeys([project, root]))
    for folder in islice(folders, _MOST_FOLDERS):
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
            data = file.read(_LARGEST_FILE)
    except OSError:
        return ""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    return "" if "\0" in text else text
