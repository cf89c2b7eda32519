from contextlib import nullcontext, suppress

import pytest
import trio
import trio.testing

from moot_actors.calls.attempts import Attempts
from moot_actors.calls.call import generate
from moot_actors.calls.model import ModelError, ModelRequest, Reply, ToolSpec, UserMessage
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.journal import Step
from support.models import FakeModel, make_member, make_run


@pytest.mark.parametrize("streams_calls", [True, False])
async def test_silence_is_no_stall_where_the_server_holds_back_a_tool_call(autojump_clock, streams_calls):
    async def slow_call(request, on_output):
        on_output("Writing it.")
        await trio.sleep(200)
        return Reply("Done")

    request = ModelRequest(system="", messages=(), max_output_tokens=9, tools=(ToolSpec("write", "", {}),))
    attempts = Attempts(
        run=make_run(),
        member=make_member(FakeModel("p/m", slow_call), streams_calls=streams_calls),
        step=Step("p/m", "implement"),
        request=lambda failure: request,
        read=lambda reply: reply.text,
    )
    outcome = pytest.raises(ModelError, match="output stopped") if streams_calls else nullcontext()
    with outcome, Deadline(900_000) as deadline:
        assert await attempts.answer(deadline) == "Done"


async def start_times(first_call, *texts):
    """Send requests that share their first six characters at once, and return when each reached the model."""
    run, began, starts = make_run(hedge_after_ms=None), trio.current_time(), []

    async def answer(request, on_output):
        starts.append(trio.current_time() - began)
        return await first_call(on_output) if len(starts) == 1 else "Done"

    member = make_member(FakeModel("p/m", answer))

    async def ask(number, text):
        request = ModelRequest(system="", messages=(UserMessage(text),), max_output_tokens=9, shared=6)
        # The later ones have less time than they wait, which must not count against them.
        with suppress(ModelError), Deadline(1_000 if number else 60_000) as deadline:
            await generate(run, member, request, Step("p/m", "judge", number), deadline)

    async with trio.open_nursery() as nursery:
        for number, text in enumerate(texts):
            nursery.start_soon(ask, number, text)
            await trio.testing.wait_all_tasks_blocked()
    return starts


async def speaks_after_3_s(on_output):
    await trio.sleep(3)
    on_output("")
    await trio.sleep(10)
    return "Done"


async def fails_after_2_s(on_output):
    await trio.sleep(2)
    return ModelError("refused", "No.")


async def stays_silent(on_output):
    await trio.sleep_forever()


@pytest.mark.parametrize(
    ("first_call", "wait"), [(speaks_after_3_s, 3), (fails_after_2_s, 2), (stays_silent, 20)]
)
async def test_requests_with_one_cached_prefix_start_at_the_first_ones_output(
    autojump_clock, first_call, wait
):
    starts = await start_times(first_call, "Shared A", "Shared B", "Others C", "Shared D")

    assert starts == [0, 0, wait, wait]
