"""Whether a patch passed, how far that can be trusted, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from moot_actors.arena.implement.jobs import CheckReport, Work
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.verification.comparison import Comparison, compare
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.arena.results import Check, Evidence, Verification
from moot_records.wording import count, listed
from moot_sandbox.check_records import Overlay

_ALLOWED = "allowed by allowCheckChanges"


@dataclass(frozen=True)
class PatchChecks:
    """The checks on one patch."""

    own: CheckReport
    restored: CheckReport | None = None
    """With the tests and their configuration as in the base."""


@dataclass(frozen=True)
class Verdict:
    """What verification says of one patch, with its reasons."""

    verification: Verification
    reasons: Sequence[str]
    checks: Sequence[Check] = ()
    evidence: Evidence | None = None
    fixes: int = 0
    """The base's failing tests that now pass. A check that names no tests counts as one."""
    only_known_failures: bool = False
    if_justified: "Verdict | None" = None
    """Set where it passes only with its changes to old tests. This holds if a judge finds them justified."""
    contradicts_a_test: bool = False
    """Whether it changes the code, and the expectation of an old test along with it."""


def forfeit(work: Work) -> Verdict | None:
    """Return the verdict on unfinished or empty work, or None if there is a patch to verify."""
    if work.status != "ok":
        kept = "; its partial work is on its branch" if work.patch and work.patch.files else ""
        return Verdict("fail", [f"did not finish: {str(work.error).rstrip('.')}{kept}"])
    if not (work.patch and work.patch.files):
        return Verdict("fail", ["changed nothing"])
    return None


def overlays_to_restore(patch: Patch, base: str, baseline: CheckReport) -> list[Overlay]:
    """Return what to put back as in the base for a second verification. With nothing, none is called for.

    New tests go too. They may need fixtures that are put back, and merely loading one can make a failing
    test of the base pass.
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
    """Add that the patch brings tests which fail on the base. They may have no names."""
    justified = verdict.if_justified and with_own_tests(verdict.if_justified, tests)
    if verdict.evidence != "no_regression":
        return replace(verdict, if_justified=justified)
    brought = f"{count(len(tests), 'test')} of its own" if tests else "its own tests"
    reason = f"tested: with {brought} the base fails and it passes" + f": {listed(tests)}" * bool(tests)
    return replace(verdict, evidence="tested", reasons=[reason, *verdict.reasons[1:]])


def decide(patch: Patch, baseline: CheckReport, checked: PatchChecks, policy: VerificationPolicy) -> Verdict:
    """Judge a patch by its checks, each read beside the same check on the base."""
    verdict = _decide(patch, baseline, checked, policy)
    edits_old_tests = any(
        file.changes_inline_tests or (file.role == "test" and not file.new) for file in patch.files
    )
    if verdict.verification != "changed_checks" or not edits_old_tests or checked.restored is None:
        return verdict
    blocked = [c for c in _comparisons(baseline, checked.restored) if _blocks(c, policy)]
    allowed = _decide(patch, baseline, checked, policy.model_copy(update={"allow_check_changes": True}))
    if allowed.verification != "pass" or (patch.silenced and not all(c.run.failed_tests for c in blocked)):
        return verdict
    own = _comparisons(baseline, checked.own)
    runs_fewer = any(
        c.run.tests.executed < c.base.tests.executed for c in own if c.run.tests and c.base.tests
    )
    reasons = [
        reason.replace(_ALLOWED, "justified by the task, as the judge found") for reason in allowed.reasons
    ]
    return replace(
        verdict,
        if_justified=replace(allowed, reasons=reasons),
        contradicts_a_test=patch.changes_code and bool(blocked) and not runs_fewer,
    )


def _decide(patch: Patch, baseline: CheckReport, checked: PatchChecks, policy: VerificationPolicy) -> Verdict:
    if checked.own.setup_failure:
        return Verdict("fail", [f"setup failed with this patch: {checked.own.setup_failure}"])
    own = _comparisons(baseline, checked.own)
    # What was fixed is read from the base's own tests, never from a contestant's version of them.
    on_base_checks = own if checked.restored is None else _comparisons(baseline, checked.restored)
    fixed = {c.run.spec.name: c.fixed_tests for c in on_base_checks}
    checks = [c.shown(counted=_counts(c, policy), fixed=fixed.get(c.run.spec.name, [])) for c in own]
    if doubt := checked.own.import_doubt:
        return Verdict("unknown", [f"the checks may have run other code than this patch: {doubt}"], checks)
    verdict = _weigh(patch, own, on_base_checks, checked, policy)
    flaky = [name for c in own for name in c.run.flaky]
    notes = [f"flaky, and not counted: {listed(flaky)}"] if flaky else []
    checks += [
        c.shown(counted=not policy.allow_check_changes, fixed=[]).model_copy(
            update={"name": f"{c.run.spec.name} (as in the base)"}
        )
        for c in on_base_checks
        if checked.restored and _blocks(c, policy)
    ]
    return replace(verdict, reasons=[*verdict.reasons, *notes], checks=checks)


def _weigh(
    patch: Patch,
    own: list[Comparison],
    on_base_checks: list[Comparison],
    checked: PatchChecks,
    policy: VerificationPolicy,
) -> Verdict:
    touched = bool(patch.changed_checks)
    if blocking := [c for c in own if _blocks(c, policy) and not (touched and c.finding == "tests_vanished")]:
        only_known = all(c.finding == "known_failures" and not c.fails_acceptance for c in blocking)
        return Verdict("fail", [c.sentence for c in blocking], only_known_failures=only_known)

    # No option lets a patch past the acceptance tests by changing how they are run.
    if failing := [c for c in on_base_checks if c.fails_acceptance and c.run.failed_tests]:
        return Verdict("fail", [c.sentence for c in failing])

    objections = list(_objections(patch, own, on_base_checks, checked, policy))
    edits = [f"changes the checks: {listed(patch.changed_checks)}"] if touched else []
    if objections and not policy.allow_check_changes:
        silenced = [f"silences a linter or a type checker in {listed(patch.silenced)}"] * bool(patch.silenced)
        return Verdict("changed_checks", [*objections, *edits, *silenced])

    essential = [c for c in own if c.run.spec.essential]
    if not any(_vouches(c) for c in essential or own):
        silent = [c.sentence for c in own] or ["no check was given or detected"]
        return Verdict("unknown", [f"nothing was verified: {'; '.join(silent)}"])

    reasons = [c.sentence for c in own if _vouches(c)]
    reasons += [f"{_ALLOWED}: {objection}" for objection in objections]
    reasons += edits if objections else [f"{edit}; it passes the base's version too" for edit in edits]
    if essential and all(c.base.found_no_test for c in essential):
        reasons.append("the base has no tests, so only its own ran")
    return _passed(on_base_checks, reasons)


def _objections(
    patch: Patch,
    own: list[Comparison],
    on_base_checks: list[Comparison],
    checked: PatchChecks,
    policy: VerificationPolicy,
) -> Iterator[str]:
    """The ways in which it passed an easier examination than the base's."""
    # A new test can take the name of one that no longer runs, but is not in the second verification.
    lost_there = {
        c.run.spec.name: c.tests_lost(by_name=False) for c in on_base_checks if not _blocks(c, policy)
    }
    for c in own:
        lost = c.tests_lost(by_name=bool(patch.test_material), in_source=patch.may_hold_tests)
        if c.finding == "tests_vanished":
            yield c.sentence
        elif lost := lost or lost_there.get(c.run.spec.name):
            yield f"{c.run.spec.name} runs fewer of the base's tests, leaving out {lost}"
    if checked.restored is None:
        return
    if checked.restored.setup_failure:
        yield f"setup fails with the base's version of the checks: {checked.restored.setup_failure}"
    for c in on_base_checks:
        if _blocks(c, policy):
            yield f"passes only its own version of the checks; with the base's, {c.sentence}"


