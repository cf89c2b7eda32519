"""The source of a project's installed dependencies, for a reviewer to read and search."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import trio

from moot_sandbox.git.reading import MAX_FILE_BYTES, CodeTree, Matches, grep
from moot_sandbox.syntax.parsing import is_code

_GO_MODULE = re.compile(r"^(?:require)?\s*([\w.~/-]+) (v\S+)", re.M)
_CRATE = re.compile(r'^name = "([\w-]+)"\r?\nversion = "([\w.+-]+)"\r?\nsource = "registry', re.M)


@dataclass
class PackageTree:
    """The source files of the packages in one folder. Settings and data, which may hold secrets, are not."""

    root: Path
    packages: Sequence[str] = (".",)
    """In a cache that all of the user's projects share, the folders that this project depends on."""
    is_hidden: Callable[[str], bool] = lambda _: False
    _paths: list[str] | None = None

    async def paths(self) -> list[str]:
        if self._paths is None:
            self._paths = await trio.to_thread.run_sync(self._walk, abandon_on_cancel=True)
        return self._paths

    async def read(self, path: str) -> bytes | None:
        target = self._resolved(path)
        try:
            if target is None or not self._shows(target) or not (self.root / target).is_file():
                return None
            async with await trio.open_file(self.root / target, "rb") as file:
                return await file.read(MAX_FILE_BYTES)
        except OSError:
            return None

    async def search(self, pattern: str, pathspec: str) -> Matches:
        pathspecs = [pathspec]
        if pathspec == "." or pathspec.startswith(":(glob)**/"):
            files = pathspec.removeprefix(":(glob)") if pathspec != "." else "**"
            pathspecs = [f":(glob){os.path.normpath(f'{package}/{files}')}" for package in self.packages]
        elif pathspec.startswith(":(literal)"):  # Git follows no link, and pnpm links every package.
            if (target := self._resolved(pathspec.removeprefix(":(literal)"))) is None:
                return Matches({}, is_whole=True)
            pathspecs = [f":(literal){target}"]
        elif ".." in pathspec.removeprefix(":(glob)").split("/") or pathspec.startswith(":(glob)/"):
            return Matches({}, is_whole=True)
        lines, is_whole = await grep(self.root, pattern, "--no-index", pathspecs)
        return Matches({path: rows for path, rows in lines.items() if self._shows(path)}, is_whole)

    def _resolved(self, path: str) -> str | None:
        """Return where a path leads once links are followed, or None if that is outside the folder."""
        if "\0" in path:
            return None
        target = Path(os.path.realpath(self.root / path))
        return str(target.relative_to(self.root)) if target.is_relative_to(self.root) else None

    def _shows(self, path: str) -> bool:
        is_a_dependency = any(package == "." or path.startswith(f"{package}/") for package in self.packages)
        return is_a_dependency and is_code(path) and not self.is_hidden(path)

    def _walk(self) -> list[str]:
        found: list[str] = []
        for package in self.packages:
            for folder, _, names in os.walk(self.root / package):
                inner = os.path.relpath(folder, self.root)
                found += filter(self._shows, (os.path.normpath(f"{inner}/{name}") for name in names))
        return sorted(found)


def dependency_trees(
    folders: Sequence[Path], environment: Mapping[str, str], is_excluded: Callable[[str], bool]
) -> dict[str, CodeTree]:
    """Return a tree for each ecosystem, by the name that a model uses. The first folder with one wins."""
    trees: dict[str, CodeTree] = {}
    for folder in folders:
        for name, tree in _installed_for(folder, environment, is_excluded):
            trees.setdefault(name, tree)
    if active := environment.get("VIRTUAL_ENV"):
        for packages in _site_packages(Path(active).resolve()):
            is_in_project = any(packages.is_relative_to(folder) for folder in folders)
            if not is_in_project:
                trees.setdefault("site-packages", PackageTree(packages))
    return trees


def _installed_for(
    folder: Path, environment: Mapping[str, str], is_excluded: Callable[[str], bool]
) -> Iterator[tuple[str, PackageTree]]:
    def in_project(packages: Path) -> PackageTree:
        prefix = packages.relative_to(folder)
        return PackageTree(packages, is_hidden=lambda path: is_excluded(f"{prefix}/{path}"))

    for marker in sorted(folder.glob("*/pyvenv.cfg")):
        for packages in _site_packages(marker.parent):
            yield "site-packages", in_project(packages)
    if _is_real_folder(folder / "node_modules"):
        yield "node_modules", in_project(folder / "node_modules")

    home = Path(environment.get("HOME", "/"))
    go_path = (environment.get("GOPATH") or str(home / "go")).split(os.pathsep)[0]
    go_cache = Path(environment.get("GOMODCACHE") or f"{go_path}/pkg/mod")
    modules = [f"{name}@{version}" for name, version in _GO_MODULE.findall(_manifest(folder / "go.mod"))]
    # Go's cache writes each capital letter as `!` and the small one.
    escaped = [re.sub("[A-Z]", lambda letter: f"!{letter[0].lower()}", module) for module in modules]
    yield from _in_cache("go-modules", go_cache, escaped)

    crates = [f"{name}-{version}" for name, version in _CRATE.findall(_manifest(folder / "Cargo.lock"))]
    for registry in sorted(Path(environment.get("CARGO_HOME") or home / ".cargo").glob("registry/src/*")):
        yield from _in_cache("crates", registry, crates)


def _in_cache(name: str, cache: Path, packages: Sequence[str]) -> Iterator[tuple[str, PackageTree]]:
    root = cache.resolve()
    present = [each for each in packages if not each.startswith("/") and _is_real_folder(root / each)]
    if present:
        yield name, PackageTree(root, present)


def _site_packages(environment: Path) -> list[Path]:
    return sorted(filter(_is_real_folder, environment.glob("lib/*/site-packages")))


def _is_real_folder(path: Path) -> bool:
    """A change under review could add a link of this name, and lead a reviewer anywhere."""
    return os.path.realpath(path) == str(path) and os.access(path, os.X_OK) and path.is_dir()


def _manifest(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.is_file() and not file.is_symlink() else ""
