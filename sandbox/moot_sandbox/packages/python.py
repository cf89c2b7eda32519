"""pip, uv and Poetry."""

import ast
import configparser
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from moot_records.python_source import parse_python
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

_REQUIREMENTS_FILE = re.compile(r"(^|/)([^/]*requirements[^/]*|requirements/[^/]*)\.(txt|in)$")
_PLAIN = re.compile(r"[A-Za-z0-9][\w.-]* *(\[[\w., -]*\])? *(\(?[<>=!~][\w.*+!<>=~, -]*\)?)? *(;[^\n@/\\]*)?")
_INDEX_OPTION = re.compile(r"(-i|-f|--index-url|--extra-index-url|--find-links|--no-index|--trusted-host)\b")
_UV_SOURCES = ("index", "index-url", "extra-index-url", "find-links")
_UV_LISTS = ("dev-dependencies", "constraint-dependencies", "override-dependencies")

# A project with no virtual environment gets one that also sees the packages of the Python on PATH.
_ENVIRONMENT = r"""
if [ -z "$VIRTUAL_ENV" ]; then
    export VIRTUAL_ENV="$PWD/.venv"
    if [ ! -d .venv ]; then
        outer=$(python3 -c 'import site
for each in site.getsitepackages() + [site.getusersitepackages()]:
    print("import site; site.addsitedir(%r)" % each)')
        python3 -m venv --without-pip .venv
        library=$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
        printf '%s\n' "$outer" >"$library/outer.pth"
    fi
fi
python="$VIRTUAL_ENV/bin/python"
export UV_PROJECT_ENVIRONMENT="$VIRTUAL_ENV" UV_PYTHON="$python"
any_pip() {
    if "$python" -m pip --version >/dev/null 2>&1; then "$python" -m pip "$@"
    elif command -v uv >/dev/null; then env ${PIP_INDEX_URL:+UV_DEFAULT_INDEX="$PIP_INDEX_URL"} uv pip "$@"
    else pip3 --python "$python" "$@"
    fi
}
"""


