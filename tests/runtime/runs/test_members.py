import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.config.schema import ModesConfig
from moot.runs.members import by_family_first, council_timeout, implement_timeout, plan_timeout
from support.models import make_member

CANDIDATES = [make_member(name) for name in ("x/1", "x/2", "x/3", "y/1", "z/1", "y/2")]


def chosen(biases):
    return [member.id for member in by_family_first(CANDIDATES, lambda member: biases.get(member.id, 0))]


def test_one_from_each_family_comes_first():
    assert chosen({}) == ["x/1", "y/1", "z/1", "x/2", "y/2", "x/3"]


def test_a_good_record_reorders_within_a_family():
    assert chosen({"x/2": 0.5, "x/1": -0.2})[:3] == ["x/2", "y/1", "z/1"]


@given(st.dictionaries(st.sampled_from([member.id for member in CANDIDATES]), st.floats(-1, 1)))
def test_memory_never_excludes_and_never_outweighs_diversity(biases):
    order = chosen(biases)
    assert len(set(order)) == len(CANDIDATES)
    assert {name[0] for name in order[:3]} == {"x", "y", "z"}


def overrides(**by_name):
    return {"memberTimeoutMs": {name.replace("_", "/"): ms for name, ms in by_name.items()}}


@pytest.mark.parametrize(
    ("rule", "reasoning", "council", "arena", "ms", "key"),
    [
        (council_timeout, False, {}, {}, 180_000, "modes.council.timeoutMs"),
        (council_timeout, True, {}, {}, 540_000, "reasoningTimeoutScale"),
        (council_timeout, True, overrides(p=7), {}, 7, 'council.memberTimeoutMs["p"]'),
        (council_timeout, True, overrides(p=7, p_m=9), {}, 9, 'council.memberTimeoutMs["p/m"]'),
        (council_timeout, False, overrides(q=7), overrides(p=5), 180_000, "council.timeoutMs"),
        (plan_timeout, True, {"reasoningTimeoutScale": 2}, {"timeoutMs": 100}, 200, "arena.timeoutMs"),
        (plan_timeout, True, {}, {"timeoutMs": 100, "reasoningTimeoutScale": 5}, 500, "arena.timeoutMs"),
        (plan_timeout, True, overrides(p=7), {}, 7, "council.memberTimeoutMs"),
        (plan_timeout, True, overrides(p_m=7), overrides(p=5), 5, "arena.memberTimeoutMs"),
        (implement_timeout, False, {}, {}, 720_000, "implementTimeoutMs"),
        (implement_timeout, True, {}, {}, 2_160_000, "implementTimeoutMs"),
        (implement_timeout, False, overrides(p=7), {}, 720_000, "implementTimeoutMs"),
        (implement_timeout, True, overrides(p=7), {}, 2_160_000, "implementTimeoutMs"),
        (implement_timeout, False, overrides(p=900_000), {}, 900_000, "council.memberTimeoutMs"),
        (implement_timeout, True, {}, overrides(p=5), 5, "arena.memberTimeoutMs"),
    ],
)
def test_the_first_timeout_that_applies_wins(rule, reasoning, council, arena, ms, key):
    timeout = rule(make_member("p/m", reasoning=reasoning), ModesConfig(council=council, arena=arena))
    assert timeout.ms == ms
    assert key in timeout.key
