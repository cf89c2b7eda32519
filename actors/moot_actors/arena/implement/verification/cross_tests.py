"""Contestants' new tests as evidence about each other's patches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from moot_actors.arena.implement.jobs import CommitChecks
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.verification.comparison import newly_failing, unreached
from moot_actors.arena.ranking import near_duplicates
from moot_actors.arena.results import CrossTest
from moot_sandbox.check_records import CheckRun, Overlay
from moot_sandbox.checks.detection import renamed_test, select_tests

# With fewer, the run that proves a batch sound costs more than the batch saves.
MIN_BATCH_AUTHORS = 3


@dataclass(frozen=True)
class AuthoredTests:
    """One author's new tests that fail on the base and pass on its patch."""

    author: str
    patch: Patch
    by_check: Mapping[str, Sequence[str]]
    """With no names where the runner reports none: the whole check then has to pass."""
    names_all: bool = True
    """Whether the runners name the tests that pass, too."""
    pass_to_pass: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Its new tests that pass on the base too. They show no fix, but can catch a rival's regression."""
    has_unloaded_file: bool = False
    """Whether one of its test files does not load on the base, so that the tests in it have no names."""
    duration_ms: int = 0
    """How long the checks took on the author's own patch."""

    @property
    def names(self) -> list[str]:
        return [name for names in self.by_check.values() for name in names]


def without_corrected_tests(
    baseline: CommitChecks, own: CommitChecks, restored: CommitChecks
) -> CommitChecks:
    """Return the baseline without the failures of tests that pass on a patch only as it rewrote them.

    Such a test is the patch's own, so the failure of its old version says nothing about the new one.
    """
    runs = []
    for base in baseline.runs:
        rewritten, as_in_base = own.run_of(base.spec.name), restored.run_of(base.spec.name)
        if base.tests is None or rewritten is None or rewritten.tests is None or as_in_base is None:
            runs.append(base)
            continue
        corrected = rewritten.tests.passing([n for n in base.failed_tests if n in as_in_base.failed_tests])
        failed = [name for name in base.failed_tests if name not in corrected]
        tests = base.tests.model_copy(update={"failed": failed, "passed": [*base.tests.passed, *corrected]})
        runs.append(base.model_copy(update={"tests": tests}))
    return baseline.model_copy(update={"runs": runs})


def fail_to_pass_tests(
    author: str, patch: Patch, baseline: CommitChecks, on_patch: CommitChecks, on_base: CommitChecks
) -> AuthoredTests | None:
    """Return the author's tests that fail on the base and pass on its patch, or None if there are none.

    `on_base` is the run of the author's tests on the base's code.
    """
    by_check: dict[str, Sequence[str]] = {}
    pass_to_pass: dict[str, Sequence[str]] = {}
    has_unloaded_file = False
    for base in baseline.runs:
        own, bare = on_patch.run_of(base.spec.name), on_base.run_of(base.spec.name)
        if not base.spec.essential or own is None or bare is None:
            continue
        pass_to_pass[base.spec.name] = _pass_to_pass_names(base, own, bare)
        if bare.status in ("pass", "unavailable"):
            continue
        if names := _fail_to_pass_names(patch, base, own, bare):
            by_check[base.spec.name] = names
            has_unloaded_file |= bare.tests is not None and not set(names).isdisjoint(bare.tests.unloaded)
        elif own.status == base.status == "pass" and (
            # Some runners report nothing at all if one file does not load.
            own.tests is None or (own.tests.unnamed_passes and (bare.status, bare.tests) == ("fail", None))
        ):
            by_check[base.spec.name] = []
    named = (run.tests and not run.tests.unnamed_passes for run in on_patch.runs if run.spec.name in by_check)
    if not by_check:
        return None
    return AuthoredTests(
        author, patch, by_check, all(named), pass_to_pass, has_unloaded_file, on_patch.duration_ms
    )


def cross_result(tests: AuthoredTests, baseline: CommitChecks, report: CommitChecks) -> CrossTest:
    """Read how an author's tests did in `report`, their run on another patch."""
    broke = [
        name
        for run in report.runs
        for name in run.failed_tests
        if name in tests.pass_to_pass.get(run.spec.name, ())
    ]
    return CrossTest(author=tests.author, passed=_passes(tests, baseline, report), broke=broke)


def _passes(tests: AuthoredTests, baseline: CommitChecks, report: CommitChecks) -> bool:
    for check, names in tests.by_check.items():
        if (run := report.run_of(check)) is None:
            return False
        if not names or run.tests is None:
            passed = not names and run.status == "pass"
        elif run.tests.unnamed_passes:
            # A test that the author corrected has the name of one that fails on the base.
            failing = {
                *newly_failing(baseline.run_of(check), run),
                *set(names).intersection(run.failed_tests),
            }
            if not tests.has_unloaded_file:
                # The author's files also hold old tests, which a rival may have had good reason to change.
                failing &= {*names, *run.tests.unloaded}
            passed = not failing
        else:
            passed = len(run.tests.passing(list(names))) == len(names)
        if not passed:
            return False
    return True


def distinct_authors(sets: Sequence[AuthoredTests]) -> list[list[str]]:
    """Group the authors of near-duplicate patches, so that copies cannot outvote a lone patch."""
    groups: list[list[AuthoredTests]] = []
    for tests in sorted(sets, key=lambda tests: tests.author):
        alike = (
            g for g in groups if any(near_duplicates(t.patch.fingerprint, tests.patch.fingerprint) for t in g)
        )
        if (group := next(alike, None)) is None:
            groups.append([tests])
        else:
            group.append(tests)
    return [[tests.author for tests in group] for group in groups]


