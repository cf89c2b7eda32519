from dataclasses import replace
from decimal import Decimal

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st
from trio.testing import MockClock

from moot.providers.charges import cost_is_bounded, usage_usd, worst_case_usd
from moot.providers.server_connection import published
from moot_actors.calls.budget import Pricing
from moot_actors.calls.members import Price
from moot_actors.calls.model import ModelError, Reply, Usage, UserMessage
from support.metering import DEAR, REQUEST, Crowd, call, costing, dear_member, metered_run, refusal, together
from support.models import FakeModel, hang, make_member

FREE = Price(Decimal(0), Decimal(0))


async def begins_then_hangs(request, on_output):
    on_output("So")
    await trio.sleep_forever()


def test_cached_tokens_have_their_own_price():
    usage = Usage(input_tokens=1000, cache_read_tokens=600, cache_write_tokens=100, output_tokens=10)
    price = Price(Decimal(3), Decimal(15), cache_read=Decimal("0.3"), cache_write=Decimal("3.75"))

    assert usage_usd(usage, price) == Decimal("0.001605")
    assert usage_usd(usage, Price(Decimal(3), Decimal(15))) == Decimal("0.00315")
    assert usage_usd(replace(usage, usd=Decimal("0.5")), price) == Decimal("0.5")


def test_a_stated_cost_of_nothing_does_not_outrank_a_known_price():
    assert usage_usd(Usage(input_tokens=1000, output_tokens=100, usd=0), Price(3, 15)) == Decimal("0.0045")


@pytest.mark.parametrize(("tokens", "usd"), [(100_000, "0.0105"), (100_001, "0.0525005")])
def test_a_long_prompt_puts_the_whole_call_at_the_published_higher_rates(tokens, usd):
    price = published("https://api.anthropic.com", "claude-haiku-5-5").price
    assert usage_usd(Usage(input_tokens=tokens, output_tokens=1000), price) == Decimal(usd)


def test_the_worst_case_and_the_estimate_of_a_long_prompt_are_at_its_tier():
    dear, long = Price(5, 25), replace(REQUEST, messages=(UserMessage("x" * 900_000),))
    tiered = Price(1, 5, tiers=((100_000, dear),))

    def estimate(price):
        return Pricing().of_calls(make_member("p/m", price=price), [900_000])

    assert worst_case_usd(tiered, long) == worst_case_usd(dear, long)
    assert worst_case_usd(tiered, REQUEST) == worst_case_usd(Price(1, 5), REQUEST)
    assert estimate(tiered) == estimate(dear)


@pytest.mark.parametrize("lost", ["timeout", "dropped"])
async def test_reasoning_that_was_never_seen_counts_against_the_cap(autojump_clock, lost):
    dropped = ModelError("failed", "cut")
    dropped.dropped = True
    run, model = metered_run(cap="0.5"), FakeModel("p/m", hang if lost == "timeout" else dropped)
    member = replace(dear_member(model), reasoning=True)

    await call(run, member)

    assert await call(run, member) == "spend_exhausted"


def test_the_worst_case_counts_bytes_at_the_dearest_input_price():
    price = Price(Decimal(1), Decimal(0), cache_write=Decimal(2))
    longer = replace(REQUEST, messages=(UserMessage(REQUEST.messages[0].text + "é" * 500),))

    assert worst_case_usd(price, longer) - worst_case_usd(price, REQUEST) == Decimal("0.002")


@pytest.mark.parametrize(
    ("price", "command", "bounded"),
    [(DEAR, (), True), (None, (), False), (DEAR, ("agent",), False), (FREE, ("agent",), True)],
)
def test_which_members_have_a_bounded_cost(price, command, bounded):
    assert cost_is_bounded(make_member("p/m", price=price, command=command)) is bounded


async def test_cost_adds_up_exactly():
    run = metered_run()
    for _ in range(3):
        await call(run, dear_member(FakeModel("p/m", costing("0.1"))))

    cost = run.meter.cost()
    assert (cost.usd, cost.calls, cost.input_tokens, cost.output_tokens) == (0.3, 3, 30, 750)


