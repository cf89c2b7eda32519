"""Which checks a project has. Only the base commit is read, so no contestant can choose its own."""

import json
import re
import shlex
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from moot_sandbox.checks.records import CheckKind, CheckSpec

Files = Mapping[str, bytes]

# The project's environment comes first on PATH, whether venv, uv or poetry made it.
PYTEST = CheckSpec(name="pytest", kind="test", command="python3 -m pytest", takes_files=True)

_MANIFESTS = ("pyproject.toml", "setup.py", "pytest.ini", "package.json", "Cargo.toml", "go.mod", "Makefile")
_PYTHON_TEST = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")
_NAMES_PYTEST = re.compile(r"(^|/)(pyproject\.toml|setup\.(cfg|py)|tox\.ini)$|requirements.*\.(txt|in)$")
_TARGETS: dict[CheckKind, tuple[str, ...]] = {
    "typecheck": ("typecheck", "type-check", "check-types", "types"),
    "test": ("test", "tests", "check"),
    "lint": ("lint",),
}


def given_checks(commands: Sequence[str]) -> list[CheckSpec]:
    return [CheckSpec(name=command, kind="custom", command=command) for command in dict.fromkeys(commands)]


def detect_checks(files: Files, started_in: str = "") -> list[CheckSpec]:
    """Those of the repository's root, or where that is no project, of the nearest one above `started_in`."""
    folders = ["", *(f"{folder}/" for folder in (PurePosixPath(started_in) / "_").parents if folder.name)]
    project = next((f for f in folders if any(f + manifest in files for manifest in _MANIFESTS)), "")
    if not project:
        return _detect(files)
    enter = f"cd {shlex.quote(f'./{project}')} && "
    return [
        check.model_copy(update={"command": enter + check.command, "takes_files": False})
        for check in _detect(_Within(files, project))
    ]


@dataclass(frozen=True)
class _Within(Mapping[str, bytes]):
    files: Files
    folder: str

    def __getitem__(self, path: str) -> bytes:
        return self.files[self.folder + path]

    def __iter__(self) -> Iterator[str]:
        return (path.removeprefix(self.folder) for path in self.files if path.startswith(self.folder))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _detect(files: Files) -> list[CheckSpec]:
    """What the project configures; then a Make target, and then a guess, for a kind that is still missing."""
    checks = [*_python(files), *_node(files), *_cargo(files), *_go(files)]
    for fallback in (_make, _python_tests_by_their_files):
        kinds = {check.kind for check in checks}
        checks += [check for check in fallback(files) if check.kind not in kinds]
    return sorted(checks, key=lambda check: list(_TARGETS).index(check.kind))


def detect_build(files: Files, ignored: Sequence[str]) -> list[CheckSpec]:
    """The build script of a Node project whose checkout has built code, which a fresh worktree lacks."""
    built = any(path.rstrip("/").rpartition("/")[2] in ("dist", "build", "lib", "out") for path in ignored)
    if built and (command := _script_command(files, "build")):
        return [
            CheckSpec(name=f"{_package_manager(files)} build", kind="typecheck", command=command, builds=True)
        ]
    return []


def read_text(files: Files, path: str) -> str:
    """A missing file reads as an empty one."""
    return files.get(path, b"").decode("utf-8-sig", "replace").replace("\r\n", "\n")


def read_table(files: Files, path: str, *keys: str) -> dict[str, Any]:
    """The table under `keys` in a TOML or JSON file; empty if it is missing or malformed."""
    try:
        value = (tomllib.loads if path.endswith(".toml") else json.loads)(read_text(files, path))
    except (ValueError, RecursionError):
        return {}
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _python(files: Files) -> Iterator[CheckSpec]:
    tools = read_table(files, "pyproject.toml", "tool")
    mypy_ini = "\n".join(read_text(files, path) for path in ("mypy.ini", ".mypy.ini", "setup.cfg"))
    if "mypy" in tools or "[mypy]" in mypy_ini:
        names_targets = read_table(files, "pyproject.toml", "tool", "mypy").keys() & {
            "files",
            "packages",
            "modules",
        } or re.search(r"^(files|packages|modules)\s*=", mypy_ini.partition("[mypy]")[2], re.M)
        command = "python3 -m mypy" if names_targets else "python3 -m mypy ."
        yield CheckSpec(name="mypy", kind="typecheck", command=command)
    if "ruff" in tools or "ruff.toml" in files or ".ruff.toml" in files:
        yield CheckSpec(name="ruff", kind="lint", command="ruff check --no-fix --output-format concise .")
    if _configures_pytest(files):
        yield PYTEST


