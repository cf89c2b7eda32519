"""What a project's checks need from outside it: programs, their Pythons, and the code that those import."""

# ruff: noqa: PTH112, PTH113 (unlike pathlib, os.path does not raise on an unreadable folder)

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from moot_sandbox.confinement.policy import Grant, Mount
from moot_sandbox.confinement.toolchains import TOOLS, home_folder, installation, interpreter, toolchains
from moot_sandbox.git.program import git_text

_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_SCRIPT_SUFFIXES = (".py", ".sh", ".js", ".mjs", ".cjs")
_RECIPES = ("*[Mm]akefile", "*.mk", "*.sh", "*package.json")
_LINKED_FOLDER = re.compile(r"""^/.*\S|(?<=['"])/[^'"\n]+""", re.M)


async def named_programs(root: Path, commands: Iterable[str]) -> list[Path]:
    """The programs outside `root` that the user's commands, or the project's recipes, name by full path.

    A recipe may be a stranger's, so there only a well-known tool counts.
    """
    named = [path for path in _paths_in(commands) if path.suffix in _SCRIPT_SUFFIXES or _is_program(path)]
    recipes = await git_text(root, "grep", "--no-color", "-hIF", "/bin/", "--", *_RECIPES, ok=(0, 1))
    in_recipes = map(Path, re.findall(r"/[\w./+@-]*/bin/[\w.]+", recipes))
    named += [path for path in in_recipes if _is_program(path) and (path.name in TOOLS or _is_python(path))]
    return [path for path in dict.fromkeys(named) if os.path.isfile(path) and not path.is_relative_to(root)]


def project_tools(
    root: Path, environments: Sequence[Path], programs: Sequence[Path], environ: Mapping[str, str]
) -> Grant:
    """The user's toolchains, the named programs, and what the virtual environments among them rest on."""
    tools = toolchains(environ, project=root)
    mounts = [*tools.mounts, *(mount for each in programs for mount in installation(each, environ).mounts)]
    for folder in environments:
        python = installation(folder / "bin/python", environ)
        mounts += [mount for mount in python.mounts if not mount.source.is_relative_to(folder)]
    libraries = [*(folder / "lib" for folder in environments), *(mount.source for mount in mounts)]
    for folder in _linked_code(library for library in libraries if library.name == "lib"):
        if not folder.is_relative_to(root) and not any(
            private.is_relative_to(folder) for private in (root, home_folder(environ))
        ):
            mounts.append(Mount(folder))
    return Grant(tuple(dict.fromkeys(mounts)), tools.env)


def build_caches(environ: Mapping[str, str]) -> Grant:
    """Go's, without which each check compiles the standard library. It needs a mechanism with overlays."""
    caches = Path(environ.get("XDG_CACHE_HOME") or home_folder(environ) / ".cache")
    cache = Path(environ.get("GOCACHE") or caches / "go-build").absolute()
    return Grant((Mount(cache, "overlay"),), {"GOCACHE": str(cache)}) if os.path.isdir(cache) else Grant()


def other_pythons(programs: Sequence[Path], search_path: str) -> list[str]:
    """Those beside the first on the path that may run the project's code."""
    first, pytest = (shutil.which(name, path=search_path) for name in ("python3", "pytest"))
    runners = [*programs, *([Path(pytest)] if pytest else [])]
    found = (each if _is_python(each) else interpreter(each, search_path) for each in runners)
    by_folder = {each.parent: str(each) for each in found if each and _is_python(each)}
    return [python for folder, python in by_folder.items() if not first or folder != Path(first).parent]


def _paths_in(commands: Iterable[str]) -> Iterator[Path]:
    for command in commands:
        words = shlex.shlex(command, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        with suppress(ValueError):  # The shell will name the stray quote.
            for word in words:
                if (value := re.sub(r"^\w+=", "", word)).startswith("/"):
                    yield Path(os.path.normpath(value))


def _linked_code(libraries: Iterable[Path]) -> Iterator[Path]:
    """The folders of Python code that `.pth` files and editable installs add to the path."""
    for library in dict.fromkeys(libraries):
        for pattern in ("*.pth", "__editable__*finder.py"):
            for hook in library.glob(f"python*/site-packages/{pattern}"):
                with suppress(OSError):
                    for name in _LINKED_FOLDER.findall(os.fsdecode(hook.read_bytes())):
                        folder = Path(os.path.normpath(name))
                        if any(folder.glob("*.py")) or any(folder.glob("*/__init__.py")):
                            yield folder


def _is_program(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def _is_python(path: Path) -> bool:
    return bool(_PYTHON.fullmatch(path.name))
