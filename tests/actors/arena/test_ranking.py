from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot_actors.arena.ranking import Candidate, rank
from moot_actors.arena.results import Strategy, Verification

STRATEGIES = st.sampled_from(get_args(Strategy))
CANDIDATES = st.lists(
    st.builds(
        Candidate,
        id=st.text("abcdef", min_size=1, max_size=2),
        verification=st.sampled_from(get_args(Verification)),
        finished=st.booleans(),
        merit=st.tuples(st.integers(0, 2)),
        score=st.integers(0, 40),
        fingerprint=st.frozensets(st.sampled_from("xyz")),
    ),
    max_size=8,
    unique_by=lambda candidate: candidate.id,
)


def order(strategy, **entries):
    """Each entry is a score and a fingerprint."""
    candidates = [
        Candidate(id=name, verification="pass", score=score, fingerprint=frozenset(marks))
        for name, (score, marks) in entries.items()
    ]
    return [placing.id for placing in rank(candidates, strategy)]


@given(CANDIDATES, STRATEGIES)
def test_no_strategy_lifts_a_candidate_over_a_higher_tier_or_more_merit(candidates, strategy):
    by_id = {candidate.id: candidate for candidate in candidates}
    ranked = [by_id.pop(placing.id) for placing in rank(candidates, strategy)]
    standings = [
        (["pass", "changed_checks", "unknown", "fail"].index(c.verification), not c.finished, -c.merit[0])
        for c in ranked
    ]
    assert standings == sorted(standings)
    assert not by_id


@given(CANDIDATES, STRATEGIES, st.data())
def test_arrival_order_changes_nothing(candidates, strategy, data):
    assert rank(data.draw(st.permutations(candidates)), strategy) == rank(candidates, strategy)


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [("verify_first", "best close twin far"), ("diversity", "close best far twin")],
)
def test_a_near_duplicate_is_moved_down_a_little_or_a_lot(strategy, expected):
    entries = {"best": (30, "ab"), "twin": (29, "ab"), "close": (28, "cd"), "far": (22, "ef")}
    assert order(strategy, **entries) == expected.split()


def test_agreement_breaks_a_tie_but_never_overturns_a_better_score():
    crowd = {f"same{n}": (20, "ab") for n in range(8)}
    assert order("diversity", alone=(20, "cd"), **crowd)[0] == "alone"
    assert order("hybrid_score", alone=(20, "cd"), **crowd)[0] == "same0"
    assert order("hybrid_score", alone=(21, "cd"), **crowd)[0] == "alone"


def test_among_equals_the_one_least_like_those_above_comes_first():
    assert order("verify_first", a=(30, "abcd"), b=(20, "abxy"), c=(20, "wxyz")) == ["a", "c", "b"]
