"""A project as the ecosystems see it, and the values that they return."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from moot_sandbox.confinement.sandbox import Sandbox

INCLUDE_FILE = ".worktreeinclude"

Files = Mapping[str, bytes]
"""A commit's files, by their paths."""


@dataclass(frozen=True)
class Dependency:
    """A file or folder that git does not track, and that every worktree is given."""

    path: str
    """Within the worktree."""
    source: Path
    """Where it really is, which may be outside the user's checkout."""
    is_built: bool = False
    """Whether it was made from the checkout's own source, and so says nothing of a patch to that source."""
    installed_in: tuple[Path, ...] = ()
    """The worktree in which Moot installed it, by each path that it has had. Empty for the checkout's own."""


@dataclass(frozen=True, kw_only=True)
class Project:
    """The user's checkout, with what is installed for it."""

    root: Path
    dependencies: list[Dependency]
    programs: Sequence[Path]
    """Those outside the checkout that its commands name by full path."""
    commands: Sequence[str] = ()
    manifests: Sequence[str] = ()
    """The paths of the tracked files that make their folder a project, at any depth."""
    environ: Mapping[str, str]
    overlays: bool
    """Whether the sandbox can make a folder writable without the writes reaching it."""


@dataclass(frozen=True)
class TestSelection:
    """A check narrowed to some of its tests."""

    command: str
    name_prefixes: tuple[str, ...] = ("",)
    """The name of each selected test starts with one of these."""

    @property
    def names_files(self) -> bool:
        """Whether a test's name tells which file it is in."""
        return "" not in self.name_prefixes


@dataclass(frozen=True)
class Package:
    """One package of a workspace, and its share of a check."""

    folder: str
    name: str
    command: str | None
    """None if the check runs nothing in it."""
    uses: Sequence[str] = ()
    """The folders of packages that it needs, beside those that its files name or reach by a path."""
    may_build: bool = False
    """Whether the command may write files that other packages need."""


class ImportGuard:
    """Makes sure that checks run a worktree's code. It is immutable, and shared by a run's worktrees."""

    async def steer(self, sandbox: Sandbox) -> tuple[Self, Sandbox]:
        """Return the guard for this one worktree, and its sandbox changed to prefer the worktree's code."""
        return self, sandbox

    async def doubt(self, sandbox: Sandbox, *, set_up: bool) -> str | None:
        """Say why checks might still run other code, if they might. `set_up` tells whether `setup` ran."""
        raise NotImplementedError


def has_folder(files: Files, folder: str) -> bool:
    return any(path.startswith(f"{folder}/") for path in files)


def read_text(files: Files, path: str) -> str:
    """Return a file's text with plain line ends. A missing file reads as an empty one."""
    return files.get(path, b"").decode("utf-8-sig", "replace").replace("\r\n", "\n")


def read_table(files: Files, path: str, *keys: str) -> dict[str, Any]:
    """Return the table under `keys` in a TOML, YAML or JSON file. It is empty if missing or malformed."""
    if path not in files:
        return {}
    try:
        value = _parse(path, read_text(files, path))
    except (ValueError, RecursionError):
        return {}
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def tables_in(value: object) -> list[dict[str, Any]]:
    """Return the tables in what should be a list of tables."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _parse(path: str, text: str) -> Any:
    if not path.endswith((".yaml", ".yml")):
        return tomllib.loads(text) if path.endswith(".toml") else json.loads(text)
    import yaml

    class Loader(yaml.SafeLoader):
        """Reads a value with a tool's own tag, such as GitLab's `!reference`, as null."""

    Loader.add_multi_constructor("!", lambda *_: None)
    try:
        return yaml.load(text, Loader)
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from error
