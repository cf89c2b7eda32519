"""Silence, lost generations and dead members, under the virtual clock."""

import random
from decimal import Decimal

import pytest
import trio

from moot_actors.calls.budget import Headroom, Pricing
from moot_actors.calls.call import structured_call
from moot_actors.calls.model import ModelError
from moot_actors.calls.panel import Round, open_panel
from moot_actors.council.review import Brief
from moot_actors.kernel.journal import Step
from support.models import FakeModel, hang, make_run, make_seat, review

PROMPT = Brief("Safe?").prompt()
DOWN = ModelError("unavailable", "HTTP 503")


async def call(model, run=None, **facts):
    return await structured_call(
        run or make_run(), make_seat(model, 180_000, **facts), Step(model.id, "review"), PROMPT
    )


async def cut(request, on_output):
    on_output("{")
    return DOWN


async def slowly(request, on_output):
    for _ in range(17):
        on_output("")
        await trio.sleep(10)
    return review()


async def test_silence_is_raced_at_a_share_of_the_deadline_and_again(autojump_clock):
    outcome = await call(FakeModel("p/m", hang, review()))
    assert (outcome.status, outcome.duration_ms) == ("ok", 60_000)
    outcome = await call(FakeModel("p/m", hang, hang, review()))
    assert outcome.status == "ok"


@pytest.mark.parametrize(("usual", "raced_at"), [(1, 9), (15, 45), (80, None)])
async def test_the_moment_is_learnt_from_the_models_past(autojump_clock, usual, raced_at):
    run = make_run()
    for number in range(6):
        seat = make_seat(FakeModel("p/m", review(), delay=usual), 180_000, local=True)
        await structured_call(run, seat, Step("p/m", "review", number + 1), PROMPT)
    model = FakeModel("p/m", hang, review()) if raced_at else FakeModel("p/m", review(), delay=usual - 1)
    outcome = await call(model, run)
    assert (len(model.requests), outcome.duration_ms) == ((2, raced_at * 1000) if raced_at else (1, 79_000))


async def test_a_long_tail_seldom_costs_a_second_call(autojump_clock):
    run, dice = make_run(), random.Random(1)

    async def thinking(request, on_output):
        await trio.sleep(dice.lognormvariate(2, 0.8))
        return review()

    model = FakeModel("p/m", thinking)
    for number in range(400):
        await structured_call(run, make_seat(model, 180_000), Step("p/m", "review", number), PROMPT)
    assert len(model.requests) < 400 * 1.03


@pytest.mark.parametrize(
    ("policy", "facts"), [({"hedge_after_ms": None}, {}), ({}, {"local": True}), ({}, {"command": ("cli",)})]
)
async def test_some_are_never_raced(autojump_clock, policy, facts):
    model = FakeModel("p/m", hang, review())
    assert (await call(model, make_run(**policy), **facts)).status == "timeout"
    assert len(model.requests) == 1


async def test_a_model_with_output_is_not_raced(autojump_clock):
    model = FakeModel("p/m", slowly)
    assert (await call(model)).status == "ok"
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("steps", "calls"), [((cut, cut), 3), ((cut, "chatter"), 3), (("chatter", "chatter"), 2), ((cut,) * 3, 3)]
)
async def test_a_loss_to_the_transport_earns_one_more_generation(autojump_clock, steps, calls):
    model = FakeModel("p/m", *steps, review())
    assert ((await call(model)).status == "ok") == (calls > len(steps))
    assert len(model.requests) == calls


async def test_the_third_generation_is_made_only_if_the_budget_allows(autojump_clock):
    run, model = make_run(), FakeModel("p/m", cut, cut, review())
    run.headroom = Headroom(Pricing(Decimal(1)), Decimal("0.5"))
    assert (await call(model, run)).error == "HTTP 503"
    assert len(model.requests) == 2


async def hear(*models):
    round = Round("review", 0, lambda _: PROMPT)
    async with open_panel(make_run()) as panel:
        await panel.ask(round, [make_seat(model, 180_000) for model in models])
    return round.outcomes


async def test_dead_members_are_given_up_soon_after_the_others_have_answered(autojump_clock):
    outcomes = await hear(
        FakeModel("p/a", review(), delay=30), FakeModel("p/b", DOWN), FakeModel("p/c", DOWN)
    )
    assert 30 < trio.current_time() < 45
    assert all("given up" in each.error and "HTTP 503" in each.error for each in outcomes[1:])


async def test_a_member_with_output_or_a_stated_wait_keeps_its_time(autojump_clock):
    limited = ModelError("rate_limit", "429", retry_after=40)
    models = (
        FakeModel("p/a", review()),
        FakeModel("p/b", DOWN, DOWN, slowly),
        FakeModel("p/c", limited, review()),
    )
    assert [outcome.status for outcome in await hear(*models)] == ["ok"] * 3