def authors_satisfied(seat: str, results: Sequence[CrossTest], groups: Sequence[Sequence[str]]) -> int:
    """Count the groups whose tests a seat passes. Its own count, or good ones would help only its rivals."""
    passed = {seat, *(result.author for result in results if result.passed)}
    return sum(passed.issuperset(group) for group in groups)


def _pass_to_pass_names(base: CheckRun, own: CheckRun, bare: CheckRun) -> list[str]:
    """Old tests are left out: a patch that fails one is in a dispute, which the examiner settles."""
    if base.tests is None or own.tests is None or bare.tests is None:
        return []
    old = {*base.tests.passed, *base.tests.failed}
    return own.tests.passing([name for name in bare.tests.passed if name not in old])


def _has_names_of_its_own(run: CheckRun, *others: CheckRun) -> bool:
    """Tell whether tests are named anew in each run. A name that the base lacks then shows nothing."""
    known = {
        name.partition("[")[0]
        for other in others
        if other.tests
        for name in (*other.tests.passed, *other.tests.failed, *other.tests.skipped)
    }
    return run.tests is not None and any(name.partition("[")[0] not in known for name in run.tests.passed)


def _fail_to_pass_names(patch: Patch, base: CheckRun, own: CheckRun, bare: CheckRun) -> list[str]:
    if own.tests is None:
        return []
    failing = set(newly_failing(base, bare))
    if own.tests.unnamed_passes:
        return own.tests.passing(sorted(failing))
    # A runner that stops at one of the base's own failures may never reach the new tests.
    may_have_stopped = bare.tests and bare.tests.failed and not bare.tests.unloaded and not failing
    if may_have_stopped or _has_names_of_its_own(bare, base, own):
        return [name for name in own.tests.passed if name in failing]
    # A test in a file that cannot even be loaded on the base is not among the failures by name.
    seen = {name for run in (base, bare) if run.tests for name in run.tests.passed + run.tests.failed}
    # A parameter such as the current time renames a test in each run, which does not make it new.
    ran_on_base = {name.partition("[")[0] for name in bare.tests.passed} if bare.tests else set()
    seen |= {name for name in own.tests.passed if name.partition("[")[0] in ran_on_base}
    files = select_tests(base.spec, patch.written_tests).name_prefixes
    return [
        name for name in own.tests.passed if name in failing or (name not in seen and name.startswith(files))
    ]


@dataclass(frozen=True)
class Batch:
    """Several authors' tests in one run, so that cross-tests take one run a patch, not one a pair."""

    patches: Mapping[str, Patch]
    tags: Mapping[str, str] = field(default_factory=dict)
    """Those authors' files are added as copies with this in their names, since rivals edit the same files."""
    deciding: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By check, the tests that must have a result, even if the runner stops before it reaches them."""

    @classmethod
    def of(cls, tests: AuthoredTests) -> Self:
        return cls({tests.author: tests.patch}, deciding=tests.by_check)

    @property
    def written_tests(self) -> list[str]:
        return [
            self._copies(author).get(p, p)
            for author, patch in self.patches.items()
            for p in patch.written_tests
        ]

    @property
    def overlays(self) -> list[Overlay]:
        overlays = []
        for author, patch in self.patches.items():
            if copies := self._copies(author):
                overlays.append(Overlay(source=patch.commit, paths=[], copies=copies))
            else:
                overlays.append(Overlay(source=patch.commit, paths=patch.test_material))
                overlays.append(Overlay(source=patch.commit, paths=patch.inline_tests, take="inline_tests"))
        return [overlay for overlay in overlays if overlay.paths or overlay.copies]

    def part_of(self, author: str, report: CommitChecks) -> CommitChecks:
        """Return the batch's report as if the author's files had run under their own names."""
        if (tag := self.tags.get(author)) is None:
            return report

        def untagged(run: CheckRun) -> CheckRun:
            if run.tests is None:
                return run
            lists = {
                kind: [name.replace(tag, "") for name in getattr(run.tests, kind) if tag in name]
                for kind in ("passed", "failed", "unloaded", "skipped")
            }
            return run.model_copy(update={"tests": run.tests.model_copy(update=lists)})

        return report.model_copy(update={"runs": [untagged(run) for run in report.runs]})

    def reached(self, tests: AuthoredTests, report: CommitChecks) -> bool:
        """Tell whether an author's tests had their turn. A runner may have stopped at any other test."""
        return not any(
            run.failed_tests and unreached(part, tests.by_check.get(run.spec.name, ()))
            for run, part in zip(report.runs, self.part_of(tests.author, report).runs, strict=True)
        )

    def _copies(self, author: str) -> dict[str, str]:
        tag = self.tags.get(author)
        return (
            {path: renamed_test(path, tag) or path for path in self.patches[author].test_material}
            if tag
            else {}
        )


def gather(authored: Sequence[AuthoredTests]) -> Batch | None:
    """Return a batch of those whose tests can be distinguished in one run, if there are enough of them."""
    patches, tags = {}, {}
    taken: set[str] = set()
    for number, tests in enumerate(authored):
        patch = tests.patch
        if (
            not tests.names_all
            or patch.inline_tests
            or any(file.role == "check_config" for file in patch.files)
        ):
            continue
        if all(renamed_test(path, "_") for path in patch.test_material):
            tags[tests.author] = f"_by{number}x"
        elif taken.isdisjoint(own := {*patch.test_material, *tests.names}):
            taken |= own
        else:
            continue
        patches[tests.author] = patch
    return Batch(patches, tags) if len(patches) >= MIN_BATCH_AUTHORS else None
