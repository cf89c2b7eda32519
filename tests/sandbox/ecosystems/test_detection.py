"""Which checks are found in a commit's files, and what part a changed file plays in them."""

import json
import re

import pytest

from moot_sandbox.checks.detection import detect_build, detect_checks, given_checks
from moot_sandbox.checks.hooks import with_hooks
from moot_sandbox.checks.paths import check_scripts, only_registers_tests, role_of
from moot_sandbox.ecosystems.registry import ECOSYSTEMS

FUNCTION = "def test_it():\n    pass\n"
CASE = "import unittest\nclass TestIt(unittest.TestCase):\n    pass\n"
PYTEST = "python3 -m pytest"


def encoded(files):
    return {path: text.encode() for path, text in files.items()}


def package(**scripts):
    return json.dumps({"scripts": scripts})


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"README.md": "Run pytest."}, []),
        ({"tests/test_a.py": FUNCTION}, [PYTEST]),
        ({"tests/test_a.py": CASE}, ["python3 -m unittest discover -v -s tests"]),
        ({"tests/test_a.py": CASE, "tests/__init__.py": ""}, ["python3 -m unittest discover -v"]),
        ({"src/app/tests/test_a.py": CASE}, ["python3 -m unittest discover -v -s src"]),
        ({"test_a.py": f"{CASE}\ndef test_suite():\n    pass\n"}, ["python3 -m unittest discover -v"]),
        ({"tests/test_a.py": CASE, "requirements/dev.txt": "pytest"}, [PYTEST]),
        ({"tests/test_a.py": FUNCTION, "pyproject.toml": "not [toml"}, [PYTEST]),
        (
            {"pytest.ini": "", "pyproject.toml": "\ufeff[tool.ruff]\r\n[tool.mypy]\r\nfiles = ['src']\r\n"},
            ["python3 -m mypy", PYTEST, "ruff check --no-fix --output-format concise ."],
        ),
        ({"setup.cfg": "[options]\npackages = find:\n[mypy]\nstrict = true"}, ["python3 -m mypy ."]),
        ({"package.json": package(test="x", lint="x", start="x")}, ["npm run test", "npm run lint"]),
        ({"package.json": package(typecheck="x"), "pnpm-lock.yaml": ""}, ["pnpm run typecheck"]),
        (
            {"package.json": package(pretest="x", test="pnpm --filter './p/*' test"), "pnpm-lock.yaml": ""},
            ["pnpm run pretest && pnpm --no-bail --filter './p/*' test"],
        ),
        ({"package.json": package(test="pnpm -r test && tsc"), "pnpm-lock.yaml": ""}, ["pnpm run test"]),
        ({"package.json": package(test="x"), "yarn.lock": ""}, ["yarn run test"]),
        ({"package.json": package(test='echo "Error: no test specified" && exit 1')}, []),
        ({"package.json": '{"scripts": ["test"]}'}, []),
        (
            {"pnpm-workspace.yaml": "", "pnpm-lock.yaml": "", "a/package.json": package(test="x")},
            ["pnpm -r --no-bail run test"],
        ),
        ({"Cargo.toml": ""}, ["cargo test --offline --workspace --no-fail-fast"]),
        ({"go.mod": ""}, ["go test -v ./...", "go vet ./..."]),
        ({"Makefile": "test := 1\n.PHONY: lint\nall check: x\n\tx\n"}, ["make check"]),
        pytest.param(
            {"Makefile": "test:\n", "test_a.py": FUNCTION}, ["make test"], id="a target before a guess"
        ),
        pytest.param(
            {"Makefile": "test:\nlint:\n", "pytest.ini": ""}, [PYTEST, "make lint"], id="a target fills a gap"
        ),
    ],
)
def test_detection(files, commands):
    assert [check.command for check in detect_checks(encoded(files))] == commands


