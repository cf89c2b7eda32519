"""Python: pytest, unittest, mypy and ruff, virtual environments, and where imports resolve."""

# ruff: noqa: SIM905 (a list of words reads better than a word a line)

import base64
import hashlib
import json
import os
import re
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self

import platformdirs

from moot_sandbox.check_records import CheckSpec, SingleTests
from moot_sandbox.confinement.host import home_folder, interpreter
from moot_sandbox.confinement.policy import Grant, Mount
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.base import Ecosystem
from moot_sandbox.ecosystems.project import (
    Dependency,
    Files,
    ImportGuard,
    Project,
    TestSelection,
    read_table,
    read_text,
)
from moot_sandbox.ecosystems.tables import Layout, ManagedFolder, OutputPatterns, Toolchain
from moot_sandbox.git.program import git, readable, split_paths
from moot_sandbox.syntax.parsing import descendants, parse, rows_of

# The project's environment comes first on PATH, whether venv, uv or poetry made it.
PYTEST = CheckSpec(name="pytest", kind="test", command="python3 -m pytest", takes_files=True)

_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_LINKED_FOLDER = re.compile(r"""^/.*\S|(?<=['"])/[^'"\n]+""", re.M)
_PYTHON_TEST = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")
_NAMES_PYTEST = re.compile(r"(^|/)(pyproject\.toml|setup\.(cfg|py)|tox\.ini)$|requirements.*\.(txt|in)$")
_PYTEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_RUNS_PYTEST = re.compile(r"(^|/bin/|&& |-m |run )pytest( |$)")
_MODULE = re.compile(r"(.*?/)??(\w+)(?:/__init__)?\.(?:pyc?|(?:[\w-]+\.)?so)")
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


