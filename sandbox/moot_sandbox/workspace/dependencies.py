"""Which of the checkout's ignored files a worktree needs, and how it gets them."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

import trio

from moot_sandbox.confinement.policy import Mount
from moot_sandbox.ecosystems.project import INCLUDE_FILE, Dependency
from moot_sandbox.ecosystems.registry import ECOSYSTEMS, any_pattern, collect
from moot_sandbox.git.program import git, split_paths
from moot_sandbox.git.staging import is_within
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.workspace.builds import made_from_source
from moot_sandbox.workspace.files import copy, is_direct

_NOT_WORTH_NAMING = (".DS_Store", ".idea", *collect(lambda each: each.layout.caches))
_INSTALLED = collect(lambda each: each.layout.installed)
_HOLDS_PATHS = re.compile(any_pattern(lambda each: each.layout.relocated, "^bin/"))
_MAX_SCRIPT_BYTES = 1 << 20


async def find_dependencies(
    checkout: UserCheckout, environ: Mapping[str, str], commands: Sequence[str] = ()
) -> list[Dependency]:
    """Return what every worktree is given: first what lies outside the checkout, then the shallowest."""
    root = checkout.root
    installed = {
        path
        for path in checkout.ignored
        if _matches(path, _INSTALLED) or any(each.is_dependency(root / path, commands) for each in ECOSYSTEMS)
    }
    others = [path for path in checkout.ignored if path not in installed]
    included = await _included(checkout)
    made = await trio.to_thread.run_sync(made_from_source, root, others, included)
    paths = {*installed, *included, *made}
    found = [
        Dependency(path, (root / path).resolve(), is_built=made.get(path, False) and path not in installed)
        for path in sorted(paths, key=lambda path: (path.count("/"), path))
        if paths.isdisjoint(map(str, PurePosixPath(path).parents)) and (root / path).exists()
    ]
    return [*collect(lambda each: each.outside_dependencies(root, found, environ)), *found]


def withheld_paths(checkout: UserCheckout, dependencies: Iterable[Dependency]) -> tuple[str, ...]:
    """Return the ignored paths that a worktree lacks, and that a failing check may be missing."""
    provided = {each.path for each in dependencies}
    return tuple(path for path in checkout.ignored if path not in provided and is_worth_naming(path))


def is_worth_naming(ignored_path: str) -> bool:
    """Tell whether a user could miss this ignored path. Caches are not worth a note."""
    return not _matches(ignored_path, _NOT_WORTH_NAMING)


def with_free_place(dependencies: Iterable[Dependency], tree: Path) -> list[Dependency]:
    """Return the dependencies whose path is free. A patch may have put a file or a symlink there."""
    return [each for each in dependencies if is_direct(tree, each.path) and not (tree / each.path).exists()]


async def provide(
    dependency: Dependency, root: Path, tree: Path, inside: Path, *, overlay: bool
) -> list[Mount]:
    """Put it into `tree`, which commands see at `inside`, and return the mounts that this takes.

    No write to it reaches its source.
    """
    source, target = dependency.source, tree / dependency.path
    if overlay and source.is_dir():
        target.mkdir(parents=True)
        # The scripts of an environment that lives elsewhere name their interpreter there.
        places = dict.fromkeys([inside / dependency.path, *([] if source.is_relative_to(root) else [source])])
        return [Mount(source, "overlay", place) for place in places]
    await copy(source, target)
    places_before = (
        (source, inside / dependency.path),
        *((each, inside) for each in (*dependency.installed_in, root)),
    )
    moves = {old: new for old, new in places_before if old != new}
    if moves and target.is_dir():
        await trio.to_thread.run_sync(_relocate, target, source, moves)
    return []


async def _included(checkout: UserCheckout) -> list[str]:
    if not (checkout.root / INCLUDE_FILE).is_file():
        return []
    flags = ("--others", "--ignored", "--directory", f"--exclude-from={INCLUDE_FILE}")
    listed = [path.rstrip("/") for path in split_paths(await git(checkout.root, "ls-files", "-z", *flags))]
    return [
        *(path for path in listed if is_within(path, checkout.ignored)),
        *(path for path in checkout.ignored if is_within(path, listed)),
    ]


def _matches(path: str, patterns: Iterable[str]) -> bool:
    return any(map(PurePosixPath(path).match, patterns))


def _relocate(target: Path, source: Path, moves: Mapping[Path, Path]) -> None:
    """Rewrite the paths in `target`, a copy of `source`. The first matching folder in `moves` applies.

    Editable installs, shebang lines and links to workspace packages all hold paths. Unchanged, they would
    import the checkout's code, and an install would change the user's files.
    """
    for folder, folders, files in os.walk(target):
        here = Path(folder)
        for name in (*folders, *files):
            path = here / name
            if path.is_symlink():
                _relink(path, source / path.relative_to(target), moves)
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
    if file.stat().st_size > _MAX_SCRIPT_BYTES or b"\0" in (text := file.read_bytes()):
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
