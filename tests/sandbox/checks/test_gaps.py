"""What the checks leave out of a project's CI, and which checks are weak evidence."""

import json

import pytest

from moot_sandbox.check_records import CheckRun, CheckSpec, SingleTests
from moot_sandbox.checks.detection import detect_checks, given_checks
from moot_sandbox.checks.gaps import uncovered_steps, weak_evidence
from moot_sandbox.checks.hooks import with_hooks

PYTHON = {"pytest.ini": "", "mypy.ini": "[mypy]"}
SCRIPTS = {
    "test": "npm run unit",
    "unit": "vitest",
    "ci": "npm test && tsc",
    "all": "vitest",
    "build": "rollup",
}
NODE = {"package.json": json.dumps({"scripts": SCRIPTS})}
GO = {
    "go.mod": "",
    "a.go": "",
    "Makefile": "ci: vet\n\t@go test ./...\nvet:\n\tgo vet ./...\nfmt:\n\tgofmt -l .",
}
HOOKS = {".pre-commit-config.yaml": "repos: [{repo: x, rev: v1, hooks: [{id: ruff-format}]}]"}


def uncovered(files, steps, on="push", more_checks=()):
    workflow = f"\ufeff# CI\r\non: {on}\r\njobs:\r\n  main:\r\n    steps: {json.dumps(steps)}\r\n"
    encoded = {path: text.encode() for path, text in {".github/workflows/ci.yml": workflow, **files}.items()}
    checks = [*with_hooks(detect_checks(encoded), encoded), *given_checks(more_checks)]
    return [step.command for step in uncovered_steps(encoded, checks)]


@pytest.mark.parametrize(
    ("files", "script", "missing"),
    [
        (PYTHON, "pip install pytest flake8\nuv run --with x pytest -q\npython -Im mypy .", []),
        (PYTHON, "A=1 coverage run -m pytest # flake8\nruff --version\necho 'x; pylint'", []),
        (PYTHON, "poetry run flake8 \\\n  src && flake8 tests", ["poetry run flake8 src"]),
        (PYTHON, 'prefix="${{ github.workspace }}/verify"', []),
        (PYTHON, "pytest --doctest-modules", ["pytest --doctest-modules"]),
        (PYTHON, "tox -e py312,mypy; nox -s docs; uvx nox -s lint", ["nox -s lint"]),
        (PYTHON, "bash ci/run_tests.sh; ./ci/publish.sh", ["bash ci/run_tests.sh"]),
        (PYTHON, "python runtests.py; python setup.py sdist", ["python runtests.py"]),
        (PYTHON, "cd web && npm ci && npm test", ["cd web && npm test"]),
        (NODE, "npm ci\nnpm run build\nnpm test\nnpm run all\nnpx vitest", []),
        (NODE, "npm run ci\nyarn test:e2e", ["npm run ci", "yarn test:e2e"]),
        (GO, "make ci\nmake fmt\ngo test -tags db ./...", ["make fmt", "go test -tags db ./..."]),
        (HOOKS, "pre-commit run -a; ruff format --check; ruff check", ["ruff check"]),
        ({"CMakeLists.txt": "add_test(a a)"}, "cd build; cmake ..; make test; ctest", []),
        ({"pom.xml": ""}, "./mvnw -B package; mvn verify", ["mvn verify"]),
    ],
)
def test_commands_that_test_or_lint_are_named_unless_a_check_covers_them(files, script, missing):
    assert uncovered(files, [{"run": script}]) == missing
    assert uncovered(files, [{"run": script}], more_checks=missing) == []


