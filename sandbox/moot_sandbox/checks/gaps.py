"""What the checks leave out: steps of the project's CI, and tests whose results cannot be seen."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from moot_sandbox.check_records import CheckRun, CheckSpec, UncoveredStep
from moot_sandbox.checks.paths import is_test
from moot_sandbox.checks.tox import tox_commands
from moot_sandbox.ecosystems.make import recipe_of
from moot_sandbox.ecosystems.project import Files, has_folder, read_table, tables_in
from moot_sandbox.ecosystems.tables import COMMAND_START
from moot_sandbox.syntax.parsing import is_code

MAX_RECIPE_DEPTH = 5

_WORKFLOW = re.compile(r"\.github/workflows/[^/]+\.ya?ml")
_ON_A_CHANGE = {"push", "pull_request", "pull_request_target", "merge_group", "workflow_call"}
_ACTIONS = {
    "astral-sh/ruff-action": "ruff check",
    "chartboost/ruff-action": "ruff check",
    "dominikh/staticcheck-action": "staticcheck ./...",
    "golangci/golangci-lint-action": "golangci-lint run",
    "j178/prek-action": "pre-commit run --all-files",
    "jakebailey/pyright-action": "pyright",
    "pre-commit/action": "pre-commit run --all-files",
    "psf/black": "black --check .",
    "tox-dev/action-pre-commit-uv": "pre-commit run --all-files",
}
# The start of a command that tests or lints. What a pattern matches is the name of the tool.
_TOOL = re.compile(
    r"(pytest|unittest|doctest|mypy|pyright|basedpyright|ty check|pyrefly|flake8|pylint|black|isort|bandit"
    r"|ruff (check|format)|codespell|interrogate|pre-commit run|jest|vitest|mocha|ava|tap|node --test"
    r"|bun test|deno (test|lint|fmt)|playwright test|cypress run|eslint|oxlint|xo|biome|prettier|stylelint"
    r"|tsc|go (test|vet)|gofmt|gofumpt|golangci-lint|staticcheck|cargo (test|nextest|clippy|fmt)|ctest"
    r"|meson test|clang-(format|tidy)|cppcheck|shellcheck|rspec|rubocop|phpunit|phpstan"
    r"|(dotnet|swift|mix|bazel) test)(?= |$)"
)
_SAME_TOOL = {"cargo nextest": "cargo test", "ruff": "ruff check", "ruff-check": "ruff check"}
_SAME_TOOL |= {"ruff-format": "ruff format", "go-fmt": "gofmt"}
# With one of these, a tool runs tests or code that it otherwise would not.
_WIDENS_A_RUN = re.compile(
    r"(?<= )(-race|--(all|no-default)-features|--doctest-\w+|(--?tags|--features)[ =]\S+)"
)
_LAUNCHER = re.compile(
    r"(\S*/)?(python[\d.]*( -[A-Za-ln-z]\w*| -[WX] \S+)* -\w*m|coverage run( -\S+)*? -m|npx( -\S+)*|bunx"
    r"|c8|nyc|(uvx|uv run)( --(with|python|group|extra|from) \S+| -\S+)*|(pipenv|rye) run"
    r"|(npm|pnpm|yarn|bundle) (exec|dlx)( --)?|cross-env( \w+=\S*)*|sudo|python[\d.]*|node(?! --test)) "
)
_DOWNLOADS_THE_TOOL = re.compile(
    r"""^(uvx|pipx run|(pnpm|yarn) dlx)"""
    r"""( --(with|python|from|spec) ("[^"]*"|\$\(.*?\)|\$\{\{.*?\}\}|\S+)| -\S+)* """
)
_TASK_RUNNER = re.compile(r"(npm|pnpm|yarn|bun|make|just|task|rake|tox|nox|mvn|gradle)w?")
_TAKES_A_VALUE = {"-C", "-f", "-j", "--filter", "--prefix", "--workspace", "--python", "-pl"}
# Options of mypy and ruff whose value is not a path to check.
_LINT_OPTIONS = {
    "--config",
    "--config-file",
    "--exclude",
    "--output-format",
    "--python-version",
    "--platform",
}
_NAMED_LIKE_A_CHECK = re.compile(
    r"(?<![a-z])((unit|doc|run)?tests?|lint|(type|style)?check|verify|typ(es|ing)|fmt|format|style|e2e|spec|vet"
    r"|mypy|pyright|py\d*|pre.commit)(?![a-z])|Test|Check"
)
_SESSION_RUNNERS = ("tox", "nox")
_TEST_SESSION = re.compile(r"tests?(-.*)?|py[\d.]*(-.*)?|")


