"""Detect a project's checks. Only the base commit is read, so no contestant can choose its own."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from moot_sandbox.check_records import CheckSpec
from moot_sandbox.checks.gaps import paths_in_ci
from moot_sandbox.checks.paths import is_test
from moot_sandbox.ecosystems.project import Files, TestSelection
from moot_sandbox.ecosystems.registry import ECOSYSTEMS, collect
from moot_sandbox.ecosystems.tables import TASK_NAMES

_LINTS_ANY_PATH = {"mypy": "mypy", "ruff": "ruff check"}
_NOT_SHIPPED = re.compile(
    r"^(\.\w+|docs?|examples?|scripts?|tools|utils|bench\w*)/|^(setup|noxfile|conftest|tasks)\.py$"
)


def given_checks(commands: Sequence[str]) -> list[CheckSpec]:
    """Make one check of each distinct command that the user gave."""
    return [CheckSpec(name=command, kind="custom", command=command) for command in dict.fromkeys(commands)]


def with_given_checks(detected: Sequence[CheckSpec], commands: Sequence[str]) -> list[CheckSpec]:
    """Add the user's commands to the detected checks. One that was detected too is run once."""
    return [
        *(each for each in detected if not {each.name, each.command} & set(commands)),
        *given_checks(commands),
    ]


def detect_checks(files: Files, started_in: str = "") -> list[CheckSpec]:
    """Return the checks of the root or, if that is no project, of the nearest one above `started_in`."""
    folders = ["", *(f"{folder}/" for folder in (PurePosixPath(started_in) / "_").parents if folder.name)]
    manifests = collect(lambda each: each.layout.manifests)
    project = next((f for f in folders if any(f + manifest in files for manifest in manifests)), "")
    if not project:
        return _detect(files)
    enter = f"cd {shlex.quote(f'./{project}')} && "
    return [
        check.model_copy(update={"command": enter + check.command, "takes_files": False})
        for check in _detect(_Within(files, project))
    ]


def detect_build(files: Files, ignored: Sequence[str]) -> list[CheckSpec]:
    """Return the steps that build what a worktree lacks, such as the checkout's `ignored` paths."""
    return list(collect(lambda each: each.detect_build(files, ignored)))


def select_tests(spec: CheckSpec, test_files: Sequence[str]) -> TestSelection:
    """Narrow a check to the tests in these files. One that cannot be narrowed selects all its tests."""
    selections = (each.select_tests(spec, test_files) for each in ECOSYSTEMS)
    return next(filter(None, selections), TestSelection(spec.command))


def declared_tests(path: str, source: bytes) -> Counter[str]:
    """Count the tests that a file declares, by name. Sample code among a test's data declares none."""
    is_data = re.search(r"(^|/)_*(fixtures?|testdata|data|samples?|templates?)_*/", path)
    return Counter(() if is_data else collect(lambda each: each.declared_tests(path, source)))


def renamed_test(path: str, tag: str) -> str | None:
    """Return a path at which a copy of a test file runs too, with `tag` in its tests' names, if any does."""
    return next(filter(None, (each.renamed_test(path, tag) for each in ECOSYSTEMS)), None)


def _on_the_paths_of_ci(check: CheckSpec, files: Files) -> CheckSpec:
    """A project that lints only `src` need not keep to the same rules in its tests."""
    tool = _LINTS_ANY_PATH.get(check.name)
    if not (tool and check.command.endswith(" .") and (paths := paths_in_ci(files, tool))):
        return check
    # If the paths leave out the project's own code, the CI also checks it in a way that was not understood.
    covered = tuple(f"{path}/" for path in paths)
    left_out = (path for path in files if path.endswith(".py") and not f"{path}/".startswith(covered))
    if not all(is_test(path) or _NOT_SHIPPED.search(path) for path in left_out):
        return check
    return check.model_copy(update={"command": check.command.removesuffix(".") + shlex.join(paths)})


def _detect(files: Files) -> list[CheckSpec]:
    checks = [_on_the_paths_of_ci(check, files) for check in collect(lambda each: each.detect_checks(files))]
    for ecosystem in reversed(ECOSYSTEMS):
        kinds = {check.kind for check in checks}
        checks += [check for check in ecosystem.guess_checks(files) if check.kind not in kinds]
    checks += collect(lambda each: each.nested_checks(files))
    return sorted(checks, key=lambda check: list(TASK_NAMES).index(check.kind))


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
