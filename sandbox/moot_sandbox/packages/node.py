"""npm, pnpm and Yarn."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from moot_sandbox.ecosystems.node import package_manager, workspace_folders
from moot_sandbox.ecosystems.project import Files, read_table, read_text
from moot_sandbox.packages.manager import (
    Declared,
    Manager,
    Request,
    Requirement,
    as_text,
    entries,
    sources_in,
    within,
    workspace_root,
)

_SECTIONS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_RANGE = re.compile(r"(?!\.|.*\.(tgz|tar))((workspace|catalog):|\$)?[\w .^~<>=|*+-]*")
_PNPM_WORKSPACE = "pnpm-workspace.yaml"
_FILES = ("package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock")


class _Node(Manager):
    config_files = (".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", ".pnpmfile.mjs")
    registry_variables = (
        *("npm_config_registry", "NPM_CONFIG_REGISTRY", "pnpm_config_registry"),
        *("YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER"),
    )

    def declared(self, files: Files, manifest: str) -> Declared:
        table = read_table(files, manifest)
        lists: tuple[str, ...]
        if manifest.endswith(_PNPM_WORKSPACE):
            lists, folders = ("catalog", "catalogs", "overrides"), "packages"
            settings = {key: value for key, value in table.items() if key not in (*lists, folders)}
        else:
            lists, folders = (*_SECTIONS, "overrides", "resolutions"), "workspaces"
            settings = {key: table[key] for key in ("packageManager", "devEngines") if key in table}
            settings |= {key: value for key, value in entries(table.get("pnpm")) if key != "overrides"}
        found = {each for key in lists for each in _requirements(table.get(key), key)}
        found.update(_requirements(dict(entries(table.get("pnpm"))).get("overrides"), "overrides"))
        return Declared(frozenset(found), table.get(folders), tool_settings=settings or None)

    def locked_sources(self, files: Files, lock: str) -> set[str]:
        text = re.sub(r"^ *(#|deprecated:).*", "", read_text(files, lock), flags=re.M)
        # An escape sequence could spell any address.
        return sources_in(text) | set(re.findall(r"\S*\\[xuU/]\S*|\b(?:github:|git@)[^\s#\"']+", text))

    def variables(self) -> Mapping[str, str]:
        return {
            "npm_config_ignore_scripts": "true",
            "npm_config_fetch_retries": "1",
            "npm_config_update_notifier": "false",
            "YARN_ENABLE_SCRIPTS": "false",
            "YARN_ENABLE_IMMUTABLE_INSTALLS": "false",
            "YARN_ENABLE_TELEMETRY": "false",
        }

    def outputs(self, files: Files, folder: str) -> Iterable[str]:
        yield from (within(each, "node_modules") for each in (folder, *_members(files, folder)))
        for name in (
            ".pnp.cjs",
            ".pnp.loader.mjs",
            ".yarn/cache",
            ".yarn/unplugged",
            ".yarn/install-state.gz",
        ):
            yield within(folder, name)


class Npm(_Node):
    name = "npm"
    lock_script = "npm install --package-lock-only --ignore-scripts --no-audit --no-fund"
    user_command = "npm install"

    def __init__(self, lock_file: str) -> None:
        self.lock_file = lock_file

    def locked(self, files: Files, lock: str) -> set[tuple[str, str]]:
        return {
            (str(package.get("name", name)), str(package.get("version")))
            for name, package in _npm_packages(read_table(files, lock))
        }

    def locked_sources(self, files: Files, lock: str) -> set[str]:
        sources = set()
        for _, package in _npm_packages(read_table(files, lock)):
            for place in (str(package.get(key, "")) for key in ("resolved", "version")):
                sources |= sources_in(place) or ({place} if "/" in place else set())
        return sources

    def install_script(self, request: Request) -> str:
        return "npm install --ignore-scripts --no-audit --no-fund"


class Pnpm(_Node):
    name = "pnpm"
    lock_file = "pnpm-lock.yaml"
    prelude = 'export XDG_RUNTIME_DIR="$(mktemp -d)"'  # Or it takes a lock in /tmp, which Landlock denies.
    lock_script = "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts"
    user_command = "pnpm install"

    def locked(self, files: Files, lock: str) -> set[tuple[str, str]]:
        return set(
            re.findall(r"^  '?/?(@?[^@\s']+)@([^:'(\s]+).*:\n +resolution:", read_text(files, lock), re.M)
        )

    def install_script(self, request: Request) -> str:
        return "pnpm install --frozen-lockfile --ignore-scripts"


class Yarn(_Node):
    name = "Yarn"
    lock_file = "yarn.lock"
    prelude = """
