"""The interface of a package manager, and the values that it reads from manifests and lock files."""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from moot_sandbox.ecosystems.project import Files, read_table, tables_in
from moot_sandbox.git.staging import folders_of

_URL = re.compile(r"(?P<origin>[a-z][a-z+]*://[^/\s\"']*)[^\s\"'#?,}]*")


@dataclass(frozen=True, order=True)
class Requirement:
    name: str
    text: str
    """The name with its version range, as a user would write it."""
    group: str = ""
    is_plain: bool = True
    """Whether it comes from the project's registry or the repository itself, and not from a URL."""


@dataclass(frozen=True)
class Declared:
    """What one manifest says about dependencies. All but the requirements are only compared."""

    requirements: frozenset[Requirement] = frozenset()
    other_lock_inputs: object = None
    """Whatever else the lock file records, such as the project's own version."""
    sources: object = None
    """The settings that say where packages come from."""
    tool_settings: object = None
    """The settings that could make the package manager run code."""
    may_add_packages: object = None
    """Settings, such as Cargo's features, that need an install but do not always change the lock file."""


@dataclass(frozen=True)
class Request:
    """What to install in one project."""

    requirements: Sequence[Requirement]
    """All those of each group that has a new one."""
    dropped: Sequence[str]
    """The packages that have left the lock file."""

    def groups(self, kind: str) -> list[str]:
        found = (each.group.partition(":") for each in self.requirements)
        return sorted({name for its_kind, _, name in found if its_kind == kind})


class Manager:
    """One package manager. Its scripts are for `sh -e`, in the project's folder."""

    name: str
    lock_file: str | None = None
    always_locks = False
    """Whether a project that has no lock file yet gets one."""
    rewrites: Sequence[str] = ()
    """The files other than the lock file that locking may change."""
    config_files: Sequence[str] = ()
    """The installer always reads the user's version of these."""
    vendor_file: str | None = None
    """A project that tracks this file keeps copies of its packages, which Moot does not update."""
    source_suffixes: tuple[str, ...] = ()
    """The source files that it needs to see, and never runs."""
    registry_variables: Sequence[str] = ()
    """The user's variables that name a registry."""
    prelude = ""
    """This runs before each script, in the repository's root."""
    lock_script = ""
    user_command: str
    is_supported = True

    def declared(self, files: Files, manifest: str) -> Declared:
        raise NotImplementedError

    def locked(self, files: Files, lock: str) -> set[tuple[str, str]]:
        """Return the name and version of each package in the lock file, but for the project's own."""
        return set()

    def locked_sources(self, files: Files, lock: str) -> set[str]:
        """Return the servers and git repositories that the lock file downloads from."""
        return set()

    def install_script(self, request: Request) -> str:
        raise NotImplementedError

    def advice(self, added: Sequence[Requirement]) -> str | None:
        """Return the command with which the user installs these."""
        return self.user_command

    def variables(self) -> Mapping[str, str]:
        """Return the variables for its scripts."""
        return {}

    def cache_variables(self, cache: Path) -> Mapping[str, str]:
        """Return the variables that put its downloads in `cache`, if checks read them from there."""
        return {}

    def outputs(self, files: Files, folder: str) -> Iterable[str]:
        """Return the paths that installing may create in the worktree."""
        return ()


def within(folder: str, name: str) -> str:
    return posixpath.join(folder, name)


def workspace_root(manifest: str, holds_it: Callable[[str], bool]) -> str:
    """Return the nearest folder above the manifest's own that `holds_it`, or else its own."""
    own = posixpath.dirname(manifest)
    return next(filter(holds_it, [*folders_of(own), ""] if own else []), own)


def sources_in(text: str) -> set[str]:
    """Return the server of each URL. A git repository counts by itself, since anyone can host one."""
    return {url[0] if url[0].startswith("git") else url["origin"] for url in _URL.finditer(text)}


def toml_packages(files: Files, lock: str) -> Iterator[dict[str, object]]:
    """Yield the `[[package]]` tables of a lock file in TOML."""
    yield from tables_in(read_table({"lock.toml": files.get(lock, b"")}, "lock.toml").get("package"))


def toml_sources(files: Files, lock: str) -> set[str]:
    places = [[each.get(key) for key in ("source", "sdist", "wheels")] for each in toml_packages(files, lock)]
    return sources_in(as_text(places).replace('"git": "', '"git": "git+'))


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)


def entries(value: object) -> Iterable[tuple[str, object]]:
    """Return the items of what should be a table."""
    return [(str(key), each) for key, each in value.items()] if isinstance(value, dict) else []
