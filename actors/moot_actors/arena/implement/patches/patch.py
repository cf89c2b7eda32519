"""A contestant's patch, as the rules see it."""

from collections.abc import Mapping, Sequence

from moot_actors.arena.implement.patches.fingerprints import fingerprint
from moot_records import Record
from moot_sandbox.check_records import CheckSpec
from moot_sandbox.checks.paths import Role, check_scripts, may_hold_tests, role_of
from moot_sandbox.ecosystems.project import Files
from moot_sandbox.git.program import readable


class ChangedFile(Record):
    path: str
    """Bytes that are not UTF-8 are escaped."""
    role: Role
    new: bool = False
    added_lines: int = 0
    removed_lines: int = 0


class Patch(Record):
    """The difference between the base and a snapshot."""

    commit: str
    branch: str
    files: list[ChangedFile] = []
    fingerprint: frozenset[str] = frozenset()
    diff: str = ""
    """For reading; a long one is cut, and says so."""

    @property
    def changed_checks(self) -> list[str]:
        """The existing tests that it touches, and whatever configures the checks."""
        return [f.path for f in self.files if f.role == "check_config" or (f.role == "test" and not f.new)]

    @property
    def test_material(self) -> list[str]:
        """Its tests, old and new, and their configuration."""
        return [file.path for file in self.files if file.role != "source"]

    @property
    def may_hold_tests(self) -> bool:
        """Whether it changes source of a language that keeps its tests there."""
        return any(may_hold_tests(file.path) for file in self.files)

    @property
    def written_tests(self) -> list[str]:
        return [file.path for file in self.files if file.role == "test" and file.added_lines]


def describe_files(
    line_counts: Mapping[str, tuple[int, int]], base: Files, patched: Files, checks: Sequence[CheckSpec]
) -> list[ChangedFile]:
    """Describe each changed file, given its counts of added and removed lines."""
    scripts = check_scripts(base, checks)
    return [
        ChangedFile(
            path=readable(path),
            role=role_of(path, base, patched, scripts),
            new=path not in base and path in patched,
            added_lines=added,
            removed_lines=removed,
        )
        for path, (added, removed) in line_counts.items()
    ]


def patch_fingerprint(files: Sequence[ChangedFile], base: Files, patched: Files) -> frozenset[str]:
    """Fingerprint the source alone, if any changed, so that one fix with different tests is one fix."""
    source = [file for file in files if file.role == "source"] or files
    # No lines are counted in a binary or huge file, which is therefore never read.
    return fingerprint(
        (file.path, base.get(file.path, b""), patched.get(file.path, b""))
        for file in source
        if file.added_lines or file.removed_lines
    )
