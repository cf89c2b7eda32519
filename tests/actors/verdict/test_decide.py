"""The one rule that accepts a patch. Each guard has a case in which it alone stands in the way."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot_actors.verdict.decide import Accepted, decide
from moot_actors.verdict.evidence import (
    CheckEvidence,
    Examination,
    Examined,
    Missing,
    Off,
    PatchEvidence,
    Reviewed,
)

MISSING, OFF = Missing(why="it is down"), Off()
UNMET = [{"text": "Keep the seconds.", "met": False}]


def examined(ruling="right", reproduced=False, **more):
    return Examined(examiner="e/x", examination=Examination(ruling=ruling, **more), reproduced=reproduced)


RIGHT, JUSTIFIED = examined(), examined(justified_test_changes=True)


def evidence(examination=RIGHT, **facts):
    checks = {name: facts.pop(name) for name in CheckEvidence.model_fields if name in facts}
    checks = CheckEvidence(**{"verification": "pass", "strength": "tested", "reasons": ["so"], **checks})
    return PatchEvidence(base="b", tree="t", checks=checks, examination=examination, **facts)


@pytest.mark.parametrize(
    ("given_evidence", "decision", "said"),
    [
        (evidence(), "accepted", "the examiner found it right"),
        (evidence(strength="no_regression"), "accepted", "passes the checks"),
        (evidence(examined(faults=["A typo."])), "accepted", "found it right"),
        (evidence(verification="fail"), "rejected", "so"),
        (evidence(verification="unknown"), "rejected", "so"),
        (evidence(verification="changed_checks"), "rejected", "so"),
        # The examiner.
        (evidence(examined("wrong", reason="It rounds.")), "rejected", "wrong: It rounds"),
        (evidence(examined("wrong"), strength="fixed"), "rejected", "wrong"),
        (evidence(examined("wrong", True, counterexample="false")), "rejected", "wrong"),
        (evidence(examined("wrong", counterexample="true")), "needs_review", "did not reproduce"),
        (evidence(examined("wrong", counterexample=" null ")), "rejected", "wrong"),
        (evidence(examined("unsure")), "needs_review", "unsure"),
        (evidence(examined(requirements=UNMET)), "needs_review", "Keep the seconds"),
        (evidence(examined(counterexample="false")), "needs_review", "also gave a counterexample"),
        (evidence(MISSING, strength="fixed"), "needs_review", "not examined: it is down"),
        # What only the examiner can excuse.
        (evidence(still_failing=["old"]), "accepted", "right"),
        (evidence(examined("unsure"), still_failing=["old"]), "needs_review", "unsure"),
        (evidence(MISSING, still_failing=["old"]), "rejected", "still fail"),
        (evidence(OFF, still_failing=["old"]), "rejected", "still fail"),
        (evidence(JUSTIFIED, contradicted_tests=["test_it.py"]), "accepted", "right"),
        (evidence(contradicted_tests=["test_it.py"]), "rejected", "the examiner did not find"),
        (evidence(MISSING, contradicted_tests=["test_it.py"]), "rejected", "no examiner found"),
        (evidence(JUSTIFIED, broken_tasks=["1"]), "accepted", "right"),
        (evidence(broken_tasks=["1"]), "needs_review", "acceptance tests of task 1"),
        (evidence(OFF, broken_tasks=["1"]), "needs_review", "acceptance tests of task 1"),
        (evidence(changes_nothing=True), "accepted", "right"),
        (evidence(MISSING, changes_nothing=True), "rejected", "only comments"),
        (evidence(rival_is_disputed=True), "accepted", "right"),
        (evidence(OFF, rival_is_disputed=True), "rejected", "a rival"),
        # With no examiner, the checks decide.
        (evidence(OFF), "accepted", "adds a test"),
        (evidence(OFF, strength="fixed"), "accepted", "fixes a check"),
        (evidence(OFF, strength="no_regression"), "needs_review", "no test shows"),
        (evidence(OFF, flags=["it special-cases 5"]), "needs_review", "game the tests"),
        # What no examiner can excuse.
        (evidence(JUSTIFIED, unrun_tests=["test_new"]), "needs_review", "never collected: test_new"),
        (evidence(OFF, strength="fixed", unrun_tests=["test_new"]), "needs_review", "skipped"),
        (evidence(JUSTIFIED, not_installed="no network"), "needs_review", "not be installed: no network"),
        (evidence(OFF, strength="fixed", not_installed="no uv"), "needs_review", "not be installed"),
        # A campaign's review.
        (evidence(review=Reviewed()), "accepted", "its review passed"),
        (evidence(review=Reviewed(blocking=["It leaks"])), "rejected", "It leaks"),
        (evidence(review=MISSING), "needs_review", "it is down"),
        # A patch that a campaign has seen before.
        (evidence(turned_down_by="user"), "needs_review", "you removed"),
        (evidence(turned_down_by="examination"), "needs_review", "rejected before"),
        (evidence(examined("unsure"), settled_by="user"), "accepted", "you accepted it"),
        (evidence(OFF, strength=None, settled_by="branch"), "accepted", "landed before"),
        (evidence(verification="fail", settled_by="user"), "rejected", "so"),
        (evidence(examined("wrong"), settled_by="user"), "rejected", "wrong"),
    ],
)
def test_decision(given_evidence, decision, said):
    made = decide(given_evidence)

    assert made.name == decision
    assert said in "; ".join(made.reasons)


@pytest.mark.parametrize(
    ("strength", "decision"), [("fixed", "accepted"), ("tested", "accepted"), ("no_regression", "rejected")]
)
def test_require_fix_holds_whatever_the_examiner_says(strength, decision):
    assert decide(evidence(strength=strength), require_fix=True).name == decision


def test_an_acceptance_names_what_was_accepted():
    accepted = decide(evidence())

    assert isinstance(accepted, Accepted)
    assert (accepted.base, accepted.tree) == ("b", "t")


def rarely(value):
    return st.sampled_from([type(value)()] * 5 + [value])


EXAMINATIONS = st.builds(
    examined,
    st.sampled_from(["right", "right", "right", "wrong", "unsure"]),
    st.booleans(),
    counterexample=rarely("false"),
    justified_test_changes=st.booleans(),
)
EVIDENCE = st.builds(
    evidence,
    st.one_of(EXAMINATIONS, st.just(OFF)),
    strength=st.sampled_from(["fixed", "tested", "no_regression"]),
    still_failing=rarely(["old"]),
    contradicted_tests=rarely(["test_it.py"]),
    broken_tasks=rarely(["1"]),
    changes_nothing=rarely(True),
    flags=rarely(["a flag"]),
    review=st.sampled_from([OFF, Reviewed(), Reviewed(), Reviewed(blocking=["a fault"])]),
)
ORDER = ["rejected", "needs_review", "accepted"]


def with_less(whole):
    """Yield the evidence with one piece removed, and whether that piece spoke against the patch."""
    checks, found = whole.checks, whole.examination
    yield {"checks": checks.model_copy(update={"verification": "unknown"})}, False
    yield {"checks": checks.model_copy(update={"strength": "no_regression"})}, False
    if isinstance(whole.review, Reviewed):
        yield {"review": MISSING}, bool(whole.review.blocking)
    if isinstance(found, Examined):
        unjustified = found.examination.model_copy(update={"justified_test_changes": False})
        yield {"examination": found.model_copy(update={"examination": unjustified})}, False
        yield {"examination": found.model_copy(update={"reproduced": False})}, found.reproduced
        yield {"examination": MISSING}, found.examination.ruling == "wrong"


@given(EVIDENCE, st.booleans())
def test_removing_evidence_never_improves_a_decision(whole, require_fix):
    """Losing the proof that a patch is wrong leaves it for a person to read. It never gets it accepted."""
    before = decide(whole, require_fix=require_fix).name
    for removal, was_against_it in with_less(whole):
        after = decide(whole.model_copy(update=removal), require_fix=require_fix).name
        ceiling = "needs_review" if was_against_it and before == "rejected" else before
        assert ORDER.index(after) <= ORDER.index(ceiling)