@dataclass(frozen=True)
class _Use:
    """A tool or task, run in a folder."""

    folder: str
    name: str


def weak_evidence(runs: Sequence[CheckRun], paths: Iterable[str]) -> list[str]:
    """Return a sentence for each check whose passing says little. `paths` are the project's files."""
    ended = [
        run for run in runs if run.spec.essential and not run.spec.hidden and run.status in ("pass", "fail")
    ]
    has_test_files = any(is_test(path) and is_code(path) for path in paths)
    any_reports_tests = any(run.tests and not run.found_no_test for run in ended)
    sentences = []
    for run in ended:
        # Beside a check that reports tests, a command that the user gave may well be a linter.
        should_report = has_test_files and (run.spec.kind == "test" or not any_reports_tests)
        if should_report and (run.tests is None or run.found_no_test):
            sentences.append(
                f"`{run.spec.name}` is weak evidence: it reports no individual test, although the project "
                "has test files, so it may not run them."
            )
        elif run.tests and run.tests.damaged_reports:
            sentences.append(
                f"`{run.spec.name}` is weak evidence: its JUnit report could be read only in part."
            )
    return sentences


def uncovered_steps(files: Files, checks: Iterable[CheckSpec]) -> list[UncoveredStep]:
    """Return the commands of the project's CI that test or lint something which these checks do not."""
    covered: set[_Use] = set()
    for check in checks:
        if check.hook:
            hook_id = check.command.rpartition(" ")[2]
            covered |= {_Use(".", "pre-commit run"), _Use(".", _SAME_TOOL.get(hook_id, hook_id))}
        for folder, command in _simple_commands(check.command, "."):
            covered.update(_all_uses(files, folder, command))
    steps = []
    for workflow, job, start, script in _ci_steps(files):
        for outer in _simple_commands(script, start):
            for folder, command in _uncovered_parts(files, *outer, covered):
                covered.update(_uses(folder, command))  # Each is named once.
                offline = _DOWNLOADS_THE_TOOL.sub("", command)
                whole = offline if folder == "." else f"cd {shlex.quote(folder)} && {offline}"
                steps.append(UncoveredStep(workflow=workflow, job=job, command=whole))
    return steps


def _uncovered_parts(
    files: Files, folder: str, command: str, covered: set[_Use]
) -> Iterator[tuple[str, str]]:
    """Yield an uncovered command, or for tox those that it runs, since its environments need the network."""
    if _is_covered(files, folder, command, covered):
        return
    uses = [use for use in _uses(folder, command) if use not in covered]
    recipes = [_recipe(files, use) for use in uses if use.name.startswith("tox ")]
    if not recipes or not all(_has_a_check(files, recipe) for recipe in recipes):
        yield folder, command
        return
    for recipe in recipes:
        yield from (inner for inner in recipe if not _is_covered(files, *inner, covered))


def paths_in_ci(files: Files, tool: str) -> list[str]:
    """Return the paths that the CI limits a linter to. If it has no limit, or an unclear one, return none."""
    paths: list[str] = []
    for *_, start, script in _ci_steps(files):
        for folder, command in _with_recipes(files, _simple_commands(script, start)):
            if _Use(folder, tool) not in _uses(folder, command):
                continue
            words = _bare(command).split()[len(tool.split()) :]
            pairs = zip(["", *words], words, strict=False)
            named = [word for before, word in pairs if word[0] != "-" and before not in _LINT_OPTIONS]
            targets = [posixpath.normpath(f"{folder}/{word}") for word in named]
            if not targets or not all(each in files or has_folder(files, each) for each in targets):
                return []
            paths += targets
    # mypy refuses a file that it is given twice.
    return [path for path in dict.fromkeys(paths) if not any(path.startswith(f"{each}/") for each in paths)]


