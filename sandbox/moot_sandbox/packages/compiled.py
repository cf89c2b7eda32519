"""Cargo and Go. Both only download, into a cache from which the checks then build."""

import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from moot_sandbox.ecosystems.project import Files, read_table, read_text
from moot_sandbox.packages.manager import (
    Declared,
    Manager,
    Request,
    Requirement,
    as_text,
    entries,
    toml_packages,
    toml_sources,
    within,
    workspace_root,
)

_CARGO_SECTIONS = re.compile(r"((dev|build)[-_])?dependencies")


class Cargo(Manager):
    name = "Cargo"
    lock_file = "Cargo.lock"
    config_files = (".cargo/config.toml", ".cargo/config")
    source_suffixes = (".rs",)
    lock_script = "cargo update --workspace"
    user_command = "cargo fetch"

    def declared(self, files: Files, manifest: str) -> Declared:
        table = read_table(files, manifest)
        workspace, package = (read_table(files, manifest, key) for key in ("workspace", "package"))
        found = set()
        for owner in (table, workspace, *(each for _, each in entries(table.get("target")))):
            for section, listed in entries(owner):
                for name, wanted in entries(listed) if _CARGO_SECTIONS.fullmatch(section) else ():
                    is_plain = not {"git", "registry-index"} & dict(entries(wanted)).keys()
                    # Features do not always show in the lock file, so they are no sign that it is stale.
                    source = {key: value for key, value in entries(wanted) if "features" not in key}
                    text = as_text(
                        source.get("version") if source.keys() == {"version"} else source or wanted
                    )
                    found.add(Requirement(name, f"{name} {text}", is_plain=is_plain))
        shared_version = dict(entries(workspace.get("package"))).get("version")
        return Declared(
            frozenset(found),
            (package.get("name"), package.get("version"), shared_version, workspace.get("members")),
            sources={key: table[key] for key in ("patch", "replace") if key in table} or None,
            may_add_packages=re.findall(r"features\s*=\s*\[[^]]*", read_text(files, manifest)) or None,
        )

    def locked(self, files: Files, lock: str) -> set[tuple[str, str]]:
        fetched = (each for each in toml_packages(files, lock) if "source" in each)
        return {(str(each.get("name")), str(each.get("version"))) for each in fetched}

    def locked_sources(self, files: Files, lock: str) -> set[str]:
        return toml_sources(files, lock)

    def install_script(self, request: Request) -> str:
        return "cargo fetch --locked"

    def cache_variables(self, cache: Path) -> Mapping[str, str]:
        return {"CARGO_HOME": str(cache / "cargo")}


class Go(Manager):
    name = "Go"
    lock_file = "go.sum"
    always_locks = True
    rewrites = ("go.mod",)
    vendor_file = "vendor/modules.txt"
    source_suffixes = (".go",)
    registry_variables = ("GOPROXY", "GOSUMDB", "GONOSUMDB")
    # `direct` would contact any host that a module's path names. The user's own cache is asked first.
    prelude = r"""
proxies=$(go env GOPROXY | sed -E 's/[,|]?direct//')
export GOPROXY="${USERS_GOMODCACHE:+file://$USERS_GOMODCACHE/cache/download,}${proxies:-off}"
"""
    lock_script = "go mod tidy"
    user_command = "go mod download"

    def declared(self, files: Files, manifest: str) -> Declared:
        text = re.sub(r"//.*", "", read_text(files, manifest))
        required = re.findall(r'^[ \t]*(?:require[ \t(]+)?"?([^\s"]+)"?[ \t]+(v\d\S*)[ \t)]*$', text, re.M)
        return Declared(
            frozenset(
                Requirement(path, f"{path} {version}") for path, version in required if path != "retract"
            ),
            may_add_packages=re.findall(r".*=>.*", text) or None,
        )

    def locked(self, files: Files, lock: str) -> set[tuple[str, str]]:
        return set(re.findall(r"^(\S+) (v[^\s/]+) h1:", read_text(files, lock), re.M))

    def install_script(self, request: Request) -> str:
        return "go mod download"

    def variables(self) -> Mapping[str, str]:
        return {"GOVCS": "*:off", "GOFLAGS": "-modcacherw", "GOTOOLCHAIN": "local"}

    def cache_variables(self, cache: Path) -> Mapping[str, str]:
        return {"GOMODCACHE": str(cache / "go")}


def compiled_project(files: Files, path: str) -> tuple[Manager, str] | None:
    """Return the manager and the folder of the project whose manifest or lock file this is."""
    folder, name = posixpath.split(path)
    if name in ("go.mod", "go.sum"):
        return Go(), folder
    if name not in ("Cargo.toml", "Cargo.lock"):
        return None
    if within(folder, "Cargo.lock") in files:
        return Cargo(), folder
    return Cargo(), workspace_root(
        path, lambda root: "workspace" in read_table(files, within(root, "Cargo.toml"))
    )
