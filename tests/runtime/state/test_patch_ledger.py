"""The order of an adaptive arena and the likely cost, from the members' earlier patches."""

import pytest

from moot.state.folder import open_state
from moot.state.patch_ledger import MAX_ARENAS, ArenaEntry, MemberEntry, PatchHistory
from moot_actors.arena.results import ArenaResult, Contestant
from moot_actors.calls.members import Price
from support.models import FakeModel, make_member


def member(name, price):
    return make_member(FakeModel(name), price=None if price is None else Price(input=price, output=price))


def history(judging_usd=0, **members):
    """Each member is `(entered, accepted, usd)`, and all share one arena."""
    entries = {
        f"p/{name}": MemberEntry(entered=entered, accepted=accepted, usd=usd)
        for name, (entered, accepted, usd) in members.items()
    }
    return PatchHistory([ArenaEntry(run_id="r", members=entries, judging_usd=judging_usd)])


@pytest.mark.parametrize(
    ("prices", "records", "order"),
    [
        pytest.param({"a": 5, "b": None, "c": 1}, {}, "cab", id="no history: by list price"),
        pytest.param({"a": 1, "b": 3}, {"a": (10, 1, 1), "b": (10, 9, 3)}, "ba", id="cheap but rarely right"),
        pytest.param({"a": 3, "b": 1}, {"a": (10, 9, 3), "b": (10, 6, 1)}, "ba", id="cheap and often right"),
        pytest.param({"a": 2, "b": 2}, {"a": (10, 6, 2)}, "ba", id="a new member that might be cheaper"),
        pytest.param({"a": 2, "b": 20}, {"a": (10, 6, 2)}, "ab", id="a new member that cannot be"),
        pytest.param({"a": 0, "b": 3}, {"a": (3, 0, 0)}, "ba", id="free but never right"),
        pytest.param({"a": 0, "b": 3}, {"a": (2, 0, 0)}, "ab", id="two failures prove little"),
        pytest.param({"a": None, "b": None}, {"a": (4, 1, None), "b": (4, 3, None)}, "ba", id="unpriced"),
    ],
)
def test_the_order_is_by_cost_for_each_accepted_patch(prices, records, order):
    members = [member(f"p/{name}", price) for name, price in prices.items()]

    assert "".join(each.id[-1] for each in history(**records).cheapest_first(members)) == order


def test_the_likely_cost_weights_those_who_join_by_how_often_they_are_needed():
    earlier, members = history(0.05, a=(8, 7, 0.8)), [member("p/a", 1), member("p/new", 3)]

    assert earlier.likely_usd(members, adaptive=False) == pytest.approx(0.1 + 0.3 + 0.05)
    assert earlier.likely_usd(members, adaptive=True) == pytest.approx(0.1 + 0.2 * 0.3 + 0.05)


def test_there_is_no_likely_cost_without_history_or_with_an_unpriced_member():
    earlier = history(a=(8, 7, 0.8))

    assert earlier.likely_usd([member("p/new", 1)], adaptive=False) is None
    assert earlier.likely_usd([member("p/a", 1), member("p/program", None)], adaptive=False) is None


def arena(run_id, status="ok"):
    shared = {"status": "ok", "timeout_ms": 1, "rank": 1, "reasons": [], "verification": "pass"}
    contestants = [
        Contestant(id="p/a#2", decision="accepted", **shared),
        Contestant(id="p/a", decision="needs_review", **shared),
    ]
    return ArenaResult(
        run_id=run_id, status=status, message="", task="", winner="p/a#2", contestants=contestants
    )


async def test_each_decided_arena_counts_once_up_to_the_limit(tmp_path):
    async with open_state(tmp_path) as state:
        for number in [*range(MAX_ARENAS + 5), MAX_ARENAS]:
            state.patch_ledger.add(arena(str(number)), lambda member: 0.5, 0)
        state.patch_ledger.add(arena("stopped", "spend_exhausted"), lambda member: 100, 0)

    async with open_state(tmp_path) as state:
        [summary] = state.patch_ledger.history().by_member.values()

    counts = (summary.entered, summary.accepted, summary.unexamined, summary.won)
    assert counts == (2 * MAX_ARENAS, MAX_ARENAS, MAX_ARENAS, MAX_ARENAS)
    assert (summary.usd_per_patch, summary.usd_per_accepted) == (0.25, 0.5)
