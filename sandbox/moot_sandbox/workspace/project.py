"""What a project's checks need from outside it, and what keeps them on the worktree's own code."""

# ruff: noqa: PTH113 (unlike pathlib, os.path does not raise on an unreadable folder)

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from moot_sandbox.confinement.policy import Grant
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.project import ImportGuard, Project
from moot_sandbox.ecosystems.registry import ECOSYSTEMS, any_pattern, collect
from moot_sandbox.ecosystems.toolchains import TOOLS, installation, toolchains
from moot_sandbox.git.program import git, git_text, split_paths
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.workspace.dependencies import find_dependencies

_SCRIPT_SUFFIXES = (".sh", *collect(lambda each: each.toolchain.script_suffixes))
_RECIPES = ("*.sh", *collect(lambda each: each.layout.recipes))
_KNOWN_TOOL = re.compile(any_pattern(lambda each: each.toolchain.interpreters, *map(re.escape, TOOLS)))


async def describe_project(
    checkout: UserCheckout, commands: Sequence[str], environ: Mapping[str, str], *, overlays: bool
) -> Project:
    """Find the checkout's dependencies, and the programs that it or the approved `commands` name."""
    patterns = (f":(glob)**/{name}" for name in collect(lambda each: each.layout.manifests))
    return Project(
        root=checkout.root,
        dependencies=await find_dependencies(checkout, environ, commands),
        commands=commands,
        manifests=split_paths(await git(checkout.root, "ls-files", "-z", "--", *patterns)),
        programs=await named_programs(checkout.root, commands),
        environ=environ,
        overlays=overlays,
    )


async def named_programs(root: Path, commands: Iterable[str]) -> list[Path]:
    """Return the programs outside `root` that the user's commands, or the project's recipes, name by path.

    A recipe, such as a Makefile, is not trusted, so only well-known tools count there.
    """
    named = [path for path in _paths_in(commands) if path.suffix in _SCRIPT_SUFFIXES or _is_program(path)]
    recipes = await git_text(root, "grep", "--no-color", "-hIF", "/bin/", "--", *_RECIPES, ok=(0, 1))
    in_recipes = map(Path, re.findall(r"/[\w./+@-]*/bin/[\w.]+", recipes))
    named += [path for path in in_recipes if _is_program(path) and _KNOWN_TOOL.fullmatch(path.name)]
    return [path for path in dict.fromkeys(named) if os.path.isfile(path) and not path.is_relative_to(root)]


def grant_tools(project: Project) -> Grant:
    """Grant the user's toolchains, the named programs, and what the project's dependencies rest on."""
    tools = toolchains(project.environ, project=project.root)
    mounts, env = list(tools.mounts), dict(tools.env)
    for program in (*project.programs, *collect(lambda each: each.outside_programs(project))):
        mounts += installation(program, project.environ).mounts
    for dependency in project.dependencies:
        for program in (program for each in ECOSYSTEMS for program in each.interpreters(dependency)):
            needed = installation(program, project.environ).mounts
            mounts += [mount for mount in needed if not mount.source.is_relative_to(dependency.source)]
    for ecosystem in ECOSYSTEMS:
        more = ecosystem.grant(project, mounts)
        mounts += more.mounts
        env.update(more.env)
    return Grant(tuple(dict.fromkeys(mounts)), env)


async def guard_imports(project: Project, tools: Grant) -> ImportGuard:
    """Return one guard that combines those of all ecosystems."""
    guards = [await each.import_guard(project, tools.env["PATH"]) for each in reversed(ECOSYSTEMS)]
    return _AllGuards(tuple(filter(None, guards)))


@dataclass(frozen=True)
class _AllGuards(ImportGuard):
    guards: tuple[ImportGuard, ...]

    async def steer(self, sandbox: Sandbox) -> tuple[Self, Sandbox]:
        steered = []
        for guard in self.guards:
            guard, sandbox = await guard.steer(sandbox)
            steered.append(guard)
        return replace(self, guards=tuple(steered)), sandbox

    async def doubt(self, sandbox: Sandbox, *, set_up: bool) -> str | None:
        for guard in self.guards:
            if doubt := await guard.doubt(sandbox, set_up=set_up):
                return doubt
        return None


def _paths_in(commands: Iterable[str]) -> Iterator[Path]:
    for command in commands:
        words = shlex.shlex(command, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        with suppress(ValueError):  # The shell will report the unbalanced quote.
            for word in words:
                if (value := re.sub(r"^\w+=", "", word)).startswith("/"):
                    yield Path(os.path.normpath(value))


def _is_program(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
