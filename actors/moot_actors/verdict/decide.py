"""The one rule that says whether a patch is accepted. Ranking, reports and campaigns only read its answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

from moot_actors.verdict.evidence import Examined, Missing, Off, PatchEvidence, Reviewed
from moot_records.wording import listed

DecisionName = Literal["accepted", "needs_review", "rejected"]

_STRENGTHS = {
    "fixed": "it fixes a check that fails on the base",
    "tested": "it adds a test that fails without it",
}


@dataclass(frozen=True)
class Accepted:
    """The patch that turns `base` into `tree` may land without being read."""

    name: ClassVar[DecisionName] = "accepted"
    base: str
    tree: str
    reasons: list[str]


@dataclass(frozen=True)
class NeedsReview:
    """The patch may win an arena, but a person should read it first."""

    name: ClassVar[DecisionName] = "needs_review"
    reasons: list[str]


@dataclass(frozen=True)
class Rejected:
    name: ClassVar[DecisionName] = "rejected"
    reasons: list[str]


Decision = Accepted | NeedsReview | Rejected


def decide(evidence: PatchEvidence, *, require_fix: bool = False) -> Decision:
    if evidence.checks.verification != "pass":
        return Rejected(evidence.checks.reasons)
    if objections := list(_objections(evidence, require_fix)):
        return Rejected(objections)
    if evidence.settled_by is None and (doubts := list(_doubts(evidence))):
        return NeedsReview(doubts)
    return Accepted(evidence.base, evidence.tree, list(_grounds(evidence)))


def unexcused_failures(evidence: PatchEvidence) -> list[str]:
    """Return the test results that keep a patch from passing unless the examiner has excused them."""
    checks, examined = evidence.checks, evidence.examination
    failures = []
    if checks.still_failing and not isinstance(examined, Examined):
        failures.append(
            "tests that fail on the base still fail, and no examiner ruled on whether the task is about "
            f"them: {listed(checks.still_failing)}"
        )
    if checks.contradicted_tests and not _test_changes_are_justified(evidence):
        who = "the examiner did not find" if isinstance(examined, Examined) else "no examiner found"
        failures.append(
            f"it passes only with its own changes to {listed(checks.contradicted_tests)}, "
            f"and {who} that the task asks for them"
        )
    return failures


def not_installed_reason(why: str) -> str:
    return f"its dependencies could not be installed: {why}"


def _objections(evidence: PatchEvidence, require_fix: bool) -> Iterator[str]:
    examined = evidence.examination
    if isinstance(examined, Examined):
        found = examined.examination
        if found.ruling == "wrong" and (examined.reproduced or not found.counterexample):
            yield _with_reason("the examiner found it wrong", found.reason)
    else:
        if evidence.changes_nothing:
            yield "it changes only comments, layout, notes, docs, tests or unused files"
        if evidence.rival_is_disputed:
            yield "no test shows that it works, while a rival changes the code together with an existing test"
    yield from unexcused_failures(evidence)
    if require_fix and evidence.checks.strength not in _STRENGTHS:
        yield "requireFix is set, and it does not fix a failing test or add a test that fails without it"
    if isinstance(evidence.review, Reviewed):
        for finding in evidence.review.blocking:
            yield f"its review found a fault: {finding}"


def _doubts(evidence: PatchEvidence) -> Iterator[str]:
    match evidence.examination:
        case Examined() as examined:
            yield from examiners_doubts(examined)
        case Missing(why=why):
            yield f"it was not examined: {why}"
        case Off():
            if evidence.checks.strength not in _STRENGTHS:
                yield "no test shows that it works, and the examiner is off (patchJudge is false)"
            if evidence.flags:
                yield "it seems to game the tests, and the examiner is off (patchJudge is false)"
            if evidence.fails_disputed_rivals_tests:
                yield (
                    "it fails the new tests of a rival whose effect on existing tests needs a ruling, "
                    "and the examiner is off (patchJudge is false)"
                )
    if evidence.checks.not_installed:
        yield not_installed_reason(evidence.checks.not_installed)
    if evidence.checks.unrun_tests:
        yield f"its new tests were skipped or never collected: {listed(evidence.checks.unrun_tests)}"
    if evidence.checks.broken_tasks and not _test_changes_are_justified(evidence):
        yield (
            f"it breaks the acceptance tests of task {listed(evidence.checks.broken_tasks)}, "
            "and no examiner found that its own task asks for that"
        )
    if isinstance(evidence.review, Missing):
        yield f"its review did not settle it: {evidence.review.why}"
    if evidence.turned_down_by == "user":
        yield "it is the one that you removed"
    elif evidence.turned_down_by:
        yield "the same patch was rejected before, and the task has not changed"


def examiners_doubts(examined: Examined) -> Iterator[str]:
    found = examined.examination
    if found.ruling == "unsure":
        yield _with_reason("the examiner is unsure", found.reason)
    elif found.ruling == "wrong":
        yield _with_reason(
            "the examiner called it wrong, but the counterexample did not reproduce", found.reason
        )
    elif unmet := found.unmet:
        yield f"the examiner called it right, but listed a requirement as not met: {unmet[0]}"
    elif found.counterexample:
        yield "the examiner called it right, but also gave a counterexample"


def _grounds(evidence: PatchEvidence) -> Iterator[str]:
    yield "it passes the checks"
    if evidence.checks.strength in _STRENGTHS:
        yield _STRENGTHS[evidence.checks.strength]
    if evidence.settled_by:
        yield "you accepted it" if evidence.settled_by == "user" else "it had landed before"
    elif isinstance(evidence.examination, Examined):
        yield "the examiner found it right"
    if isinstance(evidence.review, Reviewed):
        yield "its review passed"


def _test_changes_are_justified(evidence: PatchEvidence) -> bool:
    examined = evidence.examination
    return isinstance(examined, Examined) and examined.examination.justified_test_changes


def _with_reason(finding: str, reason: str) -> str:
    return f"{finding}: {reason.rstrip('.')}" if reason else finding
