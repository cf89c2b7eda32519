from types import SimpleNamespace

import pytest
import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st

from moot_actors.calls.model import ModelError
from moot_actors.council.tiers import Thresholds, dissent_is_material, has_converged, quorum, tier
from support.councils import hold
from support.models import FakeModel, issue, review


def test_quorum_is_two_thirds_and_at_least_two():
    assert [quorum(n) for n in (1, 2, 3, 4, 5, 6, 7, 16)] == [2, 2, 2, 3, 4, 4, 5, 11]


@pytest.mark.parametrize(
    ("support", "successes", "attempted", "expected"),
    [
        (3, 3, 3, "consensus"),
        (2, 2, 3, "consensus"),
        (2, 3, 3, "majority"),
        (3, 3, 5, "majority"),
        (2, 2, 4, "minority"),
        (2, 2, 6, "minority"),
        (3, 6, 6, "minority"),
        (1, 1, 1, "singleton"),
        (1, 1, 3, "singleton"),
        (1, 2, 2, "singleton"),
    ],
)
def test_tiers(support, successes, attempted, expected):
    assert tier(support, successes, attempted) == expected


@pytest.mark.parametrize(
    ("findings", "material", "converged"),
    [
        ("", False, True),
        ("majority", False, True),
        ("consensus singleton", False, False),
        ("consensus singleton minority", True, False),
        ("consensus majority majority singleton", False, True),
        ("majority majority majority singleton", False, False),
        ("consensus consensus consensus singleton!", True, False),
        ("consensus consensus consensus minority!", True, False),
        ("consensus! majority! majority singleton", False, False),
    ],
)
def test_material_dissent_and_convergence(findings, material, converged):
    """A finding with an exclamation mark is of high severity."""
    made = [
        SimpleNamespace(tier=f.rstrip("!"), severity="high" if "!" in f else "low") for f in findings.split()
    ]
    assert dissent_is_material(made, Thresholds()) == material
    assert has_converged(made, Thresholds()) == converged


SUMMARIES = [
    "The fetch has no timeout",
    "No timeout on the fetch call",
    "SQL injection through the name parameter",
    "The cache grows without bound",
    "缓存没有上限",
]
ISSUES = st.builds(issue, st.sampled_from(SUMMARIES), st.sampled_from(["high", "low"]))
ANSWERS = st.lists(st.none() | st.lists(ISSUES, max_size=4), min_size=2, max_size=6)


def council_of(answers, delays):
    members = [
        FakeModel(f"p/m{n}", ModelError("auth", "no") if issues is None else review(*issues), delay=delay)
        for n, (issues, delay) in enumerate(zip(answers, delays, strict=True))
    ]
    return trio.run(hold, members, clock=trio.testing.MockClock(autojump_threshold=0))


@given(ANSWERS)
def test_support_never_exceeds_attempts_and_no_finding_is_lost(answers):
    result = council_of(answers, [0] * len(answers))
    assert sum(len(f.sources) for f in result.findings) == sum(len(issues or ()) for issues in answers)
    for finding in result.findings:
        assert finding.support == len(set(finding.members)) <= result.successful_members <= len(answers)
        assert finding.attempted == len(answers)
        assert finding.tier != "consensus" or finding.support >= result.quorum


@given(ANSWERS, st.data())
def test_arrival_order_changes_nothing(answers, data):
    in_order = range(len(answers))
    shuffled = data.draw(st.permutations(in_order))
    assert council_of(answers, shuffled).findings == council_of(answers, in_order).findings
