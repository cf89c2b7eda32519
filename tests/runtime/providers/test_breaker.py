import random

import pytest
import trio

from moot.providers.breaker import MAX_COOLDOWN_SECONDS
from moot.providers.gate import Gates
from moot_actors.calls.model import ModelError
from support.metering import call, metered_run, together
from support.models import FakeModel, hang, make_member

DOWN = ModelError("unavailable", "connection refused")


async def given_up(step=DOWN):
    """Gates that have given a model up, and that model."""
    gates, model = Gates(), FakeModel("p/dead", step)
    for _ in range(20):
        if await call(metered_run(gates=gates), make_member(model)) == "circuit_open":
            model.requests.clear()
            return gates, model
    pytest.fail("the breaker never opened")


@pytest.mark.parametrize("step", [DOWN, hang], ids=["refuses", "hangs"])
async def test_a_dead_model_costs_later_runs_no_wait(autojump_clock, step):
    gates, model = await given_up(step)
    before = trio.current_time()

    outcomes = [await call(metered_run(f"later-{n}", gates=gates), make_member(model)) for n in range(50)]

    assert set(outcomes) == {"circuit_open"}
    assert (trio.current_time(), model.requests) == (before, [])


async def test_the_refusal_gives_the_last_cause(autojump_clock):
    gates, model = await given_up()

    with pytest.raises(ModelError, match=r"p/dead is paused.*connection refused"):
        gates.breaker(make_member(model)).check(model.id, trio.current_time())


async def test_other_models_and_a_corrected_address_are_not_held_back(autojump_clock):
    gates, _ = await given_up()
    run = metered_run(gates=gates)

    assert await call(run, make_member(FakeModel("p/other", "fine"))) == "ok"
    assert await call(run, make_member(FakeModel("p/dead", "fine"), host="elsewhere")) == "ok"


async def test_a_model_that_stays_dead_gets_one_trial_after_each_rest(autojump_clock):
    gates, model = await given_up()
    model.delay = 0.1
    await trio.sleep(MAX_COOLDOWN_SECONDS)

    outcomes = await together(*(call(metered_run(gates=gates), make_member(model)) for _ in range(10)))

    assert (set(outcomes), len(model.requests)) == ({"circuit_open"}, 1)


async def test_it_recovers_as_soon_as_the_trial_has_output(autojump_clock):
    gates, model = await given_up()

    async def streams_slowly(request, on_output):
        on_output("")
        await trio.sleep(30)
        return "fine"

    async def a_second_later():
        await trio.sleep(1)
        return await call(metered_run(gates=gates), make_member(model))

    model.steps = [streams_slowly]
    await trio.sleep(MAX_COOLDOWN_SECONDS)
    assert await together(call(metered_run(gates=gates), make_member(model)), a_second_later()) == [
        "ok",
        "ok",
    ]


async def test_a_cancelled_trial_does_not_keep_the_breaker_open(autojump_clock):
    gates, model = await given_up()
    model.steps = [hang, "fine"]
    await trio.sleep(MAX_COOLDOWN_SECONDS)
    with trio.move_on_after(1):
        await call(metered_run(gates=gates), make_member(model))

    assert await call(metered_run(gates=gates), make_member(model)) == "ok"


@pytest.mark.parametrize(("at_once", "each"), [(1, 600), (8, 80), (600, 1)])
async def test_random_errors_that_come_faster_than_answers_never_open_it(autojump_clock, at_once, each):
    dice, gates = random.Random(at_once), Gates()

    async def flaky(request, on_output):
        failing = dice.random() < 0.3
        await trio.sleep(0.01 if failing else 20)
        return DOWN if failing else "fine"

    member = make_member(FakeModel("p/flaky", flaky))

    async def client(name):
        return {await call(metered_run(name, gates=gates), member, timeout=180) for _ in range(each)}

    assert set().union(*await together(*(client(str(n)) for n in range(at_once)))) == {"ok"}


async def test_a_short_outage_under_load_fails_no_call(autojump_clock):
    async def back_after_three_seconds(request, on_output):
        return DOWN if trio.current_time() < 3 else "fine"

    run, member = metered_run(), make_member(FakeModel("p/m", back_after_three_seconds))

    assert set(await together(*(call(run, member) for _ in range(64)))) == {"ok"}


async def test_no_number_of_errors_opens_it_while_a_slow_answer_may_be_on_its_way(autojump_clock):
    gates = Gates()
    slow, failing = make_member(FakeModel("p/m", "fine", delay=100)), make_member(FakeModel("p/m", DOWN))

    outcomes = await together(
        call(metered_run(gates=gates), slow, timeout=180), call(metered_run(gates=gates), failing, timeout=90)
    )

    assert outcomes == ["ok", "unavailable"]
    assert len(failing.model.requests) > 10


@pytest.mark.parametrize("kind", ["auth", "too_large", "rate_limit", "invalid"])
async def test_a_server_that_answers_with_a_refusal_is_not_dead(autojump_clock, kind):
    run, member = metered_run(), make_member(FakeModel("p/m", ModelError(kind, "no"), delay=1))

    assert "circuit_open" not in [await call(run, member, timeout=10) for _ in range(20)]


async def test_every_run_that_waited_out_its_deadline_counts_as_a_probe(autojump_clock):
    gates, member = Gates(), make_member(FakeModel("p/dead", hang))

    outcomes = [await call(metered_run(gates=gates, hedge_after_ms=None), member) for _ in range(11)]

    assert outcomes == ["timeout"] * 10 + ["circuit_open"]