any_yarn() {
    case $(yarn --version) in
        1.*) yarn install --ignore-scripts --non-interactive ;;
        *) yarn install --mode="$1" ;;
    esac
}
"""
    lock_script = "any_yarn update-lockfile"
    user_command = "yarn install"

    def locked(self, files: Files, lock: str) -> set[tuple[str, str]]:
        entry = r'^"?(@?[^@\s"]+)@(?!workspace:).*:\n  version:? "?([^"\s]+)'
        return set(re.findall(entry, read_text(files, lock), re.M))

    def install_script(self, request: Request) -> str:
        return "any_yarn skip-build"

    def cache_variables(self, cache: Path) -> Mapping[str, str]:
        return {"YARN_GLOBAL_FOLDER": str(cache / "yarn")}


class Bun(_Node):
    name = "Bun"
    user_command = "bun install"
    is_supported = False

    def __init__(self, lock_file: str) -> None:
        self.lock_file = lock_file


def node_project(files: Files, path: str) -> tuple[Manager, str] | None:
    """Return the manager and the folder of the project whose manifest or lock file this is."""
    own, name = posixpath.split(path)
    if name not in (*_FILES, _PNPM_WORKSPACE):
        return None
    folder = workspace_root(path, lambda root: own in _members(files, root))

    def present(unusual: str, usual: str) -> str:
        return unusual if within(folder, unusual) in files else usual

    managers = {
        "npm": Npm(present("npm-shrinkwrap.json", "package-lock.json")),
        "pnpm": Pnpm(),
        "yarn": Yarn(),
        "bun": Bun(present("bun.lockb", "bun.lock")),
    }
    return managers[package_manager(_project_files(files, folder))], folder


def _project_files(files: Files, folder: str) -> Files:
    """Return the manifests below a folder, and its lock files, by their paths within it."""
    prefix = within(folder, "")
    names = (*_FILES, _PNPM_WORKSPACE, "bun.lock", "bun.lockb")
    paths = (path for path in files if path.startswith(prefix) and posixpath.basename(path) in names)
    return {path.removeprefix(prefix): files[path] for path in paths}


def _members(files: Files, root: str) -> list[str]:
    if within(root, "package.json") not in files and within(root, _PNPM_WORKSPACE) not in files:
        return []
    return [within(root, each) for each in workspace_folders(_project_files(files, root))]


def _requirements(table: object, group: str) -> Iterator[Requirement]:
    for name, wanted in entries(table):
        if isinstance(wanted, dict):  # Overrides and catalogs nest.
            yield from _requirements(wanted, group)
        else:
            is_plain = ":" not in name and bool(_RANGE.fullmatch(as_text(wanted)))
            yield Requirement(name, f"{name}@{as_text(wanted)}", group, is_plain)


def _npm_packages(lock: Mapping[str, object]) -> Iterator[tuple[str, dict[str, object]]]:
    """The first version of the format nests its packages under `dependencies`."""
    for path, package in entries(lock.get("packages")):
        if "node_modules/" in path and isinstance(package, dict) and not package.get("link"):
            yield path.rpartition("node_modules/")[2], package
    for name, package in entries(lock.get("dependencies")):
        if isinstance(package, dict):
            yield name, package
            yield from _npm_packages(package)