@pytest.mark.parametrize(
    ("price", "usage"),
    [
        (None, Usage(input_tokens=5, output_tokens=5)),
        (DEAR, None),
        (DEAR, Usage()),
        (DEAR, Usage(usd=0)),
        (DEAR, Usage(input_tokens=5)),
        (DEAR, Usage(output_tokens=5, usd=0)),
        (DEAR, Usage(input_tokens=5, output_tokens=-5)),
        (DEAR, Usage(input_tokens=10**30)),
        (DEAR, Usage(input_tokens=5, usd=Decimal("NaN"))),
    ],
)
async def test_an_unknown_cost_is_never_zero(price, usage):
    run = metered_run()
    await call(run, dear_member(FakeModel("p/known", costing("0.1"))))
    await call(run, make_member(FakeModel("p/unknown", Reply("fine", usage=usage)), price=price))

    cost = run.meter.cost()
    assert (cost.usd, cost.known_usd, cost.unpriced_members) == (None, 0.1, ["p/unknown"])


async def test_failures_before_any_output_are_free(autojump_clock):
    run, down = metered_run(cap="0.4"), ModelError("unavailable", "down")

    assert await call(run, dear_member(FakeModel("p/m", down, down, costing("0.1")))) == "ok"
    assert (run.meter.cost().usd, run.meter.cost().calls) == (0.1, 1)


async def test_of_five_calls_that_may_cost_40_cents_a_dollar_lets_two_fly_at_once(autojump_clock):
    run, crowd = metered_run(cap="1"), Crowd(costing("0.04"), seconds=9)
    member = dear_member(FakeModel("p/m", crowd))

    assert await together(*(call(run, member, timeout=10) for _ in range(5))) == ["ok"] * 5
    assert crowd.most == 2


async def test_calls_are_refused_once_they_can_never_fit_the_cap(autojump_clock):
    run, member = metered_run(cap="1"), dear_member(FakeModel("p/m", Crowd(costing("0.4"))))

    outcomes = await together(*(call(run, member) for _ in range(5)))

    assert outcomes == ["ok"] * 2 + ["spend_exhausted"] * 3
    assert run.meter.cost().usd == 0.8
    assert "modes.budget.maxSpendUsd ($1)" in await refusal(run, member)


@pytest.mark.parametrize(("step", "next_call"), [(hang, "ok"), (begins_then_hangs, "spend_exhausted")])
async def test_a_cancelled_call_is_settled_in_full_only_if_it_began(autojump_clock, step, next_call):
    run = metered_run(cap="0.5")

    async def cancelled():
        with trio.move_on_after(5):
            await call(run, dear_member(FakeModel("p/a", step)))

    _, outcome = await together(cancelled(), call(run, dear_member(FakeModel("p/b", costing("0.1")))))

    assert (outcome, trio.current_time()) == (next_call, 5)


async def test_prompts_that_were_sent_and_abandoned_count_against_the_cap(autojump_clock):
    price = Price(input=Decimal(100), output=Decimal(0))
    run, member = (
        metered_run(cap="0.5", hedge_after_ms=None),
        make_member(FakeModel("p/m", hang), price=price),
    )

    assert [await call(run, member) for _ in range(3)] == ["timeout", "timeout", "spend_exhausted"]


async def test_under_a_cap_an_unbounded_member_is_never_called_and_a_free_one_always_is():
    run, unpriced = metered_run(cap="0"), FakeModel("p/unpriced", "fine")

    assert await call(run, make_member(unpriced)) == "failed"
    assert await call(run, make_member(FakeModel("p/free", "fine"), price=FREE)) == "ok"
    assert (unpriced.requests, run.meter.cost().usd) == ([], 0)


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(0, 5), st.integers(0, 8)), max_size=12))
def test_no_mix_of_calls_and_cancels_passes_the_cap_or_hangs(calls):
    async def main():
        run = metered_run(cap="1")

        async def one(cents, seconds, patience):
            with trio.move_on_after(patience):
                await call(run, dear_member(FakeModel("p/m", costing(Decimal(cents) / 100), delay=seconds)))

        await together(*(one(*numbers) for numbers in calls))
        spent = run.meter.cost().known_usd
        with trio.fail_after(1):
            return spent, await call(run, dear_member(FakeModel("p/m", costing("0.01"))))

    spent, last = trio.run(main, clock=MockClock(autojump_threshold=0))
    assert spent <= 1
    assert last == ("ok" if spent <= 0.6 else "spend_exhausted")