def test_a_subfolder_counts_only_where_the_root_is_no_project():
    def commands(files):
        return [check.command for check in detect_checks(encoded(files), "my web/src")]

    files = {"my web/package.json": package(test="x"), "api/go.mod": ""}

    assert commands(files) == ["cd './my web/' && npm run test"]
    assert commands(files | {"Makefile": "test:\n"}) == ["make test"]


def test_a_build_runs_where_the_checkout_has_built_code():
    files = encoded({"package.json": package(build="tsc")})

    assert detect_build(files, ["node_modules"]) == []
    assert [check.command for check in detect_build(files, ["packages/a/dist"])] == ["npm run build"]


@pytest.mark.parametrize(
    ("core", "uses", "builds"),
    [
        ({"exports": {".": {"default": "./dist/index.mjs"}}}, "core", True),
        ({"main": "build/index.js"}, "core", True),
        ({"main": "lib/index.js"}, "core", False),
        ({"main": "src/index.ts"}, "core", False),
        ({"main": "dist/index.js"}, "left-pad", False),
    ],
)
def test_a_workspace_is_built_if_one_package_imports_the_built_code_of_another(core, uses, builds):
    files = {
        "package.json": json.dumps({"workspaces": ["packages/*"], "scripts": {"build": "tsc -b"}}),
        "packages/core/package.json": json.dumps({"name": "core", **core}),
        "packages/core/lib/index.js": "",
        "packages/app/package.json": json.dumps({"name": "app", "dependencies": {uses: "*"}}),
    }

    assert bool(detect_build(encoded(files), ["node_modules"])) == builds


@pytest.mark.parametrize(
    ("role", "paths"),
    [
        ("test", "tests/data/a.json pkg/test_a.py a_test.go src/a.spec.tsx src/__tests__/a.js test.js"),
        (
            "check_config",
            "a/conftest.py Makefile tox.ini jest.config.ts pytest.py sitecustomize.py .venv/bin/x",
        ),
        ("source", "src/latest.py contest.py pkg/testing/tools.py attest/a.go README.md"),
    ],
)
def test_roles_by_path(role, paths):
    assert {path: role_of(path, {}, {}, frozenset()) for path in paths.split()} == dict.fromkeys(
        paths.split(), role
    )


@pytest.mark.parametrize(
    ("path", "before", "after", "role"),
    [
        ("package.json", '{"main": "a", "scripts": {}}', '{"scripts": {}, "main": "b"}', "source"),
        ("package.json", package(test="jest"), package(test="true"), "check_config"),
        ("pyproject.toml", "[project]", "[project]\ndependencies = ['x']", "source"),
        ("pyproject.toml", "", "[tool.pytest.ini_options]\naddopts = '-k nothing'", "check_config"),
    ],
)
def test_a_manifest_configures_checks_only_in_some_sections(path, before, after, role):
    assert role_of(path, encoded({path: before}), encoded({path: after}), frozenset()) == role


@pytest.mark.parametrize(
    ("path", "before", "after", "role"),
    [
        ("t/sysroot/twice.test", "Query: a", "Query: b", "test"),
        ("lib/unittests/cases.txt", "a", "b", "test"),
        ("cli.bats", "a", "b", "test"),
        ("locale/t/words.py", "a", "b", "source"),
        ("lib/unittest/case.py", "a", "b", "source"),
        ("xmltest.cpp", "int main( int argc, char** argv )\r\n{}", "", "test"),
        ("src/FormatTest.cc", None, "TEST_F(Format, Pads) {}", "test"),
        ("test.c", "int\nmain(void) {}", "int\nmain(void) { check(); }", "test"),
        ("ui/hittest.cpp", "bool hit(Point p) {}", "int main() {}", "source"),
        ("latest.c", "int main(void) {}", "int main(void) { run(); }", "source"),
    ],
)
def test_a_test_is_known_by_its_path_or_in_c_by_starting_tests(path, before, after, role):
    base = encoded({} if before is None else {path: before})
    assert role_of(path, base, encoded({path: after}), frozenset()) == role


