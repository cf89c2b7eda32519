"""Let a confined process use the programs that the user installed, without the credentials beside them."""

# ruff: noqa: PTH110, PTH112, PTH114 (unlike pathlib, os.path does not raise on an unreadable folder)

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from moot_sandbox.confinement.host import SYSTEM_PATH, home_folder, interpreter, read_only
from moot_sandbox.confinement.policy import Grant
from moot_sandbox.ecosystems.registry import ECOSYSTEMS, collect

TOOLS = ("git", "git-lfs", *collect(lambda each: each.toolchain.programs))
"""Programs that may need more than their folder on PATH."""

_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "include", *collect(lambda e: e.toolchain.prefix_parts))
_MAX_LINKS = 40


def toolchains(environ: Mapping[str, str], *, project: Path | None = None) -> Grant:
    """Grant the user's PATH and what its tools need, read-only, but for its folders within `project`."""
    home = home_folder(environ)
    env = {name: environ[name] for name in collect(lambda each: each.toolchain.variables) if name in environ}
    paths: list[Path] = []
    for managed in collect(lambda each: each.toolchain.folders):
        root = Path(environ.get(managed.variable) or home / managed.usual_place).absolute()
        if present := [root / part for part in managed.parts if os.path.exists(root / part)]:
            env[managed.variable] = str(root)
            paths += present

    listed = dict.fromkeys(map(Path, f"{environ.get('PATH', '')}:{SYSTEM_PATH}".split(":")))
    folders = [
        folder
        for folder in listed
        if folder.is_absolute()
        and os.path.isdir(folder)
        and not home.is_relative_to(folder)
        and not (project and folder.resolve().is_relative_to(project.resolve()))
    ]
    env["PATH"] = ":".join(map(str, folders))
    paths += folders
    for tool in TOOLS:
        if found := shutil.which(tool, path=env["PATH"]):
            paths += _needed_by(Path(found), env["PATH"])
    return Grant(read_only(paths), env)


def installation(program: Path, environ: Mapping[str, str]) -> Grant:
    """Grant what one program needs to start: itself, what it links to, its libraries and its interpreter."""
    return Grant(read_only(_needed_by(program, environ.get("PATH", SYSTEM_PATH))))


def _needed_by(program: Path, search_path: str) -> Iterator[Path]:
    yield from _along_links(program)
    if runner := interpreter(program, search_path):
        yield from _along_links(runner)


def _along_links(program: Path) -> Iterator[Path]:
    for _ in range(_MAX_LINKS):
        yield from _installed_with(program)
        if not os.path.islink(program):
            return
        program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))


def _installed_with(program: Path) -> list[Path]:
    for ecosystem in ECOSYSTEMS:
        if paths := ecosystem.installed_with(program):
            return list(paths)
    if program.parent.name != "bin":
        return [program]
    # Never the whole prefix, which may be the user's home or hold a login.
    return [program.parent.parent / part for part in _PREFIX_PARTS]
