"""Compare the dependencies of two commits, without running anything."""

import posixpath
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from moot_sandbox.ecosystems.project import Files
from moot_sandbox.git.program import readable
from moot_sandbox.packages.compiled import compiled_project
from moot_sandbox.packages.manager import Declared, Manager, Request, Requirement, within
from moot_sandbox.packages.node import node_project
from moot_sandbox.packages.python import python_project
from moot_sandbox.packages.unsupported import unsupported_project

_NOT_A_PROJECT = re.compile(r"(^|/)(_*fixtures?_*|testdata|templates?|vendor|node_modules)/|(^|/)tests?/.*/")
_LOCK_FILE = re.compile(r"(\.lock|\.sum|[-.](lock|shrinkwrap)\.(json|yaml))$")


@dataclass(frozen=True)
class DependencyChange:
    """How the manifests and the lock file of one project differ between two commits."""

    manager: Manager
    folder: str
    manifests: Sequence[str]
    """Those that changed."""
    before: Files
    after: Files

    @cached_property
    def lock(self) -> str | None:
        """The path of the lock file, if the project keeps one."""
        if self.manager.lock_file is None:
            return None
        path = within(self.folder, self.manager.lock_file)
        return path if self.manager.always_locks or path in self.before or path in self.after else None

    @property
    def changes_lock(self) -> bool:
        return self.lock is not None and self.before.get(self.lock) != self.after.get(self.lock)

    @property
    def outdates_lock(self) -> bool:
        """Whether the lock file from before no longer matches the manifests."""
        return any(
            (old.requirements, old.other_lock_inputs, old.sources)
            != (new.requirements, new.other_lock_inputs, new.sources)
            for old, new in self._declared
        )

    @property
    def has_stale_lock(self) -> bool:
        """Whether the manifests changed, and the lock file was left as it was or deleted."""
        if self.lock is None or self.lock not in self.before:
            return False
        return self.outdates_lock and not (self.changes_lock and self.lock in self.after)

    @property
    def matters(self) -> bool:
        if self.lock and self.changes_lock and self.lock in self.after:
            return True
        if any(old.may_add_packages != new.may_add_packages for old, new in self._declared):
            return True
        if self.lock and self.lock in self.before:
            return self.outdates_lock
        return any(
            (old.requirements, old.sources) != (new.requirements, new.sources) for old, new in self._declared
        )

    @cached_property
    def added(self) -> list[Requirement]:
        return sorted({each for old, new in self._declared for each in new.requirements - old.requirements})

    @property
    def needs_git(self) -> bool:
        """Whether the project already had a dependency that may be in a git repository."""
        locked = self.manager.locked_sources(self.before, self.lock) if self.lock else ()
        declared = (each for old, _ in self._declared for each in old.requirements)
        return any("git" in source for source in locked) or not all(each.is_plain for each in declared)

    @property
    def refusal(self) -> str | None:
        """Say why installing this is not safe or not possible."""
        manager = self.manager
        if not manager.is_supported:
            return f"Moot does not install with {manager.name}"
        if manager.vendor_file and within(self.folder, manager.vendor_file) in self.before:
            return "Moot does not update vendored packages"
        for requirement in self.added:
            if not requirement.is_plain:
                return f"`{requirement.text[:200]}` is not a name and a version from the project's registry"
        for path, (old, new) in zip(self.manifests, self._declared, strict=True):
            if (old.sources, old.tool_settings) != (new.sources, new.tool_settings):
                return (
                    f"the patch changes where packages come from, or how they are built, in {readable(path)}"
                )
        for path in (within(self.folder, name) for name in manager.config_files):
            if self.before.get(path) != self.after.get(path):
                return f"the patch also changes {readable(path)}"
        return None

    @property
    def new_packages(self) -> list[str]:
        """Return each package and version that is new in the lock file, or else each new requirement."""
        if self.lock and self.changes_lock and self.manager.is_supported:
            old, new = (self.manager.locked(files, self.lock) for files in (self.before, self.after))
            direct = {each.name for each in self.added}
            ordered = sorted(new - old, key=lambda package: (package[0] not in direct, package))
            return [f"{name} {version}" for name, version in ordered]
        known = {each.text for old, _ in self._declared for each in old.requirements}
        return [each.text for each in self.added if each.text not in known]

    def request(self, locked: Files) -> Request:
        """Return what to install. `locked` has the lock file as it is after locking."""
        groups = {each.group for each in self.added}
        wanted = {each for _, new in self._declared for each in new.requirements if each.group in groups}
        old, new = (
            {name for name, _ in self.manager.locked(files, self.lock)} if self.lock else set()
            for files in (self.before, locked)
        )
        return Request(sorted(wanted), sorted(old - new))

    @cached_property
    def _declared(self) -> list[tuple[Declared, Declared]]:
        read = self.manager.declared
        return [(read(self.before, path), read(self.after, path)) for path in self.manifests]


def dependency_changes(before: Files, after: Files, changed_paths: Iterable[str]) -> list[DependencyChange]:
    """Return a change for each project whose dependencies differ. A project that was deleted has none."""
    # The files from before come first, so that a patch cannot choose its package manager.
    either = ChainMap(*(cast(MutableMapping[str, bytes], files) for files in (before, after)))
    projects: dict[tuple[str, str], tuple[Manager, list[str]]] = {}
    for path in changed_paths:
        found = python_project(either, path) or node_project(either, path) or compiled_project(either, path)
        found = found or unsupported_project(path)
        if found and not _NOT_A_PROJECT.search(path):
            manager, folder = found
            _, manifests = projects.setdefault((folder, manager.name), (manager, []))
            if not _LOCK_FILE.search(path):
                manifests.append(path)
    changes = (
        DependencyChange(manager, folder, manifests, before, after)
        for (folder, _), (manager, manifests) in projects.items()
    )
    return [each for each in changes if each.matters and not _was_deleted(each)]


def _was_deleted(change: DependencyChange) -> bool:
    own = [path for path in change.manifests if posixpath.dirname(path) == change.folder]
    return bool(own) and not any(path in change.after for path in own)


def new_packages(before: Files, after: Files, changed_paths: Iterable[str]) -> list[str]:
    changes = dependency_changes(before, after, changed_paths)
    return list(dict.fromkeys(package for change in changes for package in change.new_packages))


def install_advice(changes: Iterable[DependencyChange]) -> Iterator[str]:
    """Yield what a user runs to get the dependencies."""
    for change in changes:
        if command := change.manager.advice(change.added):
            yield f"`{command}` in {readable(change.folder)}" if change.folder else f"`{command}`"