def _configures_pytest(files: Files) -> bool:
    if any(path in files for path in ("pytest.ini", ".pytest.ini", "pytest.toml")):
        return True
    return any(_PYTHON_TEST.search(path) for path in files) and any(
        path.rpartition("/")[2] == "conftest.py"
        or (path.count("/") <= 1 and _NAMES_PYTEST.search(path) and b"pytest" in files[path])
        for path in files
    )


def _python_tests_by_their_files(files: Files) -> Iterator[CheckSpec]:
    tests = {path: read_text(files, path) for path in files if _PYTHON_TEST.search(path)}
    if any(
        re.search(r"^(def test|async def test|import pytest|from pytest)", t, re.M) for t in tests.values()
    ):
        yield PYTEST
    elif cases := [path for path, text in tests.items() if "TestCase" in text]:
        # Discovery enters only packages, so a plain folder of tests has to be named.
        folder = Counter(path.partition("/")[0] if "/" in path else "" for path in cases).most_common(1)[0][0]
        plain_folder = folder in ("test", "tests") and f"{folder}/__init__.py" not in files
        start = f" -s {folder}" if plain_folder else ""
        yield CheckSpec(name="unittest", kind="test", command=f"python3 -m unittest discover -v{start}")
    elif any(re.search(r"^class Test", text, re.M) for text in tests.values()):
        yield PYTEST


def _package_manager(files: Files) -> str:
    declared = str(read_table(files, "package.json").get("packageManager", "")).partition("@")[0]
    if declared in ("npm", "pnpm", "yarn"):
        return declared
    return "pnpm" if "pnpm-lock.yaml" in files else "yarn" if "yarn.lock" in files else "npm"


def _script_command(files: Files, script: str) -> str | None:
    """How to run a script of the root package, or else of the workspaces that have it."""

    def has_it(manifest: str) -> bool:
        scripts = read_table(files, manifest, "scripts")
        # `npm init` writes a test script that only fails.
        return script in scripts and "no test specified" not in str(scripts[script])

    manager = _package_manager(files)
    if has_it("package.json"):
        return f"{manager} run {script}"
    has_workspaces = "pnpm-workspace.yaml" in files or "workspaces" in read_table(files, "package.json")
    if not has_workspaces or not any(has_it(path) for path in files if path.endswith("/package.json")):
        return None
    if manager == "pnpm":
        return f"pnpm -r --no-bail run {script}"
    return f"npm run {script} --workspaces --if-present"


def _node(files: Files) -> Iterator[CheckSpec]:
    for kind, scripts in _TARGETS.items():
        for script in scripts:
            if command := _script_command(files, script):
                yield CheckSpec(name=f"{_package_manager(files)} {script}", kind=kind, command=command)
                break


def _cargo(files: Files) -> Iterator[CheckSpec]:
    if "Cargo.toml" in files:
        yield CheckSpec(
            name="cargo test", kind="test", command="cargo test --offline --workspace --no-fail-fast"
        )
        if "clippy.toml" in files or ".clippy.toml" in files or b"lints.clippy" in files["Cargo.toml"]:
            command = "cargo clippy --offline --workspace --message-format short"
            yield CheckSpec(name="cargo clippy", kind="lint", command=command)


def _go(files: Files) -> Iterator[CheckSpec]:
    if "go.mod" in files:
        yield CheckSpec(name="go test", kind="test", command="go test -v ./...")
        yield CheckSpec(name="go vet", kind="lint", command="go vet ./...")


def _make(files: Files) -> Iterator[CheckSpec]:
    makefile = next((read_text(files, p) for p in ("GNUmakefile", "makefile", "Makefile") if p in files), "")
    targets = " ".join(re.findall(r"^([\w][\w .-]*)::?(?![:=])", makefile, re.M)).split()
    for kind, names in _TARGETS.items():
        if name := next((name for name in names if name in targets), None):
            yield CheckSpec(name=f"make {name}", kind=kind, command=f"make {name}")
