"""Which of a folder's paths a checkpoint copies, which it leaves aside, and which must be made read-only."""

import os
import stat
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import trio

from moot_sandbox.checkpoint.entries import parents
from moot_sandbox.checkpoint.scanning import is_generated, walk
from moot_sandbox.errors import SandboxError
from moot_sandbox.git.program import GitError, git, split_paths

LARGEST_FILE = 100_000_000
MOST_IGNORED_BYTES = 500_000_000
MOST_IGNORED_PATHS = 20_000
MOST_BYTES = 10_000_000_000
MOST_PATHS = 300_000
MOST_READ_ONLY = 200

# People also keep their own work under these names, so they count as output only where git ignores them.
_OUTPUT = frozenset(
    {"build", "_build", ".build", "dist", "target", "obj", "vendor", "Pods", "htmlcov", ".gradle"}
    | {".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".dart_tool", ".stack-work"}
)


class TooLarge(SandboxError):
    """The folder holds more than a checkpoint can cover."""


@dataclass
class CheckpointScope:
    """Paths are relative. It is settled once, so that a changed `.gitignore` takes nothing out of it."""

    ignored: set[str]
    folders: set[str] = field(default_factory=set)
    """Those that are covered."""
    generated: set[str] = field(default_factory=set)
    """Dependencies, caches and build output, which are not covered."""
    read_only: set[str] = field(default_factory=set)
    """Too large to copy, or unreadable. The caller must keep writers away from them."""
    largest: int = LARGEST_FILE
    size: int = 0
    """The bytes to be copied."""


async def settle_scope(root: Path, aside: Collection[str], *, can_protect: bool) -> CheckpointScope:
    """Leave out the paths in `aside`. Unless the caller `can_protect` paths, large ones are copied too.

    Raises `TooLarge`.
    """
    tracked, ignored = [], []
    with suppress(GitError):
        tracked = split_paths(await git(root, "ls-files", "-z"))
        ignored = split_paths(await git(root, "ls-files", "-z", "-oi", "--exclude-standard", "--directory"))
    scope = CheckpointScope(ignored={path.rstrip("/") for path in ignored})
    await trio.to_thread.run_sync(_Survey(root, scope, aside, tracked, can_protect).take)
    return scope


class _Survey:
    def __init__(
        self,
        root: Path,
        scope: CheckpointScope,
        aside: Collection[str],
        tracked: list[str],
        can_protect: bool,
    ) -> None:
        self.root = root
        self.scope = scope
        self.aside = aside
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
            if self.counts[group] > MOST_PATHS:
                break
        if self.can_protect:
            self._protect_the_largest_ignored()
        scope.folders = set(self.groups)
        scope.size = self.sizes.total()
        scope.read_only -= {path for path in scope.read_only if scope.read_only.intersection(parents(path))}
        if self.counts.total() > MOST_PATHS:
            raise TooLarge(f"it holds over {MOST_PATHS:,} files")
        if scope.size > MOST_BYTES:
            raise TooLarge(f"it holds over {MOST_BYTES // 10**9} GB")
        if len(scope.read_only) > MOST_READ_ONLY:
            raise TooLarge(f"over {MOST_READ_ONLY} of its files are too large to copy, or unreadable")

    def _group(self, path: str) -> str:
        return self.groups.get(path.rpartition("/")[0]) or (path if path in self.scope.ignored else "")

    def _wanted(self, path: str, status: os.stat_result) -> bool:
        group, whole = self._group(path), f"{self.root}/{path}"
        if path in self.aside or (self.can_protect and group and self.counts[group] > MOST_IGNORED_PATHS):
            return False
        if stat.S_ISDIR(status.st_mode) and path not in self.tracked_folders:
            is_output = group and path.rpartition("/")[2] in _OUTPUT
            if is_output or is_generated(whole):
                self.scope.generated.add(path)
                return False
        if self.can_protect and stat.S_ISREG(status.st_mode):
            is_unreadable = status.st_uid != os.geteuid() and not os.access(whole, os.R_OK)
            if status.st_size > LARGEST_FILE or is_unreadable:
                self.scope.read_only.add(path)
                return False
        return True

    def _protect_the_largest_ignored(self) -> None:
        for amounts, room in ((self.counts, MOST_IGNORED_PATHS), (self.sizes, MOST_IGNORED_BYTES)):
            excess = amounts.total() - amounts[""] - room
            for group, amount in amounts.most_common():
                if group and excess > 0 and len(self.scope.read_only) < MOST_READ_ONLY:
                    excess -= amount
                    self.scope.read_only.add(group)
                    del self.counts[group], self.sizes[group]
