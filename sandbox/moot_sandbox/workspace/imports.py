"""See that imports resolve to the worktree's code, or say why that is not sure."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.project import INCLUDE_FILE, Dependency
from moot_sandbox.git.program import readable

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_NOT_THE_PROJECT = {"test", "tests", "testing", "docs", "examples", "fixtures", "vendor", "third_party"}
_NOT_IMPORTED = {"setup", "conftest", "noxfile", "__init__", "__main__"}
_BUILD_FOLDERS = ("dist", "build", "lib", "out")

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


@dataclass(frozen=True)
class PythonImports:
    """The project's own Python modules, as the base commit has them."""

    root: Path
    files: Sequence[str]
    """Its Python files and project files."""
    pythons: Sequence[str]
    """Those that may run it."""
    path_folders: tuple[str, ...] = ()
    """Folders of the primary that an environment outside it has on its path."""
    is_sure: bool = False
    """Whether the last look found nothing amiss."""

    async def steer(self, sandbox: Sandbox) -> tuple["PythonImports", Sandbox]:
        """Put the worktree's source first on the path, wherever a copy or the primary's would be found."""
        seen = await self._probe(sandbox)
        if seen is None:
            return replace(self, is_sure=False), sandbox
        strays, path_folders = seen
        modules = self._modules()
        folders = [str(sandbox.cwd / folder) for folder in (*path_folders, *map(modules.__getitem__, strays))]
        if not folders:
            return replace(self, is_sure=True), sandbox
        path = ":".join(
            dict.fromkeys(filter(None, [*sandbox.env.get("PYTHONPATH", "").split(":"), *folders]))
        )
        steered = replace(sandbox, env={**sandbox.env, "PYTHONPATH": path})
        return replace(self, path_folders=path_folders, is_sure=False), steered

    async def doubt(self, sandbox: Sandbox) -> str | None:
        if self.is_sure:
            return None
        seen = await self._probe(sandbox)
        if seen is None:
            return "Python could not be asked where this project's imports resolve."
        for name, origin in seen[0].items():
            return f"`import {name}` resolves to {readable(origin)}, which is not this worktree's code."
        return None

    async def _probe(self, sandbox: Sandbox) -> tuple[dict[str, str], tuple[str, ...]] | None:
        """The modules that are found elsewhere, and the primary's folders on the path."""
        if not self.files:
            return {}, ()
        names = json.dumps(list(self._modules())).encode()
        strays: dict[str, str] = {}
        in_primary: list[Path] = []
        for python in self.pythons:
            done = await sandbox.run([python, "-c", _PROBE], stdin=names, timeout=60)
            if done.exit_code == 127:  # With no Python, nothing is imported.
                continue
            try:
                origins, path, library = json.loads(done.stdout.rstrip().rpartition(b"\n")[2])
            except (ValueError, TypeError):
                return None
            strays |= {
                name: origin
                for name, origin in origins.items()
                if _is_installed(origin) or not any(map(Path(origin).is_relative_to, (sandbox.cwd, library)))
            }
            if sandbox.cwd != self.root:
                in_primary += [folder for folder in map(Path, path) if folder.is_relative_to(self.root)]
        return strays, tuple(str(folder.relative_to(self.root)) for folder in in_primary)

    def _modules(self) -> dict[str, str]:
        return own_modules(self.files, self.path_folders)


def own_modules(files: Iterable[str], path_folders: Iterable[str] = ()) -> dict[str, str]:
    """The name of each top-level module, with the folder that it is imported from."""
    paths = [path for path in map(PurePosixPath, files) if _NOT_THE_PROJECT.isdisjoint(path.parts)]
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


def node_doubts(root: Path, dependencies: Iterable[Dependency], *, set_up: bool) -> Iterator[str]:
    """Node finds workspace packages by links, which are safe. Copies and builds of the primary are not."""
    for each in dependencies:
        path = PurePosixPath(each.path)
        if path.name in _BUILD_FOLDERS and (root / path.parent / "package.json").is_file():
            yield (
                f"{readable(each.path)} was built from the primary checkout, so checks may run that code. "
                f"Take it out of {INCLUDE_FILE}, and build it in modes.arena.setup."
            )
        copies = each.source.glob(".pnpm/*file+*") if path.name == "node_modules" and not set_up else ()
        for package in copies:
            if ".tgz" not in package.name:
                yield (
                    f"pnpm holds a copy of the primary's code ({readable(package.name)}). "
                    "Put `pnpm install` in modes.arena.setup to refresh it."
                )


def _is_installed(origin: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(origin).parts)