def test_a_new_go_module_configures_checks_if_it_takes_in_old_code():
    base = encoded({"go.mod": "", "calc/sum/sum.go": ""})
    roles = [role_of(f"{folder}/go.mod", base, {}, frozenset()) for folder in ("calc", "calc/sum", "tools")]
    assert roles == ["check_config", "check_config", "source"]


def test_scripts_that_checks_run_belong_to_them_but_the_program_under_test_does_not():
    names = ("scripts/ci.sh", "check.py", "run_tests.js", "app.py", "unused.sh")
    base = encoded(dict.fromkeys(names, "") | {"Makefile": "test:\n\t./scripts/ci.sh\n"})
    checks = given_checks(["make test", "python3 -B check.py && python3 app.py --help", "node run_tests.js"])

    assert check_scripts(base, checks) == {"scripts/ci.sh", "check.py", "run_tests.js"}


@pytest.mark.parametrize(
    "command",
    ["python3 /project/app/check.py", "cd app && '/my tools/python' check.py", "pytest -q app/check.py"],
)
def test_a_checks_script_is_known_however_the_command_reaches_it(command):
    base = encoded({"app/check.py": "", "app/main.py": ""})

    assert check_scripts(base, given_checks([command])) == {"app/check.py"}


@pytest.mark.parametrize(
    ("role", "paths"),
    [
        ("check_config", "subprocess.py ci/subprocess.py ci/json/__init__.py ci/json.pyc"),
        ("source", "queue.py ci/queue.py app/json.py app/json/__init__.py ci/calc.py json.txt"),
    ],
)
def test_a_new_module_may_not_shadow_what_a_checks_script_takes_from_the_standard_library(role, paths):
    base = encoded(
        {"ci/check.py": "import sys as s, subprocess\nfrom json import loads\nimport calc, app.queue"}
    )

    assert {role_of(path, base, {}, frozenset(base)) for path in paths.split()} == {role}


@pytest.mark.parametrize(
    ("command", "offline"),
    [
        ("cd gradle && gradle test", "cd gradle && gradle --offline --no-daemon test"),
        ("ls tools/mvn; A='b c' timeout 60 mvn", "ls tools/mvn; A='b c' timeout 60 mvn --offline"),
        ("(cd nox && uv run nox)", "(cd nox && uv run nox -R)"),
        ("python3 -m nox -s nox", "python3 -m nox -R -s nox"),
    ],
)
def test_offline_flags_go_to_programs_and_not_to_arguments(command, offline):
    for ecosystem in ECOSYSTEMS:
        command = ecosystem.offline_command(command)

    assert command == offline


def commands_for(files):
    return [check.command for check in detect_checks(encoded(files))]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("include(CTest)\nif(BUILD_TESTING)\nadd_test(a a)\nendif()", []),
        ('option(X_TESTS "a (b)" OFF)\r\nIF (X_TESTS)\r\n add_subdirectory(tests)\r\nENDIF()', ["X_TESTS"]),
        ('option(X_TESTS "" ${TOP})\nif(NOT X_TESTS)\nreturn()\nendif()\nadd_test(a a)', ["X_TESTS"]),
        ('option(UTILS "")\noption(DOCS "")\nif(UTILS)\nadd_test(a a)\nendif()', ["UTILS"]),
        ('option(ALL "")\noption(TESTS "")\nif(ALL OR TESTS)\nadd_test(a a)\nendif()', ["TESTS"]),
        ('option(ZIP "")\nif(ZIP)\nfind_package(ZLIB)\nadd_test(a a)\nendif()', []),
        ('option(FUZZ_TESTS "")\nif(FUZZ_TESTS)\nadd_test(a a)\nendif()', []),
        ('option(TINY "")\nif(TINY)\nmessage(a)\nelse()\ngtest_discover_tests(a)\nendif()', []),
        ("if(X_ENABLE_TESTS AND GTEST_FOUND)\nadd_test(a a)\nendif()", ["X_ENABLE_TESTS"]),
        ("if(BUILD_TESTING)\nadd_test(a a)\nendif()", ["BUILD_TESTING"]),
        ('include(Cases)\noption(CHECKS "")\nif(CHECKS)\ncase(a)\nendif()', ["CHECKS"]),
        ('include(Cases)\noption(DOCS "")\nif(DOCS)\nmanual(a)\nendif()', []),
        ("# add_test(a a)\n#[[\nadd_test(a a)\n]]\nadd_subdirectory(third_party/b)", None),
    ],
)
def test_cmake_turns_on_the_options_that_tests_need(text, options):
    others = dict.fromkeys(["tests/CMakeLists.txt", "third_party/b/CMakeLists.txt"], "add_test(NAME a)")
    others["cmake/Cases.cmake"] = "macro(manual a)\nendmacro()\nfunction(Case a)\nadd_test(a)\nendfunction()"

    (command,) = commands_for({"CMakeLists.txt": text, "Makefile": "test:\n", **others})

    assert (re.findall(r"-D(\w+)=ON", command) if "ctest" in command else None) == options


