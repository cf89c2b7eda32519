"""Point a copy of a dependency folder at the worktree, where the original points at the checkout.

Editable installs, the first line of each script, and links to workspace packages all hold paths.
Left as they are, they would import the checkout's code, and an install would change the user's files.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from moot_sandbox.ecosystems.registry import ECOSYSTEMS, any_pattern

_HOLDS_PATHS = re.compile(any_pattern(lambda each: each.layout.relocated, "^bin/"))
_LARGEST_SCRIPT = 1 << 20


def relocate(copy: Path, source: Path, moves: Mapping[Path, Path]) -> None:
    """Rewrite the paths in a `copy` of `source`. The first old folder in `moves` that holds one decides."""
    for folder, folders, files in os.walk(copy):
        here = Path(folder)
        for name in (*folders, *files):
            path = here / name
            if path.is_symlink():
                _relink(path, source / path.relative_to(copy), moves)
            elif _HOLDS_PATHS.search(f"{here.name}/{name}") and path.is_file():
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
        for ecosystem in ECOSYSTEMS:
            moved = ecosystem.relocated_script(moved)
        mode = file.stat().st_mode
        file.unlink()
        file.write_bytes(moved)
        file.chmod(mode)