class Python(Ecosystem):
    layout = Layout(
        manifests=["pyproject.toml", "setup.py", "pytest.ini"],
        tests=[r"(^|/)(test_[^/]*|tests?)\.py$", r"[._-](test|spec)\.py$"],
        silencers=[
            r"#\s*(?:type|pyright|ty|pyrefly):\s*ignore(?:\[[^]]*\])?",
            r"#\s*(?:(?:ruff|flake8):\s*)?(?i:noqa)(?::[ \w,]*)?",
            r"#\s*(?:mypy:|pyright:|pylint:\s*(?:disable|skip-file)|nosec\b|fmt:\s*(?:off|skip)).*",
            r"@(?:typing\.)?no_type_check\b",
        ],
        check_config="""
            conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py setup.cfg
            .coveragerc sitecustomize.py usercustomize.py *.pth
            mypy.ini .mypy.ini ruff.toml .ruff.toml .flake8
        """.split(),
        check_sections={
            "pyproject.toml": """
                tool.pytest tool.mypy tool.ruff tool.coverage tool.tox project.entry-points.pytest11
            """.split()
        },
        runner_stand_ins=[
            r"^(src/)?(_?pytest|pluggy|unittest|mypy)(\.pyc?$|/)",
            r"\.(dist|egg)-info/entry_points\.txt$",
            r"(^|/)(\.venv|venv|__pycache__)/",
        ],
        dependency_files="""
            uv.lock poetry.lock pdm.lock Pipfile.lock pylock*.toml *requirements*.txt pyproject.toml
        """.split(),
        installed=["*.egg-info", "__pypackages__"],
        relocated=[r"^site-packages/[^/]*\.(pth|py|egg-link)$"],
        caches=["__pycache__", "*.pyc", ".*_cache", ".hypothesis", ".coverage"],
        tool_folders=[".venv/bin", "venv/bin"],
        unsearched=[".venv", "__pycache__", ".mypy_cache", ".tox"],
    )
    messages = OutputPatterns(
        cannot_start=[
            r"\S*python[\d.]*: (No module named|can't open file) .*",
            r".*: error: unrecognized arguments: .*",
            r"ERROR: (file or directory not found|Missing required plugins).*",
        ],
        missing=[r"(ModuleNotFoundError|ImportError|FileNotFoundError): .*"],
        noise=[r"-+ generated xml file: .*"],
        whole_suites=[r"\._FailedTest\.", r"\.(setUp|tearDown)(Class|Module)$"],
    )
    toolchain = Toolchain(
        programs="python python3 uv poetry pytest mypy ruff".split(),
        interpreters=[_PYTHON.pattern],
        script_suffixes=[".py"],
        folders=[
            ManagedFolder(
                "PYENV_ROOT", ".pyenv", "bin libexec plugins pyenv.d shims version versions".split()
            ),
            ManagedFolder("PYTHONUSERBASE", ".local", ["lib"]),
            ManagedFolder("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
        ],
        variables=["PYENV_VERSION"],
        prefix_parts=["pyvenv.cfg", "ssl/cacert.pem", "ssl/cert.pem", "ssl/openssl.cnf"],  # conda has its own
        # pytest expands variables in a report's path and leaves unset ones alone. This one is set only within
        # a test, so a pytest that the tests themselves start reports elsewhere.
        report_suffix="$PYTEST_CURRENT_TEST",
    )

    def detect_checks(self, files: Files) -> Iterator[CheckSpec]:
        tools = read_table(files, "pyproject.toml", "tool")
        mypy_ini = "\n".join(read_text(files, path) for path in ("mypy.ini", ".mypy.ini", "setup.cfg"))
        if "mypy" in tools or "[mypy]" in mypy_ini:
            keys = {*read_table(files, "pyproject.toml", "tool", "mypy")}
            keys.update(re.findall(r"^(\w+)\s*=", mypy_ini.partition("[mypy]")[2], re.M))
            command = "python3 -m mypy" if keys & {"files", "packages", "modules"} else "python3 -m mypy ."
            yield CheckSpec(name="mypy", kind="typecheck", command=command)
        if "ruff" in tools or "ruff.toml" in files or ".ruff.toml" in files:
            yield CheckSpec(name="ruff", kind="lint", command="ruff check --no-fix --output-format concise .")
        if _configures_pytest(files):
            yield PYTEST

    def guess_checks(self, files: Files) -> Iterator[CheckSpec]:
        tests = {path: read_text(files, path) for path in files if _PYTHON_TEST.search(path)}
        pytest_style = re.compile(r"^(def test|async def test|import pytest|from pytest)", re.M)
        if any(map(pytest_style.search, tests.values())):
            yield PYTEST
        elif cases := [path for path, text in tests.items() if "TestCase" in text]:
            # Discovery enters only packages, so a plain folder of tests has to be named.
            folder = Counter(p.partition("/")[0] if "/" in p else "" for p in cases).most_common(1)[0][0]
            plain_folder = folder in ("test", "tests") and f"{folder}/__init__.py" not in files
            start = f" -s {folder}" if plain_folder else ""
            yield CheckSpec(name="unittest", kind="test", command=f"python3 -m unittest discover -v{start}")
        elif any(re.search(r"^class Test", text, re.M) for text in tests.values()):
            yield PYTEST

    def subverts_checks(self, new_path: str, base: Files, scripts: frozenset[str]) -> bool:
        """A check's script could get the new file in place of a module of the standard library."""
        module = _MODULE.fullmatch(new_path)
        if module is None or module[2] not in sys.stdlib_module_names:
            return False
        folder, name = (module[1] or "").rstrip("/"), module[2]
        imports = re.compile(rf"(?:^|[;:])[ \t]*(?:from +|import +(?:[\w., ]*, *)?){name}\b", re.M)
        return any(
            folder in ("", script.rpartition("/")[0]) and imports.search(read_text(base, script))
            for script in scripts
        )

    def inline_test_rows(self, path: str, source: bytes) -> Iterator[int]:
        """A docstring counts as a whole if it holds a doctest."""
        root = parse(path, source) if path.endswith(".py") and b">>> " in source else None
        for node in descendants(root) if root and not root.has_error else ():
            is_statement = node.parent is not None and node.parent.type == "expression_statement"
            if node.type == "string" and is_statement and re.search(rb"\n\s*>>> ", node.text or b""):
                yield from rows_of(node)

    def renamed_test(self, path: str, tag: str) -> str | None:
        if not _PYTEST_FILE.search(path):
            return None
        return re.sub(r"(_test)?\.py$", lambda end: tag + end[0], path, count=1)

    def check_variables(self, report: Path) -> Mapping[str, str]:
        # Set through the environment, these reach pytest behind any script or Make target. One failure must
        # not hide the other results, or a patch could not be compared with the base.
        options = "--continue-on-collection-errors --maxfail=0 -o junit_family=xunit1"
        return {
            "PYTEST_ADDOPTS": f"{options} '--junitxml={report}'",
            "UV_NO_SYNC": "1",  # or `uv run` builds the fresh files, which takes the network
        }

    def other_command(self, command: str, env: Mapping[str, str]) -> str | None:
        """A project with no environment of its own may rely on a tool that has one, as from pipx."""
        as_program = re.sub(r"python3 -m (pytest|mypy)", r'PYTHONPATH="$PWD:$PYTHONPATH" \1', command)
        return None if "VIRTUAL_ENV" in env or as_program == command else as_program

    def select_tests(self, spec: CheckSpec, test_files: Sequence[str]) -> TestSelection | None:
        files = [path for path in test_files if spec.takes_files and _PYTEST_FILE.search(path)]
        command = f"{spec.command} {shlex.join(f'./{path}' for path in files)}"
        return TestSelection(command, tuple(f"{path}::" for path in files)) if files else None

    def read_tests(self, output: str, command: str) -> Iterator[SingleTests | None]:
        yield _unittest(output)

    def junit_name(self, case: Mapping[str, str]) -> str | None:
        file, owner = case.get("file", ""), case.get("classname", "")
        module = file.removesuffix(".py").replace("/", ".")
        if not owner or not f"{owner}.".startswith(f"{module}."):  # a whole file, or inherited from another
            return None
        return "::".join([file, *owner.removeprefix(module).split(".")[1:], case.get("name", "")])

    def left_early(self, command: str, output: str) -> bool:
        """The command may have sent its report elsewhere, but then a summary is printed."""
        return bool(_RUNS_PYTEST.search(command)) and "junit" not in command and " passed" not in output

    def is_dependency(self, ignored: Path) -> bool:
        return _is_environment(ignored)

    def outside_dependencies(
        self, root: Path, found: Sequence[Dependency], environ: Mapping[str, str]
    ) -> Iterator[Dependency]:
        if not _environments(found) and (poetry := _poetry_environment(root, environ)):
            yield Dependency(".venv", poetry)

    def relocated_script(self, script: bytes) -> bytes:
        """The kernel takes neither a space nor a long path on the first line, so go through the shell."""
        first, _, rest = script.partition(b"\n")
        python = re.fullmatch(rb"#!(/.*/(?:python|pypy)[\d.]*)( -\w+)?", first)
        if not python or (b" " not in python[1] and len(first) < 128):
            return script
        # To Python the next two lines are a string. To the shell the first of them is `exec`.
        return b"#!/bin/sh\n'''exec' \"%s\"%s \"$0\" \"$@\"\n' '''\n%s" % (python[1], python[2] or b"", rest)

    def activate(self, worktree: Path, dependencies: Sequence[Dependency], start: str) -> Mapping[str, str]:
        """`.venv` is on the path even if `setup` has yet to make it."""
        environments = [each.path for each in _environments(dependencies)]
        preferred = (f"{start}/.venv", f"{start}/venv", ".venv", "venv")
        chosen = next((path for path in (*preferred, *environments) if path in environments), None)
        variables = {"PATH": str(worktree / (chosen or ".venv") / "bin")}
        return variables | {"VIRTUAL_ENV": str(worktree / chosen)} if chosen else variables

    def interpreters(self, dependency: Dependency) -> Iterable[Path]:
        return [dependency.source / "bin/python"] if _is_environment(dependency.source) else []

    def grant(self, project: Project, shown: Sequence[Mount]) -> Grant:
        """Installed packages may link to code elsewhere, as editable installs do."""
        libraries = [each.source / "lib" for each in _environments(project.dependencies)]
        libraries += [mount.source for mount in shown if mount.source.name == "lib"]
        private = (project.root, home_folder(project.environ))
        return Grant(
            tuple(
                Mount(folder)
                for folder in _linked_code(libraries)
                if not folder.is_relative_to(project.root)
                and not any(p.is_relative_to(folder) for p in private)
            )
        )

    async def import_guard(self, project: Project, search_path: str) -> ImportGuard:
        files = await git(project.root, "ls-files", "-z", "--", "*.py", "*pyproject.toml", "*setup.cfg")
        pythons = ("python3", *_other_pythons(project.programs, search_path))
        return _PythonImports(project.root, split_paths(files), pythons)


def _configures_pytest(files: Files) -> bool:
    if any(path in files for path in ("pytest.ini", ".pytest.ini", "pytest.toml")):
        return True
    return any(_PYTHON_TEST.search(path) for path in files) and any(
        path.rpartition("/")[2] == "conftest.py"
        or (path.count("/") <= 1 and _NAMES_PYTEST.search(path) and b"pytest" in files[path])
        for path in files
    )


def _unittest(output: str) -> SingleTests | None:
    totals = re.findall(r"^Ran (\d+) tests? in [\d.]+s\n\n(.*)", output, re.M)
    if not totals:
        return None

    def test_id(method: str, owner: str) -> str:
        owner = owner.replace("loader.ModuleSkipped", "loader._FailedTest")
        return owner if owner.endswith(f".{method}") else f"{owner}.{method}"

    failures = re.findall(r"^(?:FAIL|ERROR): (\S+) \(([\w.]+)\)", output, re.M)
    failed = list(dict.fromkeys(test_id(*failure) for failure in failures))
    # With -v, a test's docstring may stand between its name and its result.
    _, *started = re.split(r"^(\w+) \(([\w.]+)\)(?:\n.*?)?? \.\.\. ", output, flags=re.M)
    passed, skipped = [], []
    for method, owner, printed in zip(started[::3], started[1::3], started[2::3], strict=True):
        name = test_id(method, owner)
        # What the test printed comes before its result, and so do the results of its subtests.
        result = re.search(r"^(?:ok|(skipped ['\"].*|expected failure))$", printed, re.M)
        if result and result[1]:
            skipped.append(name)
        elif name not in failed:
            passed.append(name)
        subtests = re.findall(r"^  \w+ \([\w.]+\) (.+?)(?:\n(?!  ).*)?? \.\.\. skipped ", printed, re.M)
        skipped += [f"{name}[{subtest}]" for subtest in subtests]
    left_out = sum(
        int(n) for _, end in totals for n in re.findall(r"(?:skipped|expected failures)=(\d+)", end)
    )
    ran_and_failed = sum(not name.endswith(("Class", "Module")) for name in failed)
    return SingleTests(
        passed=passed,
        failed=failed,
        skipped=skipped,
        unnamed_passes=0 if started else max(0, sum(int(n) for n, _ in totals) - left_out - ran_and_failed),
    )


def _is_environment(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")  # noqa: PTH113 (pathlib's raises on an unreadable folder)


def _environments(dependencies: Iterable[Dependency]) -> list[Dependency]:
    return [each for each in dependencies if _is_environment(each.source)]


def _poetry_environment(root: Path, environ: Mapping[str, str]) -> Path | None:
    """Poetry keeps it in a cache, under a name that holds a hash of the project's path."""
    if not (root / "poetry.lock").is_file():
        return None
    cache = Path(environ.get("POETRY_CACHE_DIR") or platformdirs.user_cache_dir("pypoetry"))
    folder = Path(environ.get("POETRY_VIRTUALENVS_PATH") or cache / "virtualenvs")
    mark = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(root)).digest()).decode()[:8]
    return max(folder.glob(f"*-{mark}-py*"), key=lambda path: path.stat().st_mtime, default=None)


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


