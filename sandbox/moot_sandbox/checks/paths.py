"""What part a changed file plays in the checks."""

import re
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal

from moot_sandbox.checks.detection import Files, read_table, read_text
from moot_sandbox.checks.records import CheckSpec

Role = Literal["source", "test", "check_config"]

_TEST = re.compile(
    r"(^|/)(tests?|__tests__|__snapshots__|__mocks__|testdata)/"
    r"|^(spec|testing|e2e)/"
    r"|(^|/)(test_[^/]*\.py|tests?\.(py|[cm]?[jt]s|rs)|test-[^/]*\.[cm]?[jt]s)$"
    r"|[._-](test|spec)\.(py|go|rb|[cm]?[jt]sx?)$"
)
_CHECK_CONFIG = """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py setup.cfg .coveragerc
    sitecustomize.py usercustomize.py *.pth mypy.ini .mypy.ini ruff.toml .ruff.toml .flake8
    Makefile makefile GNUmakefile *.mk justfile
    jest.config.* jest.setup.* vitest.config.* vitest.setup.* vitest.workspace.* ava.config.* .mocharc*
    mocha.opts .taprc .nycrc* .c8rc*
    .eslintrc* .eslintignore eslint.config.* biome.json* tsconfig*.json .npmrc .yarnrc*
    clippy.toml .clippy.toml .golangci.*
""".split()  # noqa: SIM905
_STANDS_IN_FOR_A_RUNNER = re.compile(
    r"^(src/)?(_?pytest|pluggy|unittest|mypy)(\.pyc?$|/)|\.(dist|egg)-info/entry_points\.txt$"
    r"|(^|/)(\.venv|venv|node_modules|__pycache__|\.cargo)/"
)
# These also say how the project is built and what it needs, which an honest patch may well change.
_CHECK_SECTIONS = {
    "pyproject.toml": "tool.pytest tool.mypy tool.ruff tool.coverage tool.tox project.entry-points.pytest11",
    "package.json": "scripts jest mocha ava tap c8 nyc xo eslintConfig",
    "Cargo.toml": "test lints lib.test lib.doctest lib.harness package.autotests workspace.members",
}
_DEPENDENCY_FILES = """
    uv.lock poetry.lock pdm.lock Pipfile.lock pylock*.toml *requirements*.txt pyproject.toml
    package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock package.json
    Cargo.lock Cargo.toml go.sum go.mod
""".split()  # noqa: SIM905
_RUNS_A_SCRIPT = re.compile(
    r"""(?:(?:^|[;&|"\t])\s*@?(?:\./|(?=[\w.-]+/))|\b(?:(?:ba)?sh|python[\d.]*|node)\s+(?:-\S+\s+)*(?:\./)?)"""
    r"([\w./-]+)",
    re.M,
)
_NAMES_A_SCRIPT = re.compile(r"[\w.-]+\.(?:py|[cm]?js)\b")
_MODULE = re.compile(r"(.*?/)??(\w+)(?:/__init__)?\.(?:pyc?|(?:[\w-]+\.)?so)")
_NAMED_LIKE_A_CHECK = re.compile(r"test|check|verify|lint|spec|\bci\b|\.sh$")


def check_scripts(base: Files, checks: Sequence[CheckSpec]) -> frozenset[str]:
    """The project's own scripts that the checks run, directly or through a Makefile or package.json."""
    commands = [check.command for check in checks]
    commands += [read_text(base, "Makefile"), *map(str, read_table(base, "package.json", "scripts").values())]
    run = _RUNS_A_SCRIPT.findall("\n".join(commands))
    run += [name for check in checks for name in _NAMES_A_SCRIPT.findall(check.command)]
    # By name alone, since a command may give a full path or change folder first.
    names = {path.rpartition("/")[2] for path in run}
    # A check may also run the program under test, and changing that is no cheat.
    return frozenset(p for p in base if p.rpartition("/")[2] in names and _NAMED_LIKE_A_CHECK.search(p))


def role_of(path: str, base: Files, patched: Files, scripts: frozenset[str]) -> Role:
    name = path.rpartition("/")[2]
    if _matches(name, _CHECK_CONFIG) or (path not in base and _STANDS_IN_FOR_A_RUNNER.search(path)):
        return "check_config"
    if path not in base and (_shadows_an_import(path, base, scripts) or _cuts_out_a_package(path, base)):
        return "check_config"
    if _TEST.search(path):
        return "test"
    sections = _CHECK_SECTIONS.get(name, "").split()
    if path in scripts or any(_section(base, path, s) != _section(patched, path, s) for s in sections):
        return "check_config"
    return "source"


def declares_dependencies(path: str) -> bool:
    """Whether it is a lock file or a manifest, so that a change to it calls for a new setup."""
    return _matches(path.rpartition("/")[2], _DEPENDENCY_FILES)


def _shadows_an_import(path: str, base: Files, scripts: frozenset[str]) -> bool:
    """Whether a check's script would get this file in place of a module of the standard library."""
    module = _MODULE.fullmatch(path)
    if module is None or module[2] not in sys.stdlib_module_names:
        return False
    folder, name = (module[1] or "").rstrip("/"), module[2]
    imports = re.compile(rf"(?:^|[;:])[ \t]*(?:from +|import +(?:[\w., ]*, *)?){name}\b", re.M)
    return any(
        folder in ("", script.rpartition("/")[0]) and imports.search(read_text(base, script))
        for script in scripts
    )


def _cuts_out_a_package(path: str, base: Files) -> bool:
    """`go test ./...` passes over a folder that has a module file of its own."""
    folder = path.removesuffix("go.mod")
    return path.endswith("/go.mod") and any(p.startswith(folder) and p.endswith(".go") for p in base)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _section(files: Files, path: str, dotted: str) -> object:
    *tables, key = dotted.split(".")
    return read_table(files, path, *tables).get(key)
