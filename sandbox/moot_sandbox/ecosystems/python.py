"""Python: pytest, unittest, mypy and ruff, virtual environments, and where imports resolve."""

# ruff: noqa: SIM905 (a list of words reads better than a word a line)

import ast
import base64
import hashlib
import os
import random
import re
import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import platformdirs

from moot_records.python_source import parse_python
from moot_sandbox.check_records import CheckSpec, SingleTests, numbered
from moot_sandbox.confinement.host import home_folder
from moot_sandbox.confinement.policy import Grant, Mount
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
from moot_sandbox.ecosystems.python_imports import PYTHON, PythonImports, other_pythons
from moot_sandbox.ecosystems.tables import COMMAND_START, Layout, ManagedFolder, OutputPatterns, Toolchain
from moot_sandbox.git.program import git, split_paths
from moot_sandbox.syntax.parsing import descendants, parse, rows_of

# The project's environment comes first on PATH, whether venv, uv or poetry made it.
PYTEST = CheckSpec(name="pytest", kind="test", command="python3 -m pytest", takes_files=True)

_LINKED_FOLDER = re.compile(r"""^/.*\S|(?<=['"])/[^'"\n]+""", re.M)
_PYTHON_TEST = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")
_NAMES_PYTEST = re.compile(r"(^|/)(pyproject\.toml|setup\.(cfg|py)|tox\.ini)$|requirements.*\.(txt|in)$")
_PYTEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_PLAIN_PYTEST = re.compile(r"(python3? -m )?pytest( -[qv]+)*")
_PLAIN_UNITTEST = re.compile(r"python3? -m unittest( discover)?( -[qv])?( -s [\w./-]+)?")
_TEST_SUPPORT = re.compile(r"test.*\.py$")
# A line that runs on import, other than a definition, or that changes something outside its test.
_REACHES_OTHER_TESTS = re.compile(
    r"^(?!(def|async def|class|import|from) |[\s@#)]|$)"
    r"|(?<![\w.])(?!self\.)\w+(\.\w+)+(\[.*\])? *[-+|]?=(?!=)"
    r"|(?<!monkeypatch\.)\b(setattr|delattr|chdir)\(|\b(global|exec|autouse|__dict__)\b"
    r"|\bsys\.(modules|path)\b|\bos\.environ\b|\.start\(\)|\bscope *="
)
_RUNS_PYTEST = re.compile(r"(^|/bin/|&& |-m |run )pytest( |$)")
_RUNS_UNITTEST = re.compile(r"-m unittest( [^;&|<>#\n]*)?$")
# `method (owner)`. A generated test may have any name, which Python 3.11 and later repeat after the owner.
_UNITTEST_NAME = r"(\S+|test.*?) \(([\w.<>-]*(?:\1)?)\)"
# The base environment's table in tox.ini, tox.toml and pyproject.toml. tox ignores the other two names.
_TOX_TABLES = ("testenv", "env_run_base", "tool.tox.env_run_base")
_PASSED_TO_TOX = "PYTHONPATH,PYTEST_ADDOPTS,CI"
# Unlike one that a user would choose, so that a rerun can tell the two apart.
_HASH_SEED = "1806240713"
_MODULE = re.compile(r"(.*?/)??(\w+)(?:/__init__)?\.(?:pyc?|(?:[\w-]+\.)?so)")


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
            conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py setup.cfg
            .coveragerc sitecustomize.py usercustomize.py *.pth
            mypy.ini .mypy.ini ruff.toml .ruff.toml .flake8
        """.split(),
        check_sections={
            "pyproject.toml": """
                tool.pytest tool.mypy tool.ruff tool.coverage tool.tox tool.pixi.tasks
                project.entry-points.pytest11
            """.split()
        },
        runner_overrides=[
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
        built=["*.pyd"],
        built_from=["*.pyx", "*.pxd", "*.pxi", "setup.py"],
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
        programs="python python3 uv poetry pytest mypy ruff tox nox".split(),
        interpreters=[PYTHON.pattern],
        script_suffixes=[".py"],
        folders=[
            ManagedFolder(
                "PYENV_ROOT", ".pyenv", "bin libexec plugins pyenv.d shims version versions".split()
            ),
            ManagedFolder("PYTHONUSERBASE", ".local", ["lib"]),
            ManagedFolder("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
        ],
        library_folders=["lib/python*/*-packages", "local/lib/python*/*-packages"],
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
        # `test_suite()` gathers a module's unittest cases.
        pytest_style = re.compile(r"^(def test(?!_suite\(\))|async def test|import pytest|from pytest)", re.M)
        if any(map(pytest_style.search, tests.values())):
            yield PYTEST
        elif cases := [path for path, text in tests.items() if "TestCase" in text]:
            # Discovery enters only packages, so a plain folder of tests has to be named.
            folder = Counter(p.partition("/")[0] if "/" in p else "" for p in cases).most_common(1)[0][0]
            plain_folder = folder in ("test", "tests", "src") and f"{folder}/__init__.py" not in files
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

    def declared_tests(self, path: str, source: bytes) -> Iterator[str]:
        root = parse(path, source) if path.endswith(".py") and not path.endswith("conftest.py") else None
        # A helper module may well have a function such as `tests_folder`.
        prefix = b"test" if _PYTHON_TEST.search(path) else b"test_"
        for node in descendants(root, lambda each: each.type != "function_definition") if root else ():
            name = node.child_by_field_name("name") if node.type == "function_definition" else None
            if name and name.text and name.text.startswith(prefix) and node.parent:
                decorators = (each.text or b"" for each in node.parent.children if each.type == "decorator")
                if not any(re.search(rb"fixture|property|composite", each) for each in decorators):
                    yield name.text.decode(errors="replace")

    def renamed_test(self, path: str, tag: str) -> str | None:
        if not _PYTEST_FILE.search(path):
            return None
        return re.sub(r"(_test)?\.py$", lambda end: tag + end[0], path, count=1)

    def default_variables(self) -> Mapping[str, str]:
        """Tests that are made from a set must get the same ids on every tree, and in every xdist worker."""
        return {"PYTHONHASHSEED": _HASH_SEED}

    def reseeded_command(self, command: str, tests: Sequence[str]) -> str:
        """A number in a test's id may be its place in a set, which another seed gives to another case."""
        if any(re.search(r"\[.*\d|[\W_]\d+\)?$", name) for name in tests):
            return command
        seed = random.randrange(1, 1 << 32)
        return f'[ "$PYTHONHASHSEED" != {_HASH_SEED} ] || PYTHONHASHSEED={seed}; {command}'

    def check_variables(self, report: Path) -> Mapping[str, str]:
        # Set through the environment, these reach pytest behind any script or Make target. One failure must
        # not hide the other results, or a patch could not be compared with the base.
        options = "--continue-on-collection-errors --maxfail=0 -o junit_family=xunit1"
        return {
            "PYTEST_ADDOPTS": f"{options} '--junitxml={report}'",
            "UV_NO_SYNC": "1",  # or `uv run` builds the fresh files, which needs the network
            # tox would install the project, which needs the network. The import guard leads to its source.
            "TOX_SKIP_PKG_INSTALL": "true",
            "TOX_OVERRIDE": ";".join(f"{table}.pass_env+={_PASSED_TO_TOX}" for table in _TOX_TABLES),
        }

    def offline_command(self, command: str) -> str:
        """By default, nox recreates each environment."""
        return re.sub(rf"({COMMAND_START}(?:\S*/|\S*python[\d.]* -m )?nox)(?=[\s;&|)]|$)", r"\1 -R", command)

    def rebuild_command(self, files: Files, built: Sequence[str]) -> str | None:
        has_extensions = re.search(r"ext_modules|cffi_modules", read_text(files, "setup.py"))
        return "python3 setup.py build_ext --inplace --force" if has_extensions else None

    def other_command(self, command: str, env: Mapping[str, str]) -> str | None:
        """A project with no environment of its own may rely on a tool that has one, as from pipx."""
        as_program = re.sub(r"python3 -m (pytest|mypy)", r'PYTHONPATH="$PWD:$PYTHONPATH" \1', command)
        return None if "VIRTUAL_ENV" in env or as_program == command else as_program

    def until_first_failure(self, command: str, output: str) -> str | None:
        has_failures = re.search(
            r"^(?:\S+\.py )?[.sxX]*[EF][.sxXEF]*(?: +\[|$)| (?:FAILED|ERROR) +\[", output, re.M
        )
        return f'export PYTEST_ADDOPTS="$PYTEST_ADDOPTS --maxfail=1"; {command}' if has_failures else None

    def select_tests(self, spec: CheckSpec, test_files: Sequence[str]) -> TestSelection | None:
        if _PLAIN_UNITTEST.fullmatch(spec.command):
            modules = [PurePosixPath(path).stem for path in test_files if _PYTHON_TEST.search(path)]
            patterns = shlex.join(word for module in modules for word in ("-k", f"{module}."))
            return TestSelection(f"{spec.command} {patterns}") if modules else None
        takes_files = _PLAIN_PYTEST.fullmatch(spec.command) or (spec.takes_files and "pytest" in spec.command)
        files = [path for path in test_files if takes_files and _PYTEST_FILE.search(path)]
        command = f"{spec.command} {shlex.join(f'./{path}' for path in files)}"
        return TestSelection(command, tuple(f"{path}::" for path in files)) if files else None

    def is_self_contained(self, test_file: str, base: Files, patched: Files) -> bool:
        if not _PYTEST_FILE.search(test_file):
            return False
        before, after = (Counter(read_text(files, test_file).splitlines()) for files in (base, patched))
        if any(map(_REACHES_OTHER_TESTS.search, (before - after) + (after - before))):
            return False
        try:
            if _side_effects(base.get(test_file, b"")) != _side_effects(patched.get(test_file, b"")):
                return False
        except (SyntaxError, ValueError, RecursionError):
            return False
        mention = re.compile(rb"\b%s\b" % re.escape(os.fsencode(PurePosixPath(test_file).stem)))
        others = (path for path in patched if path != test_file and _TEST_SUPPORT.search(path))
        return not any(mention.search(patched[path]) for path in others)

    def select_named_tests(self, spec: CheckSpec, tests: Sequence[str]) -> str | None:
        """A test is selected with all its parameters, since their ids may change from run to run."""
        functions = list(dict.fromkeys(re.split(r"\[| \(\d+\)$", name)[0] for name in tests))
        is_dotted = all(re.fullmatch(r"[\w.<>]+", each) for each in functions)
        if is_dotted and _RUNS_UNITTEST.search(spec.command):
            return spec.command + "".join(f" -k {shlex.quote(each)}" for each in functions)
        if not all(re.fullmatch(r".+\.py(::\w+)+", each) for each in functions):
            return None
        if spec.takes_files:
            return f"{spec.command} {shlex.join(f'./{each}' for each in functions)}"
        # The variable reaches pytest behind a script, tox or Make.
        keywords = " or ".join(dict.fromkeys(each.rpartition("::")[2] for each in functions))
        return f"export PYTEST_ADDOPTS=\"$PYTEST_ADDOPTS -k '{keywords}'\"; {spec.command}"

    def read_tests(self, output: str, command: str) -> Iterator[SingleTests | None]:
        yield _unittest(output)

    def junit_name(self, case: Mapping[str, str]) -> str | None:
        file, owner = case.get("file", ""), case.get("classname", "")
        module = file.removesuffix(".py").replace("/", ".")
        if not owner:  # a whole file that was skipped or could not be collected
            return file if file.endswith(".py") else None
        if not f"{owner}.".startswith(f"{module}."):  # inherited from another file
            return None
        return "::".join([file, *owner.removeprefix(module).split(".")[1:], case.get("name", "")])

    def left_early(self, command: str, output: str) -> bool:
        """The command may have sent its report elsewhere, but then a summary is printed."""
        return bool(_RUNS_PYTEST.search(command)) and "junit" not in command and " passed" not in output

    def is_dependency(self, ignored: Path, commands: Sequence[str]) -> bool:
        if ignored.name in (".tox", ".nox"):
            return any(re.search(rf"\b({ignored.name[1:]}|make)\b", command) for command in commands)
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

    def activate(self, worktree: Path, project: Project, start: str) -> Mapping[str, str]:
        """`.venv` is on the path even if `setup` has yet to make it."""
        environments = [each.path for each in _environments(project.dependencies)]
        preferred = (f"{start}/.venv", f"{start}/venv", ".venv", "venv")
        chosen = next((path for path in (*preferred, *environments) if path in environments), None)
        variables = {"PATH": str(worktree / (chosen or ".venv") / "bin")}
        return variables | {"VIRTUAL_ENV": str(worktree / chosen)} if chosen else variables

    def interpreters(self, dependency: Dependency) -> Iterable[Path]:
        if dependency.source.name in (".tox", ".nox"):
            return dependency.source.glob("*/bin/python")
        return [dependency.source / "bin/python"] if _is_environment(dependency.source) else []

    def grant(self, project: Project, shown: Sequence[Mount]) -> Grant:
        """Installed packages may link to code elsewhere, as editable installs do."""
        libraries = [each.source / "lib" for each in _environments(project.dependencies)]
        libraries += [
            each.source / "lib" for each in project.dependencies if (each.source / "conda-meta").is_dir()
        ]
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
        pythons = ("python3", *other_pythons(project.programs, search_path), *_session_pythons(project))
        return PythonImports(project.root, split_paths(files), pythons)


