import pytest

from moot.state.folder import open_state
from moot.state.memory import HALF_LIFE_SECONDS, MAX_MEMBERS_PER_KIND, Tally
from support.results import contestant, council, implement_arena, member


async def biases_after(folder, kind, *results):
    async with open_state(folder) as state:
        for result in results:
            state.memory.learn(result)
    return state.memory.biases(kind)


def arena(**changes):
    places = [("a/won#2", "pass"), ("b/second", "pass"), ("c/failed", "fail")]
    contestants = [contestant(id, rank, verdict) for rank, (id, verdict) in enumerate(places, 1)]
    return implement_arena(winner="a/won#2", contestants=contestants, **changes)


async def test_a_win_beats_a_placing_which_beats_a_failure_for_that_kind_only(tmp_path):
    bias = await biases_after(tmp_path, "implement", arena())

    assert 0.25 > bias["a/won"] > bias["b/second"] > 0 > bias["c/failed"] > -0.25
    assert await biases_after(tmp_path, "review") == {}


async def test_only_what_was_a_members_own_doing_counts(tmp_path):
    members = [
        member("a/answered"),
        member("b/late", "timeout"),
        member("c/cancelled", "cancelled"),
        member("d/capped", "error", error_kind="spend_exhausted"),
    ]

    bias = await biases_after(tmp_path, "review", council(members=members))

    assert bias == {"a/answered": 0, "b/late": pytest.approx(-0.2, abs=0.001)}
    assert await biases_after(tmp_path, "implement", arena(status="checks_unavailable")) == {}


async def test_recent_outcomes_outweigh_any_number_of_old_ones(tmp_path):
    bad, good = council(members=[member("a/x", "error")]), council(members=[member("a/x")])

    assert -1 < (await biases_after(tmp_path, "review", *[bad] * 500))["a/x"] < -0.8
    assert (await biases_after(tmp_path, "review", *[good] * 50))["a/x"] > -0.1


def test_a_bad_record_fades_with_time():
    tally = Tally(runs=20, failures=20, at=0)

    assert tally.bias(0) < -0.8 < -0.1 < tally.bias(6 * HALF_LIFE_SECONDS) < 0


async def test_the_members_heard_of_longest_ago_are_forgotten(tmp_path):
    bias = await biases_after(tmp_path, "review", *(council(members=[member(f"p/{n}")]) for n in range(300)))

    assert set(bias) == {f"p/{n}" for n in range(300 - MAX_MEMBERS_PER_KIND, 300)}


@pytest.mark.parametrize(
    "damage", ["not json", '{"kinds": {"implement": {"a/x": {"runs": -4, "wins": NaN}}}}']
)
async def test_a_damaged_file_starts_over(tmp_path, damage):
    (tmp_path / "outcomes.json").write_text(damage)

    assert await biases_after(tmp_path, "implement") == {}
    assert len(await biases_after(tmp_path, "implement", arena())) == 3
