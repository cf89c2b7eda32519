"""Which of a folder's paths a checkpoint copies, which it only watches, and which must be read-only."""

import os
import stat
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import trio

from moot_sandbox.checkpoint.entries import enclosing, parents
from moot_sandbox.checkpoint.scanning import is_cache, is_generated, walk
from moot_sandbox.errors import SandboxError
from moot_sandbox.git.program import GitError, git, split_paths

MAX_FILE_BYTES = 100_000_000
MAX_IGNORED_BYTES = 500_000_000
MAX_IGNORED_PATHS = 20_000
MAX_GENERATED_BYTES = 500_000_000
MAX_GENERATED_PATHS = 20_000
MAX_BYTES = 10_000_000_000
MAX_PATHS = 300_000
MAX_READ_ONLY = 200

BUILD_OUTPUT = frozenset(
    {"build", "_build", ".build", "dist", "target", "obj", "htmlcov", ".gradle"}
    | {".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".dart_tool", ".stack-work"}
)
# People also keep their own work under these names, so they count as generated only where git ignores them.
_GENERATED_IF_IGNORED = BUILD_OUTPUT | {"vendor", "Pods"}


class TooLarge(SandboxError):
    """The folder holds more than a checkpoint can cover."""


@dataclass
class CheckpointScope:
    """Paths are relative. The scope is fixed before the run, so a changed `.gitignore` cannot shrink it."""

    ignored: set[str]
    folders: set[str] = field(default_factory=set)
    """Those that are covered."""
    generated: set[str] = field(default_factory=set)
    """Dependencies and build output that are copied."""
    uncopied: set[str] = field(default_factory=set)
    """Caches, and the dependencies and build output that do not fit. Tools must be able to write them."""
    read_only: set[str] = field(default_factory=set)
    """Too large to copy, or unreadable. The caller must keep writers away from them."""
    largest: int = MAX_FILE_BYTES
    size: int = 0
    """The bytes to be copied."""


async def choose_scope(
    root: Path, excluded: Collection[str], *, can_protect: bool, disk_space: int
) -> CheckpointScope:
    """Decide what to copy. Raises `TooLarge`.

    Args:
        root: The project's folder.
        excluded: Paths to leave out.
        can_protect: Whether the caller can make paths read-only. If not, large files are copied too.
        disk_space: Generated folders are copied only while the whole copy stays under this many bytes.
    """
    tracked, ignored = [], []
    with suppress(GitError):
        tracked = split_paths(await git(root, "ls-files", "-z"))
        ignored = split_paths(await git(root, "ls-files", "-z", "-oi", "--exclude-standard", "--directory"))
    scope = CheckpointScope(ignored={path.rstrip("/") for path in ignored})
    await trio.to_thread.run_sync(_Survey(root, scope, excluded, tracked, can_protect).take)
    await trio.to_thread.run_sync(_cover_generated, root, scope, disk_space)
    return scope


def _cover_generated(root: Path, scope: CheckpointScope, disk_space: int) -> None:
    """Copy as many generated folders as fit, the smallest first."""
    scope.uncopied = {path for path in scope.uncopied if not enclosing(path, scope.read_only)}
    measured = {path: _measure(root / path) for path in scope.uncopied if not is_cache(path)}
    bytes_left, paths_left = min(MAX_GENERATED_BYTES, disk_space - scope.size), MAX_GENERATED_PATHS
    for path, sizes in sorted(measured.items(), key=lambda item: (sum(item[1]), item[0])):
        if sum(sizes) <= bytes_left and len(sizes) <= paths_left:
            bytes_left, paths_left = bytes_left - sum(sizes), paths_left - len(sizes)
            scope.uncopied.remove(path)
            scope.generated.add(path)
            scope.size += sum(sizes)
            scope.largest = max([scope.largest, *sizes])


def _measure(folder: Path) -> list[int]:
    """Return the size of each path in a folder, but stop once there are too many to copy."""
    found = walk(folder, lambda path, _: not is_cache(f"{folder}/{path}"))
    return [status.st_size for _, status in islice(found, MAX_GENERATED_PATHS + 1)]


class _Survey:
    """One walk over the project, which measures it and finds what must be read-only."""

    def __init__(
        self,
        root: Path,
        scope: CheckpointScope,
        excluded: Collection[str],
        tracked: list[str],
        can_protect: bool,
    ) -> None:
        self.root = root
        self.scope = scope
        self.excluded = excluded
        self.tracked_folders = {folder for path in tracked for folder in parents(path)}
        self.can_protect = can_protect
        # By the outermost ignored path that holds them, or "" for all that is not ignored.
        self.sizes = Counter[str]()
        self.counts = Counter[str]()
        self.groups: dict[str, str] = {}

    def take(self) -> None:
        scope = self.scope
        for path, status in walk(self.root, self._wanted):
            group = self._group(path)
            self.counts[group] += 1
            if stat.S_ISDIR(status.st_mode):
                self.groups[path] = group
            elif stat.S_ISREG(status.st_mode):
                self.sizes[group] += status.st_size
                scope.largest = max(scope.largest, status.st_size)
            if self.counts[group] > MAX_PATHS:
                break
        if self.can_protect:
            self._protect_the_largest_ignored()
        scope.folders = set(self.groups)
        scope.size = self.sizes.total()
        scope.read_only -= {path for path in scope.read_only if scope.read_only.intersection(parents(path))}
        if self.counts.total() > MAX_PATHS:
            raise TooLarge(f"it holds over {MAX_PATHS:,} files")
        if scope.size > MAX_BYTES:
            raise TooLarge(f"it holds over {MAX_BYTES // 10**9} GB")
        if len(scope.read_only) > MAX_READ_ONLY:
            raise TooLarge(f"over {MAX_READ_ONLY} of its files are too large to copy, or unreadable")

    def _group(self, path: str) -> str:
        return self.groups.get(path.rpartition("/")[0]) or (path if path in self.scope.ignored else "")

    def _wanted(self, path: str, status: os.stat_result) -> bool:
        group, whole = self._group(path), f"{self.root}/{path}"
        if path in self.excluded or (self.can_protect and group and self.counts[group] > MAX_IGNORED_PATHS):
            return False
        if stat.S_ISDIR(status.st_mode) and path not in self.tracked_folders:
            is_output = group and path.rpartition("/")[2] in _GENERATED_IF_IGNORED
            if is_output or is_generated(whole):
                self.scope.uncopied.add(path)
                return False
        if self.can_protect and stat.S_ISREG(status.st_mode):
            is_unreadable = status.st_uid != os.geteuid() and not os.access(whole, os.R_OK)
            if status.st_size > MAX_FILE_BYTES or is_unreadable:
                self.scope.read_only.add(path)
                return False
        return True

    def _protect_the_largest_ignored(self) -> None:
        for amounts, limit in ((self.counts, MAX_IGNORED_PATHS), (self.sizes, MAX_IGNORED_BYTES)):
            excess = amounts.total() - amounts[""] - limit
            for group, amount in amounts.most_common():
                if group and excess > 0 and len(self.scope.read_only) < MAX_READ_ONLY:
                    excess -= amount
                    self.scope.read_only.add(group)
                    del self.counts[group], self.sizes[group]
