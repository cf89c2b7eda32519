"""Make sure that Python imports a worktree's own code, and no installed copy of the user's."""

import json
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Self

from moot_sandbox.confinement.host import interpreter
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.project import ImportGuard
from moot_sandbox.git.program import readable

PYTHON = re.compile(r"(python|pypy)[\d.]*")

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_NOT_THE_PROJECT = {"test", "tests", "testing", "docs", "examples", "fixtures", "vendor", "third_party"}
_NOT_IMPORTED = {"setup", "conftest", "noxfile", "__init__", "__main__"}

# It finds modules without running them, and must suit whichever Python the project uses.
_PROBE = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, json, os
origins = {}
for name in json.load(sys.stdin):
    try:
        spec = importlib.util.find_spec(name)
    except Exception:
        continue
    if spec and spec.has_location:
        origins[name] = os.path.realpath(spec.origin)
library = os.path.dirname(os.path.realpath(os.__file__))
print("\\n" + json.dumps([origins, [os.path.realpath(folder) for folder in sys.path], library]))
"""


def other_pythons(programs: Sequence[Path], search_path: str) -> list[str]:
    """Return the interpreters, other than the first on PATH, that may run the project's code."""
    first, pytest = (shutil.which(name, path=search_path) for name in ("python3", "pytest"))
    runners = [*programs, *([Path(pytest)] if pytest else [])]
    found = (each if _is_python(each) else interpreter(each, search_path) for each in runners)
    by_folder = {each.parent: str(each) for each in found if each and _is_python(each)}
    return [python for folder, python in by_folder.items() if not first or folder != Path(first).parent]


def _is_python(path: Path) -> bool:
    return bool(PYTHON.fullmatch(path.name))


@dataclass(frozen=True)
class PythonImports(ImportGuard):
    """The project's own Python modules, as the base commit has them."""

    root: Path
    files: Sequence[str]
    """Its Python files and project files."""
    pythons: Sequence[str]
    """The interpreters that may run the project."""
    path_folders: tuple[str, ...] = ()
    """Folders of the checkout that an environment outside it has on its path."""
    is_sure: bool = False
    """Whether the last probe found every module in the worktree."""

    async def steer(self, sandbox: Sandbox) -> tuple[Self, Sandbox]:
        """Put the worktree's source first on the path, wherever a copy or the checkout's would be found."""
        seen = await self._probe(sandbox)
        if seen is None:
            return replace(self, is_sure=False), sandbox
        misplaced, path_folders = seen
        modules = self._modules()
        folders = [
            str(sandbox.cwd / folder) for folder in (*path_folders, *map(modules.__getitem__, misplaced))
        ]
        if not folders:
            return replace(self, is_sure=True), sandbox
        path = ":".join(
            dict.fromkeys(filter(None, [*sandbox.env.get("PYTHONPATH", "").split(":"), *folders]))
        )
        steered = replace(sandbox, env={**sandbox.env, "PYTHONPATH": path})
        return replace(self, path_folders=path_folders, is_sure=False), steered

    async def doubt(self, sandbox: Sandbox, *, set_up: bool) -> str | None:
        if self.is_sure:
            return None
        seen = await self._probe(sandbox)
        if seen is None:
            return "Python could not be asked where this project's imports resolve."
        for name, origin in seen[0].items():
            return f"`import {name}` resolves to {readable(origin)}, which is not this worktree's code."
        return None

    async def _probe(self, sandbox: Sandbox) -> tuple[dict[str, str], tuple[str, ...]] | None:
        """The modules that are found elsewhere, and the checkout's folders on the path."""
        if not self.files:
            return {}, ()
        names = json.dumps(list(self._modules())).encode()
        misplaced: dict[str, str] = {}
        in_primary: list[Path] = []
        for python in self.pythons:
            done = await sandbox.run([python, "-c", _PROBE], stdin=names, timeout=60)
            if done.exit_code == 127:  # With no Python, nothing is imported.
                continue
            try:
                origins, path, library = json.loads(done.stdout.rstrip().rpartition(b"\n")[2])
            except (ValueError, TypeError):
                return None
            misplaced |= {
                name: origin
                for name, origin in origins.items()
                if _is_installed(origin) or not any(map(Path(origin).is_relative_to, (sandbox.cwd, library)))
            }
            if sandbox.cwd != self.root:
                in_primary += [folder for folder in map(Path, path) if folder.is_relative_to(self.root)]
        return misplaced, tuple(str(folder.relative_to(self.root)) for folder in in_primary)

    def _modules(self) -> dict[str, str]:
        return _own_modules(tuple(self.files), self.path_folders)


@lru_cache(maxsize=2)  # Every worktree of a run asks, and a large project has many files.
def _own_modules(files: tuple[str, ...], path_folders: tuple[str, ...]) -> dict[str, str]:
    """The name of each top-level module, with the folder that it is imported from."""
    near_top = map(PurePosixPath, _may_name_a_module(files, path_folders))
    paths = [path for path in near_top if _NOT_THE_PROJECT.isdisjoint(path.parts)]
    packages = {path.parent for path in paths if path.name == "__init__.py"}
    projects = {PurePosixPath(), *(path.parent for path in paths if path.name in _PROJECT_FILES)}
    sources = {project / "src" for project in projects} - packages | set(map(PurePosixPath, path_folders))
    single_files = {path.with_suffix("") for path in paths if path.suffix == ".py"}

    modules: dict[str, str] = {}
    for module in sorted(packages | single_files, key=lambda path: (len(path.parts), path)):
        if module.name in _NOT_IMPORTED or (module.parent in packages and module.parent.name):
            continue
        if module.parent in projects or module.parent in sources:
            folder = module.parent
        elif module in packages and module.parent.parent in sources:  # Within a namespace package.
            folder = module.parent.parent
        else:
            continue
        names = module.relative_to(folder).parts
        if names and all(name.isidentifier() for name in names):
            modules.setdefault(".".join(names), str(folder))
    return modules


def _may_name_a_module(files: Sequence[str], path_folders: Iterable[str]) -> list[str]:
    """Leave out the plain files that lie deeper than a top-level module can. That is nearly all of them."""
    markers = {"__init__.py", *_PROJECT_FILES}
    split = [(path, *path.rpartition("/")[::2]) for path in files]
    tops = {"", "src", *("" if folder == "." else folder for folder in path_folders)}
    for _, folder, name in split:
        if name in _PROJECT_FILES:
            tops.update((folder, f"{folder}/src"))
    return [path for path, folder, name in split if name in markers or folder in tops]


def _is_installed(origin: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(origin).parts)
