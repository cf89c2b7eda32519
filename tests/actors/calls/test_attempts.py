from contextlib import nullcontext

import pytest
import trio

from moot_actors.calls.attempts import Attempts
from moot_actors.calls.model import ModelError, ModelRequest, Reply, ToolSpec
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
