"""Point a copy of a dependency folder at the worktree, where the original points at the primary.

Editable installs, the first line of each script, and links to workspace packages all hold paths.
Left as they are, they would import the primary's code, and `pip install` would change the user's files.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

_SCRIPT_FOLDERS = ("bin", ".bin")
_IMPORT_HOOKS = (".pth", ".py", ".egg-link")
_LARGEST_SCRIPT = 1 << 20


def relocate(copy: Path, source: Path, moves: Mapping[Path, Path]) -> None:
    """`moves` maps old folders to new ones. The first that holds a path decides where it goes."""
    for folder, folders, files in os.walk(copy):
        here = Path(folder)
        holds_scripts, holds_hooks = here.name in _SCRIPT_FOLDERS, here.name == "site-packages"
        for name in (*folders, *files):
            path = here / name
            if path.is_symlink():
                _relink(path, source / path.relative_to(copy), moves)
            elif (holds_scripts or (holds_hooks and name.endswith(_IMPORT_HOOKS))) and path.is_file():
                _rewrite(path, moves)


def _relink(link: Path, original: Path, moves: Mapping[Path, Path]) -> None:
    written = link.readlink()
    target = Path(os.path.normpath(original.parent / written))
    moved = _moved(target, moves)
    if moved != Path(os.path.normpath(_moved(original, moves).parent / written)):
        link.unlink()
        link.symlink_to(moved)


def _moved(path: Path, moves: Mapping[Path, Path]) -> Path:
    return next((new / path.relative_to(old) for old, new in moves.items() if path.is_relative_to(old)), path)


def _rewrite(file: Path, moves: Mapping[Path, Path]) -> None:
    if file.stat().st_size > _LARGEST_SCRIPT or b"\0" in (text := file.read_bytes()):
        return
    table = {os.fsencode(old): os.fsencode(new) for old, new in moves.items()}
    whole_paths = rb"(?<![\w./-])(?:%s)(?![\w.-])" % b"|".join(map(re.escape, table))
    moved = re.sub(whole_paths, lambda found: table[found[0]], text)
    if moved != text:
        mode = file.stat().st_mode
        file.unlink()
        file.write_bytes(_startable(moved))
        file.chmod(mode)


def _startable(script: bytes) -> bytes:
    """The kernel takes neither a space nor a long path on the first line, so go through the shell."""
    first, _, rest = script.partition(b"\n")
    python = re.fullmatch(rb"#!(/.*/(?:python|pypy)[\d.]*)( -\w+)?", first)
    if not python or (b" " not in python[1] and len(first) < 128):
        return script
    # To Python the next two lines are a string. To the shell the first of them is `exec`.
    return b"#!/bin/sh\n'''exec' \"%s\"%s \"$0\" \"$@\"\n' '''\n%s" % (python[1], python[2] or b"", rest)
