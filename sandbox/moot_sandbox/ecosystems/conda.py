"""conda and pixi: environments with programs and data of their own, inside or outside the checkout."""

# ruff: noqa: PTH112 (unlike pathlib, os.path does not raise on an unreadable folder)

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from string import Template

from moot_sandbox.confinement.host import read_only
from moot_sandbox.confinement.policy import Grant, Mount
from moot_sandbox.ecosystems.base import Ecosystem
from moot_sandbox.ecosystems.project import Project, read_table
from moot_sandbox.ecosystems.tables import Layout, Toolchain
from moot_sandbox.secrets.settings import secrets_among

# The base environment holds the others, the package cache, and settings that may have a token.
_NOT_SHOWN = {"envs", "pkgs", ".condarc", "condarc", "condarc.d", ".mambarc"}
_EXPORT = re.compile(r"""^\s*export\s+([A-Za-z_]\w*)=["']?([^"'\n]*)""", re.M)


class Conda(Ecosystem):
    layout = Layout(
        check_sections={"pixi.toml": ["tasks", "activation"]},
        runner_overrides=[r"(^|/)(\.pixi|conda-meta)/"],
        dependency_files=["pixi.lock", "pixi.toml", "environment*.y*ml", "conda-lock.yml"],
        installed=[".pixi", ".pixi/envs"],
    )
    toolchain = Toolchain(programs=["pixi"], library_folders=["conda-meta"])

    def is_dependency(self, ignored: Path, commands: Sequence[str]) -> bool:
        return _is_environment(ignored)

    def check_variables(self, report: Path) -> Mapping[str, str]:
        return {"PIXI_FROZEN": "true", "PIXI_NO_INSTALL": "true"}

    def activate(self, worktree: Path, project: Project, start: str) -> Mapping[str, str]:
        if (prefix := _chosen(project)) is None:
            return {}
        is_inside = prefix.is_relative_to(project.root)
        seen_at = worktree / prefix.relative_to(project.root) if is_inside else prefix
        variables = {"CONDA_PREFIX": str(seen_at), "PIXI_PROJECT_ROOT": str(worktree)}
        is_active = project.environ.get("CONDA_PREFIX") == str(prefix)
        for name, written in _set_by_activation(prefix, project.root):
            value = project.environ.get(name) if is_active else None
            if value is not None:
                value = value.replace(f"{project.root}/", f"{worktree}/")
            elif re.search(r"[$`]", value := Template(written).safe_substitute(variables)):
                continue  # Only a shell could work it out.
            # A key is passed on only if `modes.arena.env` names it.
            if name != "PATH" and not any(secrets_among({name: value})):
                variables[name] = value
        return variables | ({"PATH": str(seen_at / "bin")} if is_inside else {})

    def grant(self, project: Project, shown: Sequence[Mount]) -> Grant:
        prefix = _chosen(project)
        if prefix is None or prefix.is_relative_to(project.root):
            return Grant()
        parts = (part for part in prefix.iterdir() if part.name not in _NOT_SHOWN | {"conda-meta"})
        return Grant(read_only(part for part in parts if not project.root.is_relative_to(part)))


def _is_environment(folder: Path) -> bool:
    return os.path.isdir(folder / "conda-meta")


def _chosen(project: Project) -> Path | None:
    """Return the active environment, unless it is outside the checkout and the checkout has its own."""
    active = Path(project.environ["CONDA_PREFIX"]) if project.environ.get("CONDA_PREFIX") else None
    places = (project.root / each.path for each in project.dependencies)
    own = [each for place in places for each in (place, place / "envs/default", place / "default")]
    inside = [active] if active and active.is_relative_to(project.root) else []
    return next(filter(_is_environment, [*inside, *own, *filter(None, [active])]), None)


def _set_by_activation(prefix: Path, root: Path) -> Iterator[tuple[str, str]]:
    for file in sorted(prefix.glob("etc/conda/env_vars.d/*.json")):
        yield from _strings(file, "variables.json")
    for file in sorted(prefix.glob("etc/conda/activate.d/*.sh")):
        with suppress(OSError):
            yield from _EXPORT.findall(file.read_text(errors="replace"))
    yield from _strings(prefix / "conda-meta/state", "state.json", "env_vars")
    yield from _strings(root / "pixi.toml", "pixi.toml", "activation", "env")
    yield from _strings(root / "pyproject.toml", "pyproject.toml", "tool", "pixi", "activation", "env")


def _strings(file: Path, read_as: str, *keys: str) -> Iterator[tuple[str, str]]:
    with suppress(OSError):
        table = read_table({read_as: file.read_bytes()}, read_as, *keys)
        yield from ((name, value) for name, value in table.items() if isinstance(value, str))
