"""A contestant's patch, as the rules see it."""

from typing import Literal

from moot_actors.arena.implement.patches.agreement import Footprint
from moot_records import Record
from moot_sandbox.checks.paths import Role, may_hold_tests

Effect = Literal["code", "stray", "none"]
"""`stray` is a new file that nothing seems to use. `none` is comments, layout, notes and docs."""


class ChangedFile(Record):
    path: str
    """Bytes that are not UTF-8 are escaped."""
    role: Role
    new: bool = False
    added_lines: int = 0
    removed_lines: int = 0
    effect: Effect = "code"
    adds_inline_tests: bool = False
    changes_inline_tests: bool = False
    """Whether it alters or removes a test that is inside this source file."""
    added_tests: list[str] = []
    """The names of the tests that it newly declares."""
    removed_tests: list[str] = []
    silences: bool = False
    """Whether it adds something that turns a linter or a type checker off."""
    registers_tests: bool = False
    """Whether it is a build file whose change only adds tests."""
    is_self_contained: bool = False
    """Whether it is a test file whose change cannot affect the tests in other files."""


class Patch(Record):
    """A patch is the difference between the base and a snapshot."""

    commit: str
    tree: str = ""
    """Identical patches have the same."""
    branch: str
    files: list[ChangedFile] = []
    fingerprint: frozenset[str] = frozenset()
    footprint: Footprint = Footprint.model_construct()
    flags: list[str] = []
    """Each says how its source seems to game the tests."""
    new_packages: list[str] = []
    """The packages that it adds or changes the version of, with the indirect ones that a lock file names."""
    diff: str = ""
    """For reading; a long one is cut, and says so."""
    diff_is_cut: bool = False
    changed_assertions: str = ""
    """The lines of existing tests that it changes, as a diff."""

    @property
    def identity(self) -> str:
        return self.tree or self.commit

    @property
    def changed_checks(self) -> list[str]:
        """Return the existing tests that it touches, and whatever configures the checks."""
        return [
            file.path
            for file in self.files
            if file.role == "check_config"
            or (file.role == "test" and not file.new)
            or file.changes_inline_tests
        ]

    @property
    def test_material(self) -> list[str]:
        """Return its test files, old and new, their configuration, and the files that register them."""
        return [file.path for file in self.files if file.role != "source" or file.registers_tests]

    def can_run_tests_of(self, author: "Patch") -> bool:
        """It cannot if the author's version of a build file would undo its own change to the build."""
        changed = {file.path for file in self.files} - set(self.test_material)
        return changed.isdisjoint(file.path for file in author.files if file.registers_tests)

    @property
    def inline_tests(self) -> list[str]:
        """Return the source files whose own tests it changes."""
        return [file.path for file in self.files if file.adds_inline_tests or file.changes_inline_tests]

    @property
    def silenced(self) -> list[str]:
        return [file.path for file in self.files if file.silences]

    @property
    def may_hold_tests(self) -> bool:
        """Tell whether it changes source of a language that keeps its tests there."""
        return any(may_hold_tests(file.path) for file in self.files)

    @property
    def written_tests(self) -> list[str]:
        return [f.path for f in self.files if (f.role == "test" and f.added_lines) or f.adds_inline_tests]

    @property
    def changes_code(self) -> bool:
        return any(file.role != "test" and file.effect == "code" for file in self.files)
