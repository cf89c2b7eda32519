"""Build output: the checkout's ignored files that were built from source, and the baseline's build.

Each check gets its own copy of the baseline's build, so that no patch can affect another's.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import translate
from pathlib import Path

import trio

from moot_sandbox.ecosystems.registry import any_pattern, collect
from moot_sandbox.git.program import GitError
from moot_sandbox.secrets.names import is_secret_file
from moot_sandbox.syntax.parsing import is_code
from moot_sandbox.workspace.files import copy, delete, is_direct
from moot_sandbox.workspace.worktree_dir import WorktreeDir

_BUILT = re.compile(any_pattern(lambda each: map(translate, each.layout.built)))
_BUILT_FROM = re.compile(any_pattern(lambda each: map(translate, each.layout.built_from)))
_HOLDS_A_VERSION = re.compile(r"_*(scm_)?version_*\.\w+")
_SAYS_GENERATED = re.compile(rb"(?i)(auto-?|@)generated|generated (by|from|code)|do not edit")
_BUILD_FOLDERS = collect(lambda each: each.layout.build_folders)


def made_from_source(root: Path, ignored: Iterable[str], included: Iterable[str]) -> dict[str, bool]:
    """Return such paths, each with whether a patch to its source would leave it out of date."""
    made = {}
    for path in ignored:
        name = path.rpartition("/")[2]
        if (root / path).is_symlink() or not (_BUILT.match(name) or is_code(path)) or is_secret_file(path):
            continue
        if _HOLDS_A_VERSION.fullmatch(name):
            made[path] = False
        elif (root / path).is_file() and (_BUILT.match(name) or _says_generated(root / path)):
            made[path] = True
    for path in included:
        names = (name for _, _, names in os.walk(root / path) for name in names)
        if _BUILT.match(path.rpartition("/")[2]) or any(map(_BUILT.match, names)):
            made[path] = True
    return made


def is_outdated_by(built: str, changed: Sequence[str]) -> bool:
    """Tell whether a built path may have been made from one of the changed files."""
    names = [path.rpartition("/")[2] for path in changed if path != built]
    stem = built.rpartition("/")[2].partition(".")[0]
    # Generated source starts with the name of its schema or template, and so does a compiled module.
    is_module = bool(re.search(r"\.cpython-[\w-]+\.so$", built))
    sources = (name for name in names if is_module or (is_code(built) and not is_code(name)))
    is_named_for = any(
        re.match(rf"{re.escape(name.partition('.')[0])}([_.]|$)", stem) for name in sources if name[0] != "."
    )
    return is_named_for or any(map(is_compiled_source, names))


def is_compiled_source(name: str) -> bool:
    return bool(_BUILT_FROM.match(name))


def _says_generated(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as opened:
        return bool(_SAYS_GENERATED.search(opened.read(600)))
    return False


async def keep_build(worktree_dir: WorktreeDir, start: str, store: Path, provided: tuple[str, ...]) -> None:
    """Move what the checks on the base commit built into `store`, in place of an earlier build."""
    for name, root, path in _places(worktree_dir, start):
        if is_direct(root, path) and (root / path).is_dir() and path not in provided:
            with suppress(OSError, GitError):
                await delete(store / name)
                store.mkdir(mode=0o700, parents=True, exist_ok=True)
                (root / path).rename(store / name)


async def start_from_build(worktree_dir: WorktreeDir, start: str, store: Path) -> None:
    """Copy a kept build into a worktree. A copy that fails is removed, and the check builds from cold."""
    for name, root, path in _places(worktree_dir, start):
        if (store / name).is_dir() and is_direct(root, path) and not (root / path).exists():
            try:
                await copy(store / name, root / path)
            except GitError:
                await delete(root / path)
            if root == worktree_dir.tree:
                await trio.to_thread.run_sync(_touch_sources, root, root / path)


def _touch_sources(tree: Path, build: Path) -> None:
    """The build may be of another commit, and its tool takes source that is older than it for unchanged."""
    for folder, folders, names in os.walk(tree):
        folders[:] = [name for name in folders if Path(folder, name) != build]
        for name in filter(is_compiled_source, names):
            os.utime(Path(folder, name), follow_symlinks=False)


def _places(worktree_dir: WorktreeDir, start: str) -> Iterator[tuple[str, Path, str]]:
    for number, folder in enumerate(_BUILD_FOLDERS):
        if folder.startswith("~/"):
            yield f"home-{number}", worktree_dir.scratch, f"home/{folder[2:]}"
            continue
        for within in dict.fromkeys(("", start)):
            yield (
                f"{'nested' if within else 'tree'}-{number}",
                worktree_dir.tree,
                f"{within}/{folder}".lstrip("/"),
            )
