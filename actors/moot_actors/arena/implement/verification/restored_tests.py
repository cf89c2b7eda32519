"""Run only the restored test files in a second verification, where the others cannot be affected."""

from collections.abc import Sequence
from dataclasses import dataclass

from moot_actors.arena.implement.jobs import CommitChecks
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.verification.comparison import newly_failing
from moot_sandbox.check_records import CheckRun, CheckSpec, Overlay, SingleTests
from moot_sandbox.checks.detection import select_tests


@dataclass(frozen=True)
class RestoredTests:
    """The checks narrowed to the test files that a patch edits, and to those that fail on the base."""

    checks: list[CheckSpec]
    own: CommitChecks
    baseline: CommitChecks
    replaced: dict[str, tuple[str, ...]]
    """For each narrowed check, how the names start whose results in `own` do not hold once restored."""

    def completed(self, narrow: CommitChecks) -> CommitChecks | None:
        """Add the other files' results from the patch's own run. None means that everything must run."""
        runs = []
        for run in narrow.runs:
            own, base = self.own.run_of(run.spec.name), self.baseline.run_of(run.spec.name)
            if (prefixes := self.replaced.get(run.spec.name)) is None:
                runs.append(run)
                continue
            # A test may fail only because it ran without the files before it.
            if not (own and own.tests and run.tests and _names_files(run)) or newly_failing(base, run):
                return None
            if any(not name.startswith(prefixes) for name in own.tests.failed):
                return None
            tests = _with_others(run.tests, own.tests, prefixes)
            runs.append(run.model_copy(update={"spec": own.spec, "tests": tests}))
        return narrow.model_copy(update={"runs": runs})


def narrow_restored_tests(
    patch: Patch, overlays: Sequence[Overlay], own: CommitChecks, baseline: CommitChecks
) -> RestoredTests | None:
    """Return None unless all that is restored are test files that no other test can depend on."""
    restored = [file for file in patch.files if file.role != "source"]
    if any(overlay.take != "files" for overlay in overlays) or not all(f.is_self_contained for f in restored):
        return None
    checks, replaced = [], {}
    for base in baseline.runs:
        spec, run = base.spec, own.run_of(base.spec.name)
        failing = [name.partition("::")[0] for name in base.failed_tests]
        files = sorted({*(file.path for file in restored if not file.new), *failing})
        selection = select_tests(spec, files)
        selects_each_file = len(selection.name_prefixes) == len(files) and selection.names_files
        if not spec.hidden and selects_each_file and run and _names_files(run) and _names_files(base):
            spec = spec.model_copy(update={"command": selection.command})
            replaced[spec.name] = (*files, *(file.path for file in restored))
        checks.append(spec)
    return RestoredTests(checks, own, baseline, replaced) if replaced else None


def _names_files(run: CheckRun) -> bool:
    """Whether the run's outcome is just that of its tests, each of which is named after its file."""
    if run.tests is None or run.tests.unnamed_passes or run.tests.unloaded or run.tests.damaged_reports:
        return False
    has_names = all("::" in name for name in (*run.tests.passed, *run.tests.failed))
    return has_names and run.status == ("fail" if run.tests.failed else "pass")


def _with_others(narrow: SingleTests, own: SingleTests, prefixes: tuple[str, ...]) -> SingleTests:
    passed = [name for name in own.passed if not name.startswith(prefixes)]
    skipped = [name for name in own.skipped if not name.startswith(prefixes)]
    return narrow.model_copy(update={"passed": narrow.passed + passed, "skipped": narrow.skipped + skipped})