def _with_recipes(
    files: Files, commands: Iterable[tuple[str, str]], depth: int = 0
) -> Iterator[tuple[str, str]]:
    for folder, command in commands:
        yield folder, command
        for use in _uses(folder, command) if depth < MAX_RECIPE_DEPTH else ():
            yield from _with_recipes(files, _recipe(files, use), depth + 1)


def outside_workflows(files: Files) -> list[str]:
    """Return the workflows of other repositories that the CI calls. Their steps cannot be read."""
    called = ("".join(_strings(job.get("uses"))).partition("@")[0] for *_, job in _github_jobs(files))
    return [name for name in dict.fromkeys(called) if name and not name.startswith("./")]


def _github_jobs(files: Files) -> Iterator[tuple[str, dict[Any, Any], str, dict[Any, Any]]]:
    """Yield the file, workflow, name and table of each job that runs when the code changes."""
    for path in sorted(filter(_WORKFLOW.fullmatch, files)):
        workflow: dict[Any, Any] = read_table(files, path)
        events = workflow.get("on", workflow.get(True))  # YAML reads a bare `on` as true.
        if not any(name in _ON_A_CHANGE for name in _strings(events)):
            continue
        for name, job in _table(workflow, "jobs").items():
            if not isinstance(job, dict) or re.match("windows|macos", "".join(_strings(job.get("runs-on")))):
                continue
            yield path, workflow, str(name), job


def _ci_steps(files: Files) -> Iterator[tuple[str, str, str, str]]:
    """Yield the file, job, folder and script of each step that runs when the code changes."""
    for path, workflow, name, job in _github_jobs(files):
        defaults = _table(workflow, "defaults", "run") | _table(job, "defaults", "run")
        for step in tables_in(job.get("steps")):
            folder = _enter(".", "".join(_strings((defaults | step).get("working-directory"))))
            action = "".join(_strings(step.get("uses"))).partition("@")[0]
            yield path, name, folder, "".join(_strings(step.get("run"))) or _ACTIONS.get(action, "")
    for name, job in read_table(files, ".gitlab-ci.yml").items():
        if isinstance(job, dict):
            yield ".gitlab-ci.yml", str(name), ".", "\n".join(_strings(job.get("script")))