TOX_INI = """\ufeff[tox]\r
envlist = py{312,313}-{plain,cov}, lint\r
[base]
commands = flake8 {toxinidir}/src  # style
[testenv]
changedir = .tox
commands =
    !cov: pytest --doctest-modules \\
        {env_site_packages_dir}/app {posargs:{tox_root}/tests}
    cov: coverage run -m pytest {posargs}
[testenv:{lint,style}]
commands =
    {[base]commands}
    {envpython} -m mypy .
[testenv:types]
commands = mypy .
[testenv:web]
changedir = {toxinidir}/web
commands = eslint {toxinidir}/shared
[testenv:verify]
commands = own-tool
"""
TOX_TOML = """env_list = ["3.13", "lint"]
[env_run_base]
commands = [["pytest", "--doctest-modules", { replace = "posargs", default = ["src"], extend = true }]]
[env.lint]
commands = [["mypy", "."], ["ruff", "check"]]
"""
DOCTESTS = "pytest --doctest-modules ./src/app ./tests"


@pytest.mark.parametrize(
    ("config", "script", "missing"),
    [
        ({"tox.ini": TOX_INI}, "tox", [DOCTESTS, "flake8 ./src"]),
        ({"tox.ini": TOX_INI}, "uvx --with tox-uv tox -e ${{ matrix.tox }}", [DOCTESTS, "flake8 ./src"]),
        ({"tox.ini": TOX_INI}, "tox run -e py313-cov,types; tox --notest", []),
        ({"tox.ini": TOX_INI}, "python -m tox -e style", ["flake8 ./src"]),
        ({"tox.ini": TOX_INI}, "tox -e web", ["cd web && eslint ../shared"]),
        ({"tox.ini": TOX_INI}, "tox -e verify; nox -s tests", ["tox -e verify"]),
        ({"setup.cfg": TOX_INI.replace("[tox]", "[tox:tox]")}, "tox -e py", [DOCTESTS]),
        ({"pyproject.toml": f"[tool.tox]\nlegacy_tox_ini = '''{TOX_INI[1:]}'''"}, "tox -e py", [DOCTESTS]),
        ({"tox.toml": TOX_TOML}, "tox", ["pytest --doctest-modules src", "ruff check"]),
        (
            {"pyproject.toml": "[tool.tox]\n" + TOX_TOML.replace("\n[env", "\n[tool.tox.env")},
            "tox -e lint",
            ["ruff check"],
        ),
        ({"tox.ini": "[testenv]\nnot a setting"}, "tox -e py,lint", ["tox -e py,lint"]),
    ],
)
def test_the_commands_that_tox_runs_are_named_unless_a_check_covers_them(config, script, missing):
    files = PYTHON | {"src/app/a.py": "", "web/a.js": ""} | config

    assert uncovered(files, [{"run": script}]) == missing
    assert uncovered(files, [{"run": script}], more_checks=missing) == []
    assert uncovered(files, [{"run": script}], more_checks=[script]) == []


def test_actions_working_folders_and_gitlab_are_read():
    steps = [{"uses": "golangci/golangci-lint-action@v6"}, {"run": "go vet", "working-directory": "./b"}]
    gitlab = {".gitlab-ci.yml": "lint:\n  script:\n    - !reference [.setup, script]\n    - shellcheck a.sh"}

    assert uncovered(GO | gitlab, steps) == ["golangci-lint run", "cd b && go vet", "shellcheck a.sh"]


@pytest.mark.parametrize("on", ["schedule", "[not closed", "{release: {}}"])
def test_a_workflow_that_is_malformed_or_not_run_on_a_change_is_skipped(on):
    assert uncovered({}, [{"run": "pytest"}], on) == []


def ran(name, kind, tests=None):
    return CheckRun(spec=CheckSpec(name=name, kind=kind, command=name), status="pass", tests=tests)


def test_a_check_without_individual_tests_is_weak_only_where_there_are_test_files():
    demo, given = ran("make test", "test"), ran("./lint", "custom")
    real = ran("pytest", "test", SingleTests(passed=["a"]))
    damaged = ran("mvn", "test", SingleTests(passed=["a"], damaged_reports=1))

    def weak(runs, paths=("tests/a.c",)):
        return [sentence.split("`")[1] for sentence in weak_evidence(runs, paths)]

    assert weak([demo, given, real, damaged, ran("ruff", "lint")]) == ["make test", "mvn"]
    assert weak([given]) == ["./lint"]
    assert weak([demo], ["a.c", "tests/README.md"]) == []
