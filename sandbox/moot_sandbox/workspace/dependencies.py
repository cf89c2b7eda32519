"""Which of the primary's ignored files a worktree needs, and how it gets them."""

import base64
import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import platformdirs
import trio

from moot_sandbox.confinement.policy import Mount
from moot_sandbox.git.primary import Primary
from moot_sandbox.git.program import git, split_paths
from moot_sandbox.git.staging import is_within
from moot_sandbox.workspace.files import copy, is_direct
from moot_sandbox.workspace.relocation import relocate

INCLUDE_FILE = ".worktreeinclude"

# Build output, such as dist/, is absent on purpose: it is the primary's code in another form.
_INSTALLED = (
    *("node_modules", "*.egg-info", "__pypackages__", "vendor"),
    *(".pnp.*", ".yarn", ".yarn/cache", ".yarn/unplugged", ".yarn/install-state.gz"),
)
_NOT_WORTH_NAMING = ("__pycache__", "*.pyc", ".*_cache", ".hypothesis", ".coverage", ".DS_Store", ".idea")


@dataclass(frozen=True)
class Dependency:
    path: str
    """Within the worktree."""
    source: Path
    """Where it really is, which may be outside the primary."""

    @property
    def is_environment(self) -> bool:
        return _is_environment(self.source)


async def find_dependencies(primary: Primary, environ: Mapping[str, str]) -> list[Dependency]:
    """The shallowest come first."""
    root = primary.root
    installed = [
        path for path in primary.ignored if _matches(path, _INSTALLED) or _is_environment(root / path)
    ]
    paths = {*installed, *await _included(primary)}
    found = [
        Dependency(path, (root / path).resolve())
        for path in sorted(paths, key=lambda path: (path.count("/"), path))
        if paths.isdisjoint(map(str, PurePosixPath(path).parents)) and (root / path).exists()
    ]
    if not any(each.is_environment for each in found) and (poetry := _poetry_environment(root, environ)):
        found.insert(0, Dependency(".venv", poetry))
    return found


def withheld_paths(primary: Primary, dependencies: Iterable[Dependency]) -> tuple[str, ...]:
    """The ignored paths that a worktree lacks, and that a failing check may be missing."""
    provided = {each.path for each in dependencies}
    return tuple(path for path in primary.ignored if path not in provided and is_worth_naming(path))


def is_worth_naming(ignored_path: str) -> bool:
    return not _matches(ignored_path, _NOT_WORTH_NAMING)


def fitting(dependencies: Iterable[Dependency], tree: Path) -> list[Dependency]:
    """Those whose place is free. A patch may have put a file there, or a link that leads outside."""
    return [each for each in dependencies if is_direct(tree, each.path) and not (tree / each.path).exists()]


async def provide(
    dependency: Dependency, root: Path, tree: Path, inside: Path, *, overlay: bool
) -> list[Mount]:
    """Put it into `tree`, which commands see at `inside`. No write to it reaches its source."""
    source, target = dependency.source, tree / dependency.path
    if overlay and source.is_dir():
        target.mkdir(parents=True)
        # The scripts of an environment that lives elsewhere name their interpreter there.
        places = dict.fromkeys([inside / dependency.path, *([] if source.is_relative_to(root) else [source])])
        return [Mount(source, "overlay", place) for place in places]
    await copy(source, target)
    moves = {old: new for old, new in ((source, inside / dependency.path), (root, inside)) if old != new}
    if moves and target.is_dir():
        await trio.to_thread.run_sync(relocate, target, source, moves)
    return []


async def _included(primary: Primary) -> list[str]:
    if not (primary.root / INCLUDE_FILE).is_file():
        return []
    flags = ("--others", "--ignored", "--directory", f"--exclude-from={INCLUDE_FILE}")
    listed = [path.rstrip("/") for path in split_paths(await git(primary.root, "ls-files", "-z", *flags))]
    return [
        *(path for path in listed if is_within(path, primary.ignored)),
        *(path for path in primary.ignored if is_within(path, listed)),
    ]


def _poetry_environment(root: Path, environ: Mapping[str, str]) -> Path | None:
    """Poetry keeps it in a cache, under a name that holds a hash of the project's path."""
    if not (root / "poetry.lock").is_file():
        return None
    cache = Path(environ.get("POETRY_CACHE_DIR") or platformdirs.user_cache_dir("pypoetry"))
    folder = Path(environ.get("POETRY_VIRTUALENVS_PATH") or cache / "virtualenvs")
    mark = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(root)).digest()).decode()[:8]
    return max(folder.glob(f"*-{mark}-py*"), key=lambda path: path.stat().st_mtime, default=None)


def _is_environment(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")  # noqa: PTH113 (pathlib's raises on an unreadable folder)


def _matches(path: str, patterns: Iterable[str]) -> bool:
    return any(map(PurePosixPath(path).match, patterns))
