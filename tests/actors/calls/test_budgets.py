from decimal import Decimal

import pytest

from moot_actors.calls.budget import (
    Headroom,
    Pricing,
    council_workload,
    fit_budget,
    implement_workload,
    plan_workload,
)
from moot_actors.calls.members import Limits, Price
from moot_actors.calls.prompt_budget import PromptLimits, check_prompt
from support.models import make_member

MEMBERS = [make_member(f"p/{name}") for name in "abcd"]
DIME = Pricing(Decimal("0.1"))


def fit(members, cap, pricing=DIME):
    workload = council_workload([952], 0, chairman=False)
    return fit_budget(members, Decimal(cap), lambda some: pricing.of_run(some, workload))


@pytest.mark.parametrize(
    ("workload", "calls"),
    [
        (council_workload([10], 0, chairman=False), 6),
        (council_workload([10], 2, chairman=True), 19),
        (council_workload([10, 10], 1, chairman=True), 26),
        (plan_workload(10, judge=True), 7),
        (plan_workload(10, judge=False), 6),
        (implement_workload(), 36),
    ],
)
def test_the_worst_case_for_three_members(workload, calls):
    assert workload.calls(3) == calls
    assert DIME.of_run(MEMBERS[:3], workload) == calls * Decimal("0.1")


def test_a_cap_that_is_met_exactly_is_enough():
    decision = fit(MEMBERS, "0.6")
    assert decision.kept == MEMBERS[:3]
    assert "p/d was dropped" in decision.notes[0]


def test_two_members_over_the_cap_are_refused_with_the_amount_needed():
    assert "$0.40" in fit(MEMBERS, "0.39").refusal


def test_model_prices_count_the_prompt_its_framing_and_the_whole_output():
    member = make_member("p/a", price=Price(Decimal(3), Decimal(15)), limits=Limits(output=1_000))
    assert Pricing().of_calls(member, [952]) == Decimal("0.024")


def test_an_unknown_price_fails_closed():
    priced = [make_member(f"q/{name}", price=Price(Decimal(1), Decimal(1))) for name in "ab"]
    assert "p/a has no known price" in fit([MEMBERS[0], priced[0]], "100", Pricing()).refusal
    decision = fit([MEMBERS[0], *priced], "100", Pricing())
    assert decision.kept == priced
    assert "p/a" in decision.notes[0]


def test_extra_calls_use_up_the_remaining_budget():
    room = Headroom(DIME, Decimal("0.25"))
    assert [room.take(MEMBERS[0], [10]) for _ in range(3)] == [True, True, False]


@pytest.mark.parametrize(
    ("limits", "prompts", "largest"),
    [
        (Limits(), PromptLimits(), 128_000),
        (Limits(input=10_000), PromptLimits(), 7_952),
        (Limits(context=10_000, output=1_000), PromptLimits(), 6_952),
        (Limits(context=10_000, input=5_000, output=1_000), PromptLimits(), 2_952),
        (Limits(input=10_000), PromptLimits(bytes_per_token=3), 23_856),
        (Limits(context=1_000_000), PromptLimits(max_bytes=500), 500),
    ],
)
def test_the_largest_prompt_that_fits(limits, prompts, largest):
    members = [make_member("p/a", limits=limits)]
    assert prompts.largest_prompt(members) == largest
    assert check_prompt(largest, members, prompts).ok
    assert not check_prompt(largest + 1, members, prompts).ok


def test_members_with_unknown_limits_are_disclosed():
    members = [make_member("p/known", limits=Limits(context=99_000)), make_member("p/unknown")]
    assert check_prompt(10, members, PromptLimits()).unknown_limit_members == ["p/unknown"]
