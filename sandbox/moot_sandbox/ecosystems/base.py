"""The interface of an ecosystem. Every method has a default that does nothing."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from moot_sandbox.check_records import CheckRun, CheckSpec, Obstacle, SingleTests
from moot_sandbox.confinement.policy import Grant, Mount
from moot_sandbox.ecosystems.project import Dependency, Files, ImportGuard, Package, Project, TestSelection
from moot_sandbox.ecosystems.tables import Layout, OutputPatterns, Toolchain


class Ecosystem:
    """One language's tools. Every ecosystem is asked about every project, so each must recognise its own."""

    layout = Layout()
    messages = OutputPatterns()
    toolchain = Toolchain()

    def detect_checks(self, files: Files) -> Iterable[CheckSpec]:
        """Return the checks that the project configures."""
        return ()

    def guess_checks(self, files: Files) -> Iterable[CheckSpec]:
        """Return checks that are used only where no other of their kind was found."""
        return ()

    def nested_checks(self, files: Files) -> Iterable[CheckSpec]:
        """Return the checks of subprojects, which run beside those of the root and replace none."""
        return ()

    def detect_build(self, files: Files, ignored: Sequence[str]) -> Iterable[CheckSpec]:
        """Return what must be built before the checks, given the checkout's `ignored` paths."""
        return ()

    def recipe_commands(self, files: Files) -> Iterable[str]:
        """Return the shell commands in the project's recipes, which a check may run indirectly."""
        return ()

    def subverts_checks(self, new_path: str, base: Files, scripts: frozenset[str]) -> bool:
        """Tell whether adding this file changes what the checks, or the `scripts` that they run, do."""
        return False

    def is_test_program(self, path: str, files: Files) -> bool:
        """Tell whether a file holds tests, where its path alone does not settle that."""
        return False

    def changes_test_setup(self, path: str, base: Files, patched: Files) -> bool:
        """Tell whether the edit to a build file changes how the existing tests are run."""
        return False

    def only_registers_tests(self, path: str, base: Files, patched: Files) -> bool:
        """Tell whether the edit to a build file only adds tests, which do not run without it."""
        return False

    def inline_test_rows(self, path: str, source: bytes) -> Iterable[int]:
        """Return the lines of a source file that are tests, counted from 0."""
        return ()

    def declared_tests(self, path: str, source: bytes) -> Iterable[str]:
        """Return the names of the tests that a file declares, as far as they are plain from its text."""
        return ()

    def renamed_test(self, path: str, tag: str) -> str | None:
        """Return a path at which a copy of this test file runs too, with `tag` in its tests' names."""
        return None

    def default_variables(self) -> Mapping[str, str]:
        """Return variables for every check, which the user's own replace."""
        return {}

    def reseeded_command(self, command: str, tests: Sequence[str]) -> str:
        """Return the command with a new value for a seed among those variables, if `tests` keep their ids."""
        return command

    def check_variables(self, report: Path) -> Mapping[str, str]:
        """Return variables for every check. JUnit XML that a runner writes to `report` is read."""
        return {}

    def offline_command(self, command: str) -> str:
        """Return the command in a form that uses what is installed, and needs no network."""
        return command

    def rebuild_command(self, files: Files, built: Sequence[str]) -> str | None:
        """Return a command that makes these files in place, if the project has a usual one."""
        return None

    def other_command(self, command: str, env: Mapping[str, str]) -> str | None:
        """Return another way to run a detected check that could not start."""
        return None

    def until_first_failure(self, command: str, output: str) -> str | None:
        """Return a form of the command that stops at a failure, if `output` shows some but not why."""
        return None

    def select_tests(self, spec: CheckSpec, test_files: Sequence[str]) -> TestSelection | None:
        """Narrow the check to the tests in these files, or return None if that cannot be done."""
        return None

    def packages_of(self, spec: CheckSpec, files: Files) -> Iterable[Package]:
        """Return all of a workspace's packages, if their commands together do exactly what the check does."""
        return ()

    def is_self_contained(self, test_file: str, base: Files, patched: Files) -> bool:
        """Tell whether the change to a test file leaves the tests in all other files as they were."""
        return False

    def select_named_tests(self, spec: CheckSpec, tests: Sequence[str]) -> str | None:
        """Return a command that runs these tests and few others, under the names that they have now."""
        return None

    def uncached_command(self, command: str) -> str:
        """Return the command in a form that runs its tests even if they have passed before."""
        return command

    def read_tests(self, output: str, command: str) -> Iterable[SingleTests | None]:
        """Return what each of its runners printed of single tests; None stands for one that did not run."""
        return ()

    def junit_name(self, case: Mapping[str, str]) -> str | None:
        """Return the runner's own name for a test, from the attributes of a JUnit `testcase`."""
        return None

    def left_early(self, command: str, output: str) -> bool:
        """Tell whether a command that succeeded with no test report should have given one."""
        return False

    def missing_download(self, run: CheckRun) -> Obstacle | None:
        """Say how to fetch its dependencies, if a check failed because they have not been downloaded."""
        return None

    def is_dependency(self, ignored: Path, commands: Sequence[str]) -> bool:
        """Tell whether the `commands` need an ignored path that `layout.installed` does not name."""
        return False

    def outside_dependencies(
        self, root: Path, found: Sequence[Dependency], environ: Mapping[str, str]
    ) -> Iterable[Dependency]:
        """Return dependencies that are not an ignored path of the checkout, given those `found` that are."""
        return ()

    def relocated_script(self, script: bytes) -> bytes:
        """Return a dependency's script in a form that starts, after its paths were rewritten."""
        return script

    def activate(self, worktree: Path, project: Project, start: str) -> Mapping[str, str]:
        """Return a worktree's variables, for a run begun in `start`. PATH is put before the user's."""
        return {"PATH": ":".join(str(worktree / folder) for folder in self.layout.tool_folders)}

    def installed_with(self, program: Path) -> Sequence[Path]:
        """Return what a program needs around it, if it is installed in this ecosystem's own way."""
        return ()

    def interpreters(self, dependency: Dependency) -> Iterable[Path]:
        """Return the programs in a dependency that lead to an installation outside it."""
        return ()

    def outside_programs(self, project: Project) -> Iterable[Path]:
        """Return programs that the checks start, which are neither on PATH nor in the checkout."""
        return ()

    def grant(self, project: Project, shown: Sequence[Mount]) -> Grant:
        """Return what else commands need from outside the project, such as caches, beside what is `shown`."""
        return Grant()

    async def import_guard(self, project: Project, search_path: str) -> ImportGuard | None:
        """Return what makes sure that checks run a worktree's code, and not the user's copy of it."""
        return None