class Pip(Manager):
    name = "pip"
    config_files = ("uv.toml", "poetry.toml")
    registry_variables = (
        *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"),
        *("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    )
    prelude = _ENVIRONMENT

    def declared(self, files: Files, manifest: str) -> Declared:
        if manifest.endswith(".toml"):
            return _pyproject(files, manifest, is_locked=self.lock_file is not None)
        if _REQUIREMENTS_FILE.search(manifest):
            return _requirements_file(read_text(files, manifest), manifest)
        read = _setup_py if manifest.endswith(".py") else _setup_cfg
        return Declared(frozenset(read(read_text(files, manifest))))

    def install_script(self, request: Request) -> str:
        """Only wheels, since building a package runs its code."""
        lines = [
            each.text for each in request.requirements if each.is_plain or _INDEX_OPTION.match(each.text)
        ]
        listed = f'printf "%s\\n" {shlex.join(lines)} >"$TMPDIR/wanted.txt"'
        return f'{listed}\nany_pip install --only-binary :all: -r "$TMPDIR/wanted.txt"' if lines else ""

    def advice(self, added: Sequence[Requirement]) -> str | None:
        if self.lock_file:
            return self.user_command
        wanted = dict.fromkeys(each.text for each in added if each.is_plain)
        return f"pip install {shlex.join(wanted)}" if wanted else None

    def variables(self) -> Mapping[str, str]:
        return {
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_INPUT": "1",
            "PIP_RETRIES": "2",
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_LINK_MODE": "copy",
            "POETRY_INSTALLER_ONLY_BINARY": ":all:",
            "POETRY_KEYRING_ENABLED": "false",
            "POETRY_NO_INTERACTION": "1",
        }

    def outputs(self, files: Files, folder: str) -> Iterable[str]:
        return [".venv"]


class _Locking(Pip):
    def locked(self, files: Files, lock: str) -> set[tuple[str, str]]:
        return {
            (str(each.get("name")), str(each.get("version")))
            for each in toml_packages(files, lock)
            if not {"editable", "virtual"} & dict(entries(each.get("source"))).keys()
        }

    def locked_sources(self, files: Files, lock: str) -> set[str]:
        return toml_sources(files, lock)

    def install_script(self, request: Request) -> str:
        """Installing leaves the user's other packages alone, so those that the patch drops go by name."""
        uninstall = (
            f"PIP_YES=1 any_pip uninstall -- {shlex.join(request.dropped)}\n" if request.dropped else ""
        )
        return uninstall + self._sync(request.groups("group"), request.groups("extra"))

    def _sync(self, groups: list[str], extras: list[str]) -> str:
        raise NotImplementedError


class Uv(_Locking):
    name = "uv"
    lock_file = "uv.lock"
    lock_script = "uv lock --no-build"
    user_command = "uv sync"

    def _sync(self, groups: list[str], extras: list[str]) -> str:
        chosen = [*(f"--group={name}" for name in groups), *(f"--extra={name}" for name in extras)]
        options = ["--frozen", "--inexact", "--no-build", "--all-packages", "--no-install-workspace", *chosen]
        return f"uv sync {shlex.join(options)}"


class Poetry(_Locking):
    name = "Poetry"
    lock_file = "poetry.lock"
    # Before version 2, Poetry upgrades everything unless it is told not to.
    lock_script = "poetry lock $(poetry lock --help | grep -o -m1 -e --no-update)"
    user_command = "poetry install"

    def declared(self, files: Files, manifest: str) -> Declared:
        return _pyproject(files, manifest, is_locked=True, locks_own_version=False)

    def variables(self) -> Mapping[str, str]:
        """Locking builds a source distribution to read its metadata, and Poetry has no setting against that.

        It builds in a new environment from virtualenv, which this makes fail before any package's code runs.
        """
        return {**super().variables(), "VIRTUALENV_DISCOVERY": "Moot does not build source distributions"}

    def _sync(self, groups: list[str], extras: list[str]) -> str:
        chosen = [*(f"--with={name}" for name in groups), *(f"--extras={name}" for name in extras)]
        return f"poetry install --no-root --no-directory {shlex.join(chosen)}"


class _Unsupported(Pip):
    is_supported = False

    def __init__(self, name: str, lock_file: str, user_command: str) -> None:
        self.name, self.lock_file, self.user_command = name, lock_file, user_command

    def declared(self, files: Files, manifest: str) -> Declared:
        return Declared(super().declared(files, manifest).requirements)


class _UnsupportedTables(_Unsupported):
    """Its manifest is TOML, with a table of names and versions for each group."""

    def declared(self, files: Files, manifest: str) -> Declared:
        tables = read_table({"it.toml": files.get(manifest, b"")}, "it.toml")
        groups = [group for group in tables if group.endswith(("packages", "dependencies"))]
        listed = ((group, *each) for group in groups for each in entries(tables[group]))
        return Declared(
            frozenset(Requirement(name, f"{name} {as_text(v)}", group) for group, name, v in listed)
        )


_OTHERS = {
    "Pipfile": _UnsupportedTables("Pipenv", "Pipfile.lock", "pipenv install"),
    "pixi.toml": _UnsupportedTables("pixi", "pixi.lock", "pixi install"),
}
_PIP, _UV, _POETRY, _PDM = Pip(), Uv(), Poetry(), _Unsupported("PDM", "pdm.lock", "pdm install")


def python_project(files: Files, path: str) -> tuple[Manager, str] | None:
    """Return the manager and the folder of the project whose manifest or lock file this is."""
    folder, name = posixpath.split(path)
    if _REQUIREMENTS_FILE.search(path):
        compiled = name.removesuffix(".in") + ".txt"
        if name.endswith(".in") and within(folder, compiled) in files:
            return _Unsupported("pip-compile", compiled, f"pip install -r {compiled}"), folder
        return _PIP, folder
    if name in _OTHERS:
        return _OTHERS[name], folder
    if name in ("setup.py", "setup.cfg"):
        return _PIP, folder
    if name not in ("pyproject.toml", "uv.lock", "poetry.lock"):
        return None
    for manager in (_UV, _POETRY, _PDM):
        if within(folder, manager.lock_file or "") in files:
            return manager, folder

    def is_uv_workspace(root: str) -> bool:
        members = read_table(files, within(root, "pyproject.toml"), "tool", "uv", "workspace").get("members")
        relative = posixpath.relpath(folder, root or ".")
        return within(root, "uv.lock") in files and any(fnmatchcase(relative, m) for m in _texts(members))

    if (root := workspace_root(path, is_uv_workspace)) != folder:
        return _UV, root
    return _POETRY if read_table(files, path, "tool", "poetry", "dependencies") else _PIP, folder


def _texts(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list | tuple) else []


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _requirements(listed: object, group: str) -> Iterator[Requirement]:
    for text in filter(None, map(str.strip, _texts(listed))):
        name = re.split(r"[^\w.-]", text)[0]
        yield Requirement(_normal(name), text, group, is_plain=bool(_PLAIN.fullmatch(text)))


def _pyproject(files: Files, path: str, *, is_locked: bool, locks_own_version: bool = True) -> Declared:
    project, groups = (read_table(files, path, table) for table in ("project", "dependency-groups"))
    uv, poetry = (read_table(files, path, "tool", tool) for tool in ("uv", "poetry"))
    found = set(_requirements(project.get("dependencies"), ""))
    for extra, listed in entries(project.get("optional-dependencies")):
        found.update(_requirements(listed, f"extra:{extra}"))
    for group, listed in groups.items():
        found.update(_requirements(listed, f"group:{group}"))
    for key in _UV_LISTS if is_locked else _UV_LISTS[:1]:
        found.update(_requirements(uv.get(key), key))
    found.update(_poetry_requirements(poetry))
    # An extra may name the project itself, which must not be fetched from a registry.
    own_name = _normal(str(project.get("name")))
    requirements = frozenset(each for each in found if each.name != own_name or not each.is_plain)

    outside = {name: source for name, source in entries(uv.get("sources")) if source != {"workspace": True}}
    sources = (*map(uv.get, _UV_SOURCES), outside, poetry.get("source"))
    uv_settings = {k: v for k, v in uv.items() if k not in (*_UV_LISTS, "sources", "workspace")}
    if not is_locked:
        return Declared(
            requirements, sources=sources if any(sources) else None, tool_settings=uv_settings or None
        )
    # To read metadata that is dynamic, the tool runs the project's build backend.
    building = [
        project.get("dynamic"),
        poetry.get("build"),
        poetry.get("requires-plugins"),
        uv_settings,
        *(read_table(files, path, "tool", tool) for tool in ("hatch", "setuptools", "pdm")),
        read_table(files, path, "build-system"),
    ]
    identity = (project.get("name"), project.get("version")) if locks_own_version else None
    other_inputs = (identity, project.get("requires-python"), found, groups, uv.get("workspace"))
    return Declared(
        requirements,
        (*other_inputs, poetry.get("extras")),
        sources if any(sources) else None,
        building if any(building) else None,
    )


def _poetry_requirements(poetry: Mapping[str, object]) -> Iterator[Requirement]:
    tables = {"": poetry.get("dependencies"), "group:dev": poetry.get("dev-dependencies")}
    groups = ((f"group:{name}", dict(entries(table))) for name, table in entries(poetry.get("group")))
    for group, table in (*tables.items(), *((group, table.get("dependencies")) for group, table in groups)):
        for name, wanted in entries(table):
            # With no URL or path, it has no slash and no `@`.
            is_plain = not re.search(r'[/@]|"(git|url|path|file)"', as_text(wanted))
            yield Requirement(_normal(name), f"{name} {as_text(wanted)}", group, is_plain)


def _requirements_file(text: str, path: str) -> Declared:
    """Files that it includes are read only if they are manifests themselves."""
    lines = re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", text.replace("\\\n", " "), flags=re.M).splitlines()
    wanted = [
        line for line in lines if not re.match(r"\s*(-[rc]|--(requirement|constraint)|(-e *)?\.)", line)
    ]
    return Declared(frozenset(_requirements(wanted, path)))


def _setup_cfg(text: str) -> Iterator[Requirement]:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=["#"])
    with suppress(configparser.Error):
        parser.read_string(text)
        yield from _requirements(parser.get("options", "install_requires", fallback="").splitlines(), "")
        for extra, listed in parser.items("options.extras_require"):
            yield from _requirements(listed.splitlines(), f"extra:{extra}")


def _setup_py(text: str) -> Iterator[Requirement]:
    """The script is never run, so only lists that are written out in the call are seen."""
    with suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.walk(parse_python(text)):
            if isinstance(node, ast.keyword) and node.arg in ("install_requires", "extras_require"):
                with suppress(ValueError, TypeError):
                    value = ast.literal_eval(node.value)
                    yield from _requirements(value, "")
                    for extra, listed in entries(value):
                        yield from _requirements(listed, f"extra:{extra}")
