import json

import pytest
import trio

from moot_actors.calls.call import structured_call
from moot_actors.calls.model import ModelError, Reply
from moot_actors.council.review import Brief
from moot_actors.kernel.journal import MemoryJournal, Step
from support.models import FakeModel, hang, make_run, make_seat, review, text_of

PROMPT = Brief("Safe?").prompt()
DOWN = ModelError("unavailable", "HTTP 503")


async def call(model, timeout_ms=60_000, prompt=PROMPT, **run):
    return await structured_call(
        make_run(**run), make_seat(model, timeout_ms), Step(model.id, "review"), prompt
    )


async def cut(request, on_output):
    on_output("{")
    return ModelError("unavailable", "the stream was cut")


async def stall(request, on_output):
    on_output("{")
    await trio.sleep_forever()


def after(seconds, step):
    async def play(request, on_output):
        await trio.sleep(seconds)
        return step

    return play


async def test_failures_before_any_output_are_retried_without_counting(autojump_clock):
    model = FakeModel("p/m", DOWN, DOWN, DOWN, "chatter", DOWN, review())
    assert (await call(model)).status == "ok"
    assert len(model.requests) == 6


async def test_the_second_try_says_why_and_is_within_the_checked_size(autojump_clock):
    model = FakeModel("p/m", "Review complete.", review())
    assert (await call(model)).status == "ok"
    first, second = map(text_of, model.requests)
    assert "could not be used" in second
    assert "could not be used" not in first
    assert len(second.encode()) <= PROMPT.size + 1


@pytest.mark.parametrize("kind", ["auth", "no_credit", "too_large", "unknown_model", "circuit_open"])
async def test_hopeless_errors_are_not_retried(autojump_clock, kind):
    model = FakeModel("p/m", ModelError(kind, "the cause"))
    outcome = await call(model)
    assert (outcome.status, outcome.error, outcome.error_kind) == ("error", "the cause", kind)
    assert len(model.requests) == 1


async def test_the_servers_wait_hint_is_obeyed(autojump_clock):
    outcome = await call(FakeModel("p/m", ModelError("rate_limit", "429", retry_after=7), review()))
    assert 7_000 < outcome.duration_ms < 7_500


async def test_a_hint_beyond_the_deadline_fails_at_once(autojump_clock):
    outcome = await call(FakeModel("p/m", ModelError("rate_limit", "429", retry_after=3_600), review()))
    assert (outcome.error_kind, outcome.duration_ms) == ("rate_limit", 0)


async def test_retries_back_off_and_stay_within_the_deadline(autojump_clock):
    model = FakeModel("p/m", DOWN)
    assert (await call(model)).error == "HTTP 503"
    assert 55 < trio.current_time() <= 60
    assert 10 < len(model.requests) < 60


async def test_a_timeout_names_its_key_and_the_error_before_it(autojump_clock):
    outcome = await call(FakeModel("p/m", DOWN, hang), 5_000)
    assert (outcome.status, outcome.duration_ms) == ("timeout", 5_000)
    assert "modes.council.timeoutMs" in outcome.error
    assert "HTTP 503" in outcome.error


async def test_output_that_stops_is_retried(autojump_clock):
    outcome = await call(FakeModel("p/m", stall, review()), stall_timeout_ms=2_000)
    assert outcome.status == "ok"
    assert 2_000 < outcome.duration_ms < 2_500


async def test_long_thought_and_slow_output_are_not_stalls(autojump_clock):
    async def slow(request, on_output):
        await trio.sleep(30)
        for _ in range(10):
            on_output("")
            await trio.sleep(1.5)
        return review()

    model = FakeModel("p/m", slow)
    assert (await call(model, 180_000, stall_timeout_ms=2_000)).status == "ok"
    assert len(model.requests) == 1


async def test_a_hedge_wins_against_a_hung_request(autojump_clock):
    outcome = await call(FakeModel("p/m", hang, after(1, review())), hedge_after_ms=3_000)
    assert (outcome.status, outcome.duration_ms) == ("ok", 4_000)


async def test_no_hedge_is_sent_after_a_quick_answer_or_a_final_error(autojump_clock):
    for step in (review(), ModelError("auth", "bad key")):
        model = FakeModel("p/m", step, delay=1)
        await call(model, hedge_after_ms=3_000)
        assert len(model.requests) == 1


async def test_a_hedge_is_one_of_the_two_generations(autojump_clock):
    model = FakeModel("p/m", "chatter", delay=5)
    assert (await call(model, hedge_after_ms=1_000)).status == "invalid"
    assert len(model.requests) == 2


@pytest.mark.parametrize(
    "steps",
    [
        (after(9, review()), ModelError("auth", "no")),
        (after(2, ModelError("auth", "no")), after(8, review())),
    ],
)
async def test_either_side_of_a_race_may_fail(autojump_clock, steps):
    outcome = await call(FakeModel("p/m", *steps), hedge_after_ms=1_000)
    assert (outcome.status, outcome.duration_ms) == ("ok", 9_000)


async def test_a_finished_call_is_not_made_again_unless_its_prompt_differs(autojump_clock):
    model, journal = FakeModel("p/m", review("one"), review("two"), delay=1), MemoryJournal()
    first = await call(model, journal=journal)
    assert await call(model, journal=journal) == first
    other = await call(model, journal=journal, prompt=Brief("Fast?").prompt())
    assert other.value.issues[0].summary == "two"


async def test_a_cancelled_call_is_reported_and_made_again(autojump_clock):
    model, journal, events = FakeModel("p/m", hang, review()), MemoryJournal(), []
    with trio.move_on_after(1):
        await call(model, journal=journal, events=events)
    assert [event.state for event in events] == ["waiting", "running", "cancelled"]
    assert (await call(model, journal=journal)).status == "ok"


@pytest.mark.parametrize("hedge_after_ms", [None, 1_000])
async def test_a_cancelled_call_says_so(autojump_clock, hedge_after_ms):
    events = []
    with trio.move_on_after(5):
        await call(FakeModel("p/m", hang), events=events, hedge_after_ms=hedge_after_ms)
    assert events[-1].state == "cancelled"


async def test_what_a_model_did_without_is_disclosed(autojump_clock):
    events, reply = [], Reply(json.dumps(review()), caveat="ran at its own effort")
    await call(FakeModel("p/m", reply), events=events)
    assert [event.text for event in events if event.type == "noted"] == ["p/m ran at its own effort."]
