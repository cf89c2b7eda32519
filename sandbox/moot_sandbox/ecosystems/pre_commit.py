"""pre-commit: the hooks that a project configures, and the environments that the user installed for them."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from moot_sandbox.confinement.host import home_folder, read_only
from moot_sandbox.confinement.policy import Grant, Mount
from moot_sandbox.ecosystems.base import Ecosystem
from moot_sandbox.ecosystems.project import Files, Project, read_table, tables_in
from moot_sandbox.ecosystems.tables import Layout, OutputPatterns, Toolchain

CONFIG = ".pre-commit-config.yaml"
INDEX_VARIABLE = "MOOT_PRE_COMMIT_INDEX"
"""Holds the path of the database in which pre-commit lists its installed hooks."""


class PreCommit(Ecosystem):
    layout = Layout(check_config=[CONFIG])
    messages = OutputPatterns(
        cannot_start=[r"Executable `.*` not found", r"No hook with id `.*", r"An error has occurred: .*"]
    )
    toolchain = Toolchain(programs=["pre-commit"])

    def recipe_commands(self, files: Files) -> Iterator[str]:
        return (hook["entry"] for _, hook in configured_hooks(files) if isinstance(hook.get("entry"), str))

    def outside_programs(self, project: Project) -> Iterator[Path]:
        for folder in _installed_hooks(project):
            yield from folder.glob("py_env-*/bin/python")

    def grant(self, project: Project, shown: Sequence[Mount]) -> Grant:
        if not (folders := _installed_hooks(project)):
            return Grant()
        return Grant(read_only([_index(project), *folders]), {INDEX_VARIABLE: str(_index(project))})


def configured_hooks(files: Files) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yield each hook's entry in the config, after that of its repository."""
    for repository in tables_in(read_table(files, CONFIG).get("repos")):
        for hook in tables_in(repository.get("hooks")) if isinstance(repository.get("repo"), str) else ():
            yield repository, hook


def _index(project: Project) -> Path:
    caches = Path(project.environ.get("XDG_CACHE_HOME") or home_folder(project.environ) / ".cache")
    return Path(project.environ.get("PRE_COMMIT_HOME") or caches / "pre-commit").resolve() / "db.db"


def _installed_hooks(project: Project) -> list[Path]:
    """Return the folders of this project's hooks. Those of the user's other projects may be private."""
    with suppress(OSError, sqlite3.Error):
        files = {CONFIG: (project.root / CONFIG).read_bytes()}
        wanted = tuple(f"{repository.get('repo')}:" for repository, _ in configured_hooks(files))
        with closing(sqlite3.connect(f"{_index(project).as_uri()}?mode=ro", uri=True)) as index:
            rows = index.execute("SELECT repo, path FROM repos").fetchall()
        if any(re.match(r"https?://[^/]*@", address) for address, _ in rows):  # The index would show a login.
            return []
        return [Path(path) for address, path in rows if f"{address}:".startswith(wanted)]
    return []