@pytest.mark.parametrize(
    ("path", "after", "role"),
    [
        ("CMakeLists.txt", "add_library(a a.c b.c)\nadd_test(a a)\nadd_test(b b)", "source"),
        ("CMakeLists.txt", "add_test(a true)", "check_config"),
        ("CMakeLists.txt", "add_test(a a)\nset_tests_properties(a PROPERTIES WILL_FAIL 1)", "check_config"),
        ("meson.build", "test('a',\n a)\ntest('b', b)", "source"),
        ("meson.build", "test('a', a, should_fail: true)", "check_config"),
    ],
)
def test_a_build_file_configures_checks_only_where_it_changes_an_existing_test(path, after, role):
    base = encoded({"CMakeLists.txt": "add_library(a a.c)\nadd_test(a a)", "meson.build": "test('a', a)"})

    assert role_of(path, base, encoded({path: after}), frozenset()) == role


@pytest.mark.parametrize(
    ("path", "after", "only_tests"),
    [
        ("CMakeLists.txt", "lib(a)\nadd_test(a a)\ncreate_test(b)", True),
        (
            "CMakeLists.txt",
            "lib(a)\nadd_executable(b b.c)\ntarget_sources(b c.c)\nadd_test(b b)\nadd_test(a a)",
            True,
        ),
        ("CMakeLists.txt", "lib(a)\nadd_test(a a)\nadd_executable(b b.c)", False),
        ("CMakeLists.txt", "lib(a)\nadd_test(a a)\ntarget_sources(a_test new.c)\nadd_test(b b)", False),
        ("CMakeLists.txt", "lib(a)\nadd_test(a a)\nadd_test(b b)\nset_tests_properties(a)", False),
        ("CMakeLists.txt", "add_test(a a)\nlib(a)\nadd_test(b b)", False),
        ("CMakeLists.txt", "lib(a)\nadd_test(b b)", False),
        ("meson.build", "test('a', a)\nb = executable('b',\n 'b.c')\ntest('b', b)", True),
        ("meson.build", "test('a', a)\nb = executable('b')", False),
        ("meson.build", "test('a', a)\nb = library('b')\ntest('b', b)", False),
    ],
)
def test_a_build_file_goes_with_the_tests_if_it_only_registers_new_ones(path, after, only_tests):
    base = encoded({"CMakeLists.txt": "lib(a)\nadd_test(a a)", "meson.build": "test('a', a)"})

    assert only_registers_tests(path, base, encoded({path: after})) == only_tests


def test_each_go_module_has_its_own_checks():
    modules = ("a", "b", "a/testdata/m", "_old", "vendor/m")
    files = {f"{folder}/{name}": "" for folder in modules for name in ("go.mod", "m.go")}
    files |= {
        "a/m_test.go": "",
        "go.work": "use (\n\t./a // ./b\n)\nreplace x => ./b\n",
        "Makefile": "test:\n",
    }

    assert commands_for(files) == [
        "make test",
        "cd ./a && go test -v ./...",
        "cd ./a && go vet ./...",
        "cd ./b && GOWORK=off go vet ./...",
    ]


