"""Tell tool output, such as caches and coverage data, from source. A tracked file is never junk."""

import functools
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from moot_sandbox.git.staging import folders_of, with_folders

MAX_BINARY_BYTES = 4 << 20

Kind = Literal["cache", "coverage", "dependencies", "output", "core", "binary"]

_FOLDERS: dict[Kind, str] = {
    "cache": r"__pycache__|\.(pytest|mypy|ruff)_cache|\.(parcel|sass)-cache|\.hypothesis|\.turbo",
    "coverage": r"htmlcov|lcov-report|\.nyc_output",
    "dependencies": r"node_modules|site-packages|__pypackages__|\.tox|\.nox|\.eggs|\.npm|\.pnpm-store",
    "output": r"\.cache|\.gradle|\.next|\.ipynb_checkpoints|.+\.(egg|dist)-info",
}
_FILES: dict[Kind, str] = {
    "cache": r".+\.(py[co]|tsbuildinfo)|\.DS_Store|\.(es|style)lintcache|\.phpunit\.result\.cache",
    "coverage": (
        r"\.coverage(?!.*\.(toml|ini|cfg|ya?ml|json)$)([.-].+)?|.+\.(gcda|gcno|gcov|profraw|lcov|py,cover)"
        r"|lcov\.info|cover(age)?\.out|coverage-(final|summary|\d+-\d+-\d+)\.json|\.resultset\.json(\.lock)?"
    ),
    "output": r"nohup\.out|(npm-debug|yarn-error|hs_err_pid\d+)\.log",
}
# Source may have these names too, so they count only where a coverage tool would write them.
_REPORTS = {"coverage.xml", "coverage.json", "clover.xml", "cobertura-coverage.xml", ".last_run.json"}
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "package.json", "go.mod", "Cargo.toml")
_ENVIRONMENT_PARTS = {"pyvenv.cfg", "bin", "lib", "lib64", "include", "share", "conda-meta"}
_FIXTURES = re.compile(r"(^|/)(_*fixtures?_*|test[-_]?data|(tests?|spec)/(.+/)?(data|resources))/")


class Junk(NamedTuple):
    kind: Kind
    root: str
    """The file itself, or the outermost folder that is junk as a whole."""


def find_junk(tree: Path, paths: Iterable[str], tracked: Collection[str]) -> dict[str, Junk]:
    """Return the files that are junk. Some are opened, so no command may be running in the tree."""
    with_tracked = with_folders(tracked)

    @functools.cache
    def of_folder(folder: str) -> Junk | None:
        kind = None if folder in with_tracked else _kind_of_folder(tree, folder)
        return kind and Junk(kind, folder)

    junk = {}
    for path in paths:
        if path in tracked:
            continue
        found = next(filter(None, map(of_folder, reversed(list(folders_of(path))))), None)
        if not found and (kind := _kind_of_file(tree, path)):
            found = Junk(kind, path)
        if found and (found.kind in ("cache", "binary") or not _FIXTURES.search(found.root)):
            junk[path] = found
        elif found and _is_large_binary(tree / path):
            junk[path] = Junk("binary", path)
    return junk


def _kind_of_folder(tree: Path, folder: str) -> Kind | None:
    def has(*names: str) -> bool:
        return all(os.path.lexists(tree / folder / name) for name in names)

    if has("pyvenv.cfg") or has("conda-meta/history") or _is_part_of_environment(tree, folder):
        return "dependencies"
    if has("prettify.js", "sorter.js") or has("status.json", "function_index.html"):
        return "coverage"  # The pages that Istanbul and coverage.py write.
    return _kind_by_name(folder, _FOLDERS) or ("cache" if has("CACHEDIR.TAG") else None)


def _kind_of_file(tree: Path, path: str) -> Kind | None:
    folder, _, name = path.rpartition("/")
    if kind := _kind_by_name(path, _FILES):
        return kind
    if name in _REPORTS and _takes_reports(tree, folder):
        return "coverage"
    if _is_part_of_environment(tree, path) or (name == "node_modules" and (tree / path).is_symlink()):
        return "dependencies"
    if "core" in name and _is_core_dump(tree / path):
        return "core"
    return "binary" if _is_large_binary(tree / path) else None


def _kind_by_name(path: str, patterns: dict[Kind, str]) -> Kind | None:
    name = path.rpartition("/")[2]
    return next((kind for kind, pattern in patterns.items() if re.fullmatch(pattern, name)), None)


def _is_part_of_environment(tree: Path, path: str) -> bool:
    """Whether the path belongs to a virtual environment that was created in a source folder."""
    folder, _, name = path.rpartition("/")
    return name in _ENVIRONMENT_PARTS and os.path.lexists(tree / folder / "pyvenv.cfg")


def _takes_reports(tree: Path, folder: str) -> bool:
    usual = folder in ("", "coverage", "reports")
    return usual or any(os.path.lexists(tree / folder / name) for name in (*_PROJECT_FILES, "lcov.info"))


def _is_core_dump(file: Path) -> bool:
    start = _start_of(file)
    is_elf_core = start[:4] == b"\x7fELF" and start[16:18] in (b"\4\0", b"\0\4")
    return is_elf_core or (b"\0" in start and bool(re.fullmatch(r"(vg)?core(\.\d+)?", file.name)))


def _is_large_binary(file: Path) -> bool:
    return os.path.lexists(file) and file.lstat().st_size > MAX_BINARY_BYTES and b"\0" in _start_of(file)


def _start_of(file: Path) -> bytes:
    """Return the bytes that git reads to detect a binary file, or none for a symlink."""
    try:
        with os.fdopen(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
            return opened.read(8000) or b""
    except OSError:
        return b""