def _configures_pytest(files: Files) -> bool:
    if any(path in files for path in ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")):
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
        return owner if owner.endswith(f".{method}") else f"{owner}.{method}".lstrip(".")

    # Without unittest's rule above it, a line with an unusual name is more likely from a test's own log.
    heading = r"^(?:={70}\n(?:FAIL|ERROR): |(?:FAIL|ERROR): (?=\w+ \([\w.]+\)))"
    listed = dict.fromkeys(test_id(*found) for found in re.findall(heading + _UNITTEST_NAME, output, re.M))
    # With -v, a test's docstring may come between its name and its result.
    docstring = r"""\n(?!\S+ \([\w.<>]+\) \.\.\. )(?:(?! \.\.\. skipped ['"]).)*"""
    _, *started = re.split(rf"^{_UNITTEST_NAME}(?:{docstring})?? \.\.\. ", output, flags=re.M)
    # Classes that a function makes share one name, so their tests are told apart by their order.
    ids = list(map(test_id, started[::3], started[1::3]))
    namesakes = Counter(ids)
    passed, failed, skipped = [], [], []
    for shared, name, printed in zip(ids, numbered(ids), started[2::3], strict=True):
        printed = re.split(r"^(?:={70}\n(?:FAIL|ERROR): |-{70}\nRan )", printed, maxsplit=1, flags=re.M)[0]
        # What the test printed comes before its result, and so do the results of its subtests.
        result = re.search(r"^(?:ok|(skipped ['\"].*|expected failure))$", printed, re.M)
        if result and result[1]:
            skipped.append(name)
        elif shared in listed and (namesakes[shared] == 1 or not printed.rstrip().endswith("ok")):
            failed.append(name)
        else:
            passed.append(name)
        subtests = re.findall(r"^  \S+ \(\S+\) (.+?)(?:\n(?!  ).*)?? \.\.\. skipped ", printed, re.M)
        skipped += [f"{name}[{subtest}]" for subtest in subtests]
    located = {re.sub(r" \(\d+\)$", "", name) for name in failed}
    failed += [name for name in listed if name not in located]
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


def _session_pythons(project: Project) -> Iterator[str]:
    """Yield the interpreters of tox's and nox's environments, relative to the worktree."""
    for each in project.dependencies:
        for python in each.source.glob("[!.]*/bin/python") if each.source.name in (".tox", ".nox") else ():
            yield f"./{each.path}/{python.relative_to(each.source)}"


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


def _side_effects(test_code: bytes) -> set[str]:
    """Return the modules that it loads, and its statements that call into one and discard the result."""
    nodes = list(ast.walk(parse_python(test_code)))
    effects, imported = set(), set()
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                module = (node.module or alias.name) if isinstance(node, ast.ImportFrom) else alias.name
                imported.add(alias.asname or alias.name.partition(".")[0])
                if module.partition(".")[0] not in {"pytest", *sys.stdlib_module_names}:
                    effects.add(module)
    for node in nodes:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            called = ast.unparse(node.value.func)
            if called.partition(".")[0] in imported - {"pytest"} and "assert" not in called:
                effects.add(ast.unparse(node))
    return effects
