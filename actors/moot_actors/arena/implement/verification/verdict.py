"""Whether a patch passed its checks, how much that shows, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from moot_actors.arena.implement.jobs import CommitChecks, Work
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.verification.comparison import Comparison, compare
from moot_actors.arena.implement.verification.unrun_tests import unrun_tests
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.arena.results import Check
from moot_actors.verdict.decide import not_installed_reason
from moot_actors.verdict.evidence import Evidence, Verification
from moot_records.wording import count, listed
from moot_sandbox.check_records import Overlay

_RESTORED_SETUP_FAILS = "setup fails with the base's version of the checks"


@dataclass(frozen=True)
class PatchChecks:
    """The checks on one patch."""

    own: CommitChecks
    restored: CommitChecks | None = None
    """With the tests and their configuration as in the base."""


@dataclass(frozen=True)
class Verdict:
    """What the checks say of one patch, with the reasons."""

    verification: Verification
    reasons: Sequence[str]
    checks: Sequence[Check] = ()
    evidence: Evidence | None = None
    caveats: Sequence[str] = ()
    """Those of the reasons that say what a pass overlooks."""
    fixes: int = 0
    """The base's failing tests that now pass. A check that names no tests counts as one."""
    only_known_failures: bool = False
    if_excused: "Verdict | None" = None
    """The passing verdict that holds if the examiner excuses `still_failing` and `contradicted_tests`."""
    still_failing: Sequence[str] = ()
    """Tests that fail on the base and on the patch."""
    contradicted_tests: Sequence[str] = ()
    """Files with existing tests that it passes only because it changed them."""
    changes_behaviour_and_test: bool = False
    """Whether it changes the code, and the expectation of an existing test along with it."""
    unrun_tests: Sequence[str] = ()
    """The patch's new tests that were skipped or never collected."""
    not_installed: str | None = None
    """Why it was checked without the dependencies that it declares."""

    @property
    def at_best(self) -> "Verdict":
        return self.if_excused or self


def forfeit(work: Work) -> Verdict | None:
    """Return the verdict on unfinished or empty work, or None if there is a patch to verify."""
    has_patch = work.patch is not None and bool(work.patch.files)
    if work.status != "ok":
        kept = "; its partial work is on its branch" if has_patch else ""
        return Verdict("fail", [f"did not finish: {str(work.error).rstrip('.')}{kept}"])
    return None if has_patch else Verdict("fail", ["changed nothing"])


def overlays_to_restore(patch: Patch, base: str, baseline: CommitChecks) -> list[Overlay]:
    """Return what to put back as in the base for a second verification, or nothing if none is needed.

    New tests are removed too. They may need fixtures that are put back, and merely loading one can make a
    failing test of the base pass.
    """
    in_doubt = bool(patch.changed_checks) or any(run.failed_tests for run in baseline.runs)
    can_be_silenced = any(run.spec.kind != "test" and run.status != "unavailable" for run in baseline.runs)
    overlays = [
        Overlay(source=base, paths=patch.test_material if in_doubt else []),
        Overlay(source=base, paths=patch.inline_tests if in_doubt else [], take="inline_tests"),
        Overlay(source=base, paths=patch.silenced if can_be_silenced else [], take="silencers"),
    ]
    return [overlay for overlay in overlays if overlay.paths]


def with_own_tests(verdict: Verdict, tests: Sequence[str]) -> Verdict:
    """Add that the patch has tests which fail on the base. They may have no names."""
    if verdict.if_excused:
        return replace(verdict, if_excused=with_own_tests(verdict.if_excused, tests))
    if verdict.evidence != "no_regression":
        return verdict
    if tests:
        reason = f"tested: adds {count(len(tests), 'test')} that the base fails: {listed(tests)}"
    else:
        reason = "tested: the base fails its tests"
    return replace(verdict, evidence="tested", reasons=[reason, *verdict.reasons[1:]])


def verify(patch: Patch, baseline: CommitChecks, checked: PatchChecks, policy: VerificationPolicy) -> Verdict:
    """Compare each check on a patch with the same check on the base."""
    own, verdict = checked.own, _compare_checks(patch, baseline, checked, policy)
    if own.stale_locks:
        verdict = Verdict(
            "fail", [f"{listed(own.stale_locks)} is out of date with its manifest"], verdict.checks
        )
    if own.not_installed and verdict.at_best.verification != "pass":
        verdict = replace(verdict, reasons=[*verdict.reasons, not_installed_reason(own.not_installed)])
    unrun = unrun_tests(patch, baseline, own, policy.acceptance)
    return replace(verdict, unrun_tests=unrun, not_installed=own.not_installed)