def test_yarn_runs_each_workspace_itself_after_those_that_it_needs():
    files = {
        "package.json": '{"workspaces": ["p/*", "!p/old"]}',
        "yarn.lock": "",
        "p/a/package.json": '{"scripts": {"test": "x"}, "dependencies": {"b": "*"}}',
        "p/b/package.json": '{"scripts": {"test": "x"}, "name": "b"}',
        **dict.fromkeys(["p/old/package.json", "p/a/fixture/package.json"], package(test="x")),
    }

    assert commands_for(files) == ["cd ./p/b && yarn run test", "cd ./p/a && yarn run test"]


@pytest.mark.parametrize(
    ("globs", "folders"),
    [
        (["p/**/*"], ["p/a", "p/a/test", "p/group/b"]),
        (["p/**", "!**/test/**"], ["p/a", "p/group/b"]),
        (["**/c"], ["c", "q/c"]),
        (["./{p,q}/*/"], ["p/a", "q/c"]),
        (["*/b/**"], []),
        (["{q,q}" * 40], []),
    ],
)
def test_workspace_globs_are_read_as_package_managers_read_them(globs, folders):
    manifests = [f"{folder}/package.json" for folder in ("c", "p/a", "p/a/test", "p/group/b", "q/c")]
    files = {
        "package.json": json.dumps({"workspaces": globs}),
        "yarn.lock": "",
        **dict.fromkeys(manifests, package(test="x")),
    }

    assert commands_for(files) == [f"cd ./{folder} && yarn run test" for folder in folders]


def test_hooks_that_run_on_a_commit_become_checks_and_malformed_ones_are_skipped():
    config = """\ufeff# Hooks\r
repos:\r
- {repo: meta, hooks: [{id: check-hooks-apply}]}
- repo: r
  hooks:
  - {id: ruff}
  - {id: ruff, args: 5, language: [1]}
  - {id: message, stages: [commit-msg]}
  - {id: no-commit-to-branch}
  - &loop {id: circular, args: [*loop]}
  - not a table
"""
    files = encoded({".pre-commit-config.yaml": config, "ruff.toml": ""})

    checks = with_hooks(detect_checks(files), files)

    assert [check.name for check in checks] == ["pre-commit ruff", "pre-commit ruff (2)"]
    assert [check.name for check in detect_checks(files)] == ["ruff"]


@pytest.mark.parametrize(
    ("steps", "mypy", "ruff"),
    [
        (["tox --parallel auto"], "src", "src"),
        (["tox -p 0"], "src", "src"),
        (
            ["uv run mypy --strict --config-file pyproject.toml src/a.py src", "make lint"],
            "src",
            "src setup.py",
        ),
        (["mypy src", "mypy tests", "cd src && ruff check ."], "src tests", "src"),
        (["mypy src", "mypy", "ruff check src", "ruff check ."], ".", "."),
        (["mypy -p calc tests", "ruff check src $EXTRA"], ".", "."),
        (["pytest tests"], ".", "."),
        (["nox -s lint", "mypy tests", "ruff check --extend-exclude docs"], ".", "."),
    ],
)
def test_mypy_and_ruff_check_the_paths_that_the_ci_gives_them(steps, mypy, ruff):
    workflow = {"on": "push", "jobs": {"ci": {"steps": [{"run": step} for step in steps]}}}
    files = dict.fromkeys(["src/a.py", "tests/a.py", "docs/conf.py", "setup.py"], "") | {
        ".github/workflows/ci.yml": json.dumps(workflow),
        "pyproject.toml": "[tool.mypy]\n[tool.ruff]\n",
        "tox.ini": "[tox]\nenvlist = lint\n[testenv:lint]\ncommands =\n ruff check src/\n mypy src/\n",
        "Makefile": "lint:\n\truff check --output-format github src setup.py\n",
    }

    assert commands_for(files) == [
        f"python3 -m mypy {mypy}",
        f"ruff check --no-fix --output-format concise {ruff}",
    ]