def _other_pythons(programs: Sequence[Path], search_path: str) -> list[str]:
    """Those beside the first on the path that may run the project's code."""
    first, pytest = (shutil.which(name, path=search_path) for name in ("python3", "pytest"))
    runners = [*programs, *([Path(pytest)] if pytest else [])]
    found = (each if _is_python(each) else interpreter(each, search_path) for each in runners)
    by_folder = {each.parent: str(each) for each in found if each and _is_python(each)}
    return [python for folder, python in by_folder.items() if not first or folder != Path(first).parent]


def _is_python(path: Path) -> bool:
    return bool(_PYTHON.fullmatch(path.name))


@dataclass(frozen=True)
class _PythonImports(ImportGuard):
    """The project's own Python modules, as the base commit has them."""

    root: Path
    files: Sequence[str]
    """Its Python files and project files."""
    pythons: Sequence[str]
    """Those that may run it."""
    path_folders: tuple[str, ...] = ()
    """Folders of the checkout that an environment outside it has on its path."""
    is_sure: bool = False
    """Whether the last look found nothing amiss."""

    async def steer(self, sandbox: Sandbox) -> tuple[Self, Sandbox]:
        """Put the worktree's source first on the path, wherever a copy or the checkout's would be found."""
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
        return _own_modules(self.files, self.path_folders)


def _own_modules(files: Iterable[str], path_folders: Iterable[str] = ()) -> dict[str, str]:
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


def _is_installed(origin: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(origin).parts)