def _table(value: Any, *keys: str) -> dict[Any, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _strings(value: object) -> list[str]:
    return [each for each in (value if isinstance(value, list | dict) else [value]) if isinstance(each, str)]


def _simple_commands(script: str, folder: str) -> Iterator[tuple[str, str]]:
    """Split a shell script into commands, each with the folder that it runs in."""
    quoted_or_plain = r"""(?:\$\{\{.*?\}\}|\$\([^()]*\)|"[^"]*"|'[^'\n]*'|\d?>&\d|[^;&|()\n])+"""
    code = re.sub(r"(?m)(^|\s)#.*", "", script).replace("\\\n", " ")
    for part in re.findall(quoted_or_plain, code):
        command = re.sub(r"^(then|else|do|if|!) ", "", " ".join(part.split()))
        if entered := re.fullmatch(r"(?:cd|pushd) (.+)", command):
            folder = _enter(folder, entered[1].strip("'\""))
        elif command:
            yield posixpath.normpath(folder), command


def _enter(folder: str, target: str) -> str:
    """A build folder is not part of the project, so a command there counts as run in the folder above."""
    return folder if re.search(r"\$|(^|/)_?build", target) else posixpath.join(folder, target)


def _bare(command: str) -> str:
    """Remove what only starts the program: variables, launchers and its folder."""
    command = re.sub(r"\$\{\{.*?\}\}|\$\([^()]*\)", "$VALUE", command)
    with suppress(ValueError):
        command = " ".join(word.replace(" ", "_") for word in shlex.split(command))
    command = re.sub(r"^cargo \+\S+", "cargo", command)
    while True:
        start = _LAUNCHER.match(command) or re.match(COMMAND_START, command)
        if not (start and start.end()):
            return re.sub(r"^\S*/bin/", "", command)
        command = command[start.end() :]


def _uses(folder: str, command: str) -> list[_Use]:
    """Return the tools that a command runs itself, or the tasks that it asks a runner for."""
    bare = _bare(command)
    if re.search(r" --(version|help|notest)\b", bare):
        return []
    if tool := _TOOL.match(bare) or _TOOL.match(re.sub(r"^(pnpm|yarn) ", "", bare)):
        name = _SAME_TOOL.get(tool[0], tool[0])
        widened = [f"{name} {flag[0]}" for flag in _WIDENS_A_RUN.finditer(bare)]
        return [_Use(folder, each) for each in (name, *widened)]
    program, *words = bare.split() or [""]
    runner = _TASK_RUNNER.fullmatch(program.removeprefix("./"))
    if not runner:
        is_script = ("/" in program or is_code(program)) and not re.match(r"\w+=", program)
        is_check = is_script and _NAMED_LIKE_A_CHECK.search(posixpath.basename(program).removesuffix(".py"))
        return [_Use(folder, posixpath.normpath(program))] if is_check else []
    if runner[1] in _SESSION_RUNNERS and "doctest" in words:
        return [_Use(folder, f"{runner[1]} doctest")]
    if runner[1] == "tox":  # A number of workers is not an environment.
        words = re.sub(r"(?<!\S)(-p|--parallel) (auto|all|\d+)(?!\S)", "", " ".join(words)).split()
    words = words[: words.index("--")] if "--" in words else words
    pairs = zip(["", *words], words, strict=False)
    tasks = [word for before, word in pairs if before not in _TAKES_A_VALUE and not re.search("^-|=", word)]
    if runner[1] in ("npm", "pnpm", "yarn", "bun"):
        if tasks[:1] in (["ci"], ["install"]):
            return []
        tasks = [task for task in tasks if task not in ("run", "run-script", "workspaces", "foreach")]
        return [_Use(folder, f"script {task}") for task in tasks[:1]]
    if runner[1] in _SESSION_RUNNERS:
        commands = ("run", "r", "run-parallel", "p")
        sessions = [name for task in tasks if task not in commands for name in task.split(",")]
        return [_Use(folder, f"{runner[1]} {name}") for name in sessions or [""]]
    if runner[1] in ("mvn", "gradle"):  # These phases include the tests.
        tasks = ["test" if task in ("package", "install", "build") else task for task in tasks]
    return [_Use(folder, f"{runner[1]} {task}") for task in tasks]


def _recipe(files: Files, use: _Use) -> list[tuple[str, str]]:
    """Return the commands behind a package script, a Make target or a tox environment."""
    runner, _, task = use.name.partition(" ")
    if runner == "tox":  # A name from the CI's matrix is taken to be any of the default environments.
        return tox_commands(files, use.folder, None if "$" in task else task)
    script: object = ""
    if runner == "script":
        script = read_table(files, posixpath.normpath(f"{use.folder}/package.json"), "scripts").get(task, "")
    elif runner == "make":
        script = recipe_of(files, use.folder, task)
    return list(_simple_commands(str(script), use.folder))


def _all_uses(files: Files, folder: str, command: str) -> list[_Use]:
    return [use for inner in _with_recipes(files, [(folder, command)]) for use in _uses(*inner)]


def _is_covered(files: Files, folder: str, command: str, covered: set[_Use], depth: int = 0) -> bool:
    """Tell whether all that a command tests or lints is covered. That holds too if it does neither."""
    for use in set(_uses(folder, command)) - covered:
        if use.name in ("make test", "make check") and _Use(folder, "ctest") in covered:
            continue  # In a CMake project, these targets run CTest.
        runner, _, task = use.name.partition(" ")
        recipe = _recipe(files, use) if depth < MAX_RECIPE_DEPTH else []
        if _has_a_check(files, recipe):
            if not all(_is_covered(files, *inner, covered, depth + 1) for inner in recipe):
                return False
        elif runner in _SESSION_RUNNERS and (_TEST_SESSION.fullmatch(task) or "$" in task):
            if covered.isdisjoint(_Use(folder, name) for name in ("pytest", "unittest")):
                return False
        elif (
            runner in _SESSION_RUNNERS
            and _Use(folder, task.replace("pre-commit", "pre-commit run")) in covered
        ):
            continue
        elif _checks_something(use.name):
            return False
    return True


def _has_a_check(files: Files, recipe: Sequence[tuple[str, str]]) -> bool:
    return any(_checks_something(each.name) for inner in recipe for each in _all_uses(files, *inner))


def _checks_something(name: str) -> bool:
    return bool(_TOOL.match(name) or _NAMED_LIKE_A_CHECK.search(name))