def _passed(comparisons: list[Comparison], reasons: list[str]) -> Verdict:
    tests = [name for c in comparisons for name in c.fixed_tests]
    whole = [c.run.spec for c in comparisons if c.turned_green and not c.fixed_tests]
    if not tests and not whole:
        none = (
            "no regression: nothing that fails on the base passes here, which shows only that nothing broke"
        )
        return Verdict("pass", [none, *reasons], evidence="no_regression")
    fixed = [f"fixed {count(len(tests), 'test')}: {listed(tests)}"] if tests else []
    fixed += [f"fixed {spec.name}, which fails on the base" for spec in whole]
    return Verdict(
        "pass", [*fixed, *reasons], evidence="fixed", fixes=len(tests) + sum(s.essential for s in whole)
    )


def _comparisons(baseline: CheckReport, report: CheckReport) -> list[Comparison]:
    return [compare(base, run) for base in baseline.runs if (run := report.run_of(base.spec.name))]


def _blocks(comparison: Comparison, policy: VerificationPolicy) -> bool:
    if comparison.finding == "known_failures":
        return comparison.fails_acceptance or not policy.allow_known_failures
    return comparison.finding in ("failed", "tests_vanished")


def _counts(comparison: Comparison, policy: VerificationPolicy) -> bool:
    return comparison.finding == "passed" or _blocks(comparison, policy)


def _vouches(comparison: Comparison) -> bool:
    """Whether something was seen to pass."""
    tests = comparison.run.tests
    some_passed = tests is not None and bool(tests.passed or tests.unnamed_passes)
    return comparison.finding == "passed" or (comparison.finding == "known_failures" and some_passed)