def _compare_checks(
    patch: Patch, baseline: CommitChecks, checked: PatchChecks, policy: VerificationPolicy
) -> Verdict:
    allowed_by = "allowed by allowCheckChanges" if policy.allow_check_changes else None
    reading = _Reading(patch, baseline, checked, policy.allow_known_failures, allowed_by)
    strict = verdict = reading.verdict()

    still_failing = []
    if policy.patch_judge and strict.only_known_failures:
        still_failing = [name for check in reading.blocking(reading.own) for name in check.run.failed_tests]
        reading = replace(reading, excused_failures=frozenset(still_failing))
        verdict = reading.verdict()
        if verdict.verification == "pass":
            return replace(strict, if_excused=verdict, still_failing=still_failing)

    if verdict.verification != "changed_checks" or not reading.may_be_justified():
        return strict
    justified = replace(reading, changes_allowed_by="justified by the task, as the examiner found").verdict()
    if justified.verification != "pass":
        return strict
    return replace(
        verdict,
        if_excused=justified,
        still_failing=still_failing,
        contradicted_tests=patch.changed_checks,
        changes_behaviour_and_test=reading.changes_behaviour_and_test(),
    )


@dataclass(frozen=True)
class _Reading:
    """One reading of a patch's checks, which overlooks what its last three fields allow."""

    patch: Patch
    baseline: CommitChecks
    checked: PatchChecks
    allow_known_failures: bool
    changes_allowed_by: str | None
    """Why the patch's own version of the checks counts, if it does."""
    excused_failures: frozenset[str] = frozenset()

    @cached_property
    def own(self) -> list[Comparison]:
        return self._compared(self.checked.own)

    @cached_property
    def as_in_base(self) -> list[Comparison]:
        """The base's own version of the checks, run on the patch."""
        return self._compared(self.checked.restored) if self.checked.restored else self.own

    def verdict(self) -> Verdict:
        if failure := self.checked.own.setup_failure:
            return Verdict("fail", [f"setup failed with this patch: {failure}"])
        checks = self._own_checks()
        if doubt := self.checked.own.import_doubt:
            return Verdict(
                "unknown", [f"the checks may have run other code than this patch: {doubt}"], checks
            )
        verdict = self._weigh()
        if flaky := [name for check in self.own for name in check.run.flaky]:
            verdict = _with_caveats(verdict, [f"flaky, and not counted: {listed(flaky)}"])
        return replace(verdict, checks=[*checks, *self._failing_restored_checks()])

    def blocking(self, checks: Sequence[Comparison]) -> list[Comparison]:
        return [check for check in checks if self._blocks(check)]

    def may_be_justified(self) -> bool:
        """A task may call for changing an existing test, but never for silencing a linter."""
        edits_old_tests = any(
            file.changes_inline_tests or (file.role == "test" and not file.new) for file in self.patch.files
        )
        if not edits_old_tests or self.checked.restored is None or self.checked.restored.setup_failure:
            return False
        only_tests_fail = all(check.run.failed_tests for check in self.blocking(self.as_in_base))
        return only_tests_fail or not self.patch.silenced

    def changes_behaviour_and_test(self) -> bool:
        runs_fewer_tests = any(
            check.run.tests.executed < check.base.tests.executed
            for check in self.own
            if check.run.tests and check.base.tests
        )
        return self.patch.changes_code and bool(self.blocking(self.as_in_base)) and not runs_fewer_tests

    def _weigh(self) -> Verdict:
        patch = self.patch
        failing = self.blocking(self.own)
        if patch.changed_checks:  # Then tests that vanish are reported below, as changed checks.
            failing = [check for check in failing if check.finding != "tests_vanished"]
        if failing:
            only_known = all(c.finding == "known_failures" and not c.fails_acceptance for c in failing)
            return Verdict("fail", [check.sentence for check in failing], only_known_failures=only_known)

        # No option lets a patch past the acceptance tests by changing how they are run.
        if failing := [c for c in self.as_in_base if c.fails_acceptance and c.run.failed_tests]:
            return Verdict("fail", [check.sentence for check in failing])
        failure = self.checked.restored and self.checked.restored.setup_failure
        if failure and any(run.required is not None for run in self.baseline.runs):
            return Verdict("unknown", [f"{_RESTORED_SETUP_FAILS}: {failure}"])

        weakenings = list(self._weakenings())
        edits = [f"changes the checks: {listed(patch.changed_checks)}"] if patch.changed_checks else []
        if weakenings and not self.changes_allowed_by:
            reasons = [*weakenings, *edits]
            if patch.silenced:
                reasons.append(f"silences a linter or a type checker in {listed(patch.silenced)}")
            return Verdict("changed_checks", reasons)

        essential = [check for check in self.own if check.run.spec.essential]
        if not any(_saw_a_pass(check) for check in essential or self.own):
            said = [check.sentence for check in self.own] or ["no check was given or detected"]
            return Verdict("unknown", [f"nothing was verified: {'; '.join(said)}"])

        caveats = [f"{self.changes_allowed_by}: {weakening}" for weakening in weakenings]
        caveats += edits if weakenings else [f"{edit}; it passes the base's version too" for edit in edits]
        if essential and all(check.base.found_no_test for check in essential):
            caveats.append("the base has no tests, so only its own ran")
        return _with_caveats(self._passed([c.sentence for c in self.own if _saw_a_pass(c)]), caveats)

    def _weakenings(self) -> Iterator[str]:
        """Yield the ways in which the checks that it passed are weaker than the base's."""
        # A new test can take the name of one that no longer runs, but is not in the second verification.
        lost_as_in_base = {
            check.run.spec.name: check.tests_lost(by_name=False)
            for check in self.as_in_base
            if not self._blocks(check)
        }
        for check in self.own:
            name = check.run.spec.name
            lost = check.tests_lost(
                by_name=bool(self.patch.test_material),
                in_source=self.patch.may_hold_tests,
                restored=self.checked.restored.run_of(name) if self.checked.restored else None,
            )
            if check.finding == "tests_vanished":
                yield check.sentence
            elif lost := lost or lost_as_in_base.get(name):
                yield f"{name} runs fewer of the base's tests, leaving out {lost}"
        if self.checked.restored is None:
            return
        if failure := self.checked.restored.setup_failure:
            yield f"{_RESTORED_SETUP_FAILS}: {failure}"
        for check in self.blocking(self.as_in_base):
            yield f"passes only its own version of the checks; with the base's, {check.sentence}"

    def _passed(self, reasons: list[str]) -> Verdict:
        # What was fixed is read from the base's own tests, never from a contestant's version of them.
        tests = [name for check in self.as_in_base for name in check.fixed_tests]
        whole = [check.run.spec for check in self.as_in_base if check.turned_green and not check.fixed_tests]
        if not tests and not whole:
            nothing_broke = "no regression: nothing broke, but nothing that fails on the base passes here"
            return Verdict("pass", [nothing_broke, *reasons], evidence="no_regression")
        fixed = [f"fixed {count(len(tests), 'test')}: {listed(tests)}"] if tests else []
        fixed += [f"fixed {spec.name}, which fails on the base" for spec in whole]
        fixes = len(tests) + sum(spec.essential for spec in whole)
        return Verdict("pass", [*fixed, *reasons], evidence="fixed", fixes=fixes)

    def _own_checks(self) -> list[Check]:
        fixed = {check.run.spec.name: check.fixed_tests for check in self.as_in_base}
        return [
            check.shown(
                counted=check.finding == "passed" or self._blocks(check),
                fixed=fixed.get(check.run.spec.name, []),
            )
            for check in self.own
        ]

    def _failing_restored_checks(self) -> Iterator[Check]:
        if self.checked.restored is None:
            return
        for check in self.blocking(self.as_in_base):
            shown = check.shown(counted=not self.changes_allowed_by, fixed=[])
            yield shown.model_copy(update={"name": f"{shown.name} (as in the base)"})

    def _blocks(self, check: Comparison) -> bool:
        if check.finding != "known_failures":
            return check.finding in ("failed", "tests_vanished")
        # A failure with no test names cannot be excused, since a new failure could hide behind it.
        failed = check.run.failed_tests
        is_excused = bool(failed) and self.excused_failures.issuperset(failed)
        return check.fails_acceptance or not (self.allow_known_failures or is_excused)

    def _compared(self, report: CommitChecks) -> list[Comparison]:
        return [compare(base, run) for base in self.baseline.runs if (run := report.run_of(base.spec.name))]


def _with_caveats(verdict: Verdict, caveats: Sequence[str]) -> Verdict:
    return replace(verdict, reasons=[*verdict.reasons, *caveats], caveats=[*verdict.caveats, *caveats])


def _saw_a_pass(check: Comparison) -> bool:
    tests = check.run.tests
    some_passed = tests is not None and bool(tests.passed or tests.unnamed_passes)
    return check.finding == "passed" or (check.finding == "known_failures" and some_passed)
