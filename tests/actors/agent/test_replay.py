from dataclasses import replace
from decimal import Decimal
from itertools import count

import pytest
import trio

from moot_actors.agent.builtin import BuiltinAgent
from moot_actors.agent.tool import Arguments, Tool, ToolError
from moot_actors.calls.model import ModelError, Usage
from support.agents import assign, call, results
from support.models import FakeModel, hang


class Order(Arguments):
    """Do something."""

    what: str

    @property
    def summary(self):
        return self.what


class Clock:
    """Never says the same twice."""

    def __init__(self):
        self.done = []
        self.broken = set()
        self._ticks = count()

    async def use(self, arguments, assignment):
        self.done.append(arguments.what)
        if arguments.what in self.broken:
            raise ToolError("It broke.")
        return f"Done at {next(self._ticks)}."


@pytest.fixture
def tool():
    return Clock()


async def interrupt(tool, *steps, resumable=True):
    """Returns the model, which hung after these steps, and a way to resume its work with another."""
    agent, model = BuiltinAgent(tools=[Tool("do", Order, tool.use)]), FakeModel("a/x", *steps, hang)
    first = replace(assign(model), resumable=resumable)
    with trio.move_on_after(1):
        await agent.work(first)

    async def resume(later):
        again = replace(assign(later), resumable=resumable)
        again.run.journal = first.run.journal
        assert await agent.work(again) == "Finished."
        return again

    return model, resume


async def test_the_tools_run_again_and_only_the_unanswered_request_is_made(tool, autojump_clock):
    signed = replace(
        call("do", what="a"),
        text="half a pair: \ud83d",
        native={"signature": "s"},
        usage=Usage(input_tokens=9, usd=Decimal("0.10")),
    )
    before, resume = await interrupt(tool, signed, call("do", what="b"))
    resumed = await resume(later := FakeModel("a/x", "Finished."))
    assert [request.messages for request in later.requests] == [before.requests[-1].messages]
    assert tool.done == ["a", "b", "a", "b"]
    assert "stored replies" in resumed.run.notes[0]


async def test_the_model_is_asked_again_once_a_tool_result_differs(tool, autojump_clock):
    _, resume = await interrupt(tool, *(call("do", what=what) for what in "abc"))
    tool.broken = {"b"}
    await resume(later := FakeModel("a/x", "Finished."))
    assert [result.text for result in results(later)] == ["Done at 0.", "It broke."]
    assert tool.done == ["a", "b", "c", "a", "b"]


async def test_a_summary_is_not_paid_for_twice(tool, autojump_clock):
    overflow = ModelError("too_large", "too long")
    before, resume = await interrupt(tool, call("do", what="a"), overflow, "So far: a.")
    await resume(later := FakeModel("a/x", overflow, "Finished."))
    assert later.requests[1].messages == before.requests[-1].messages
    assert "So far: a." in later.requests[1].messages[0].text


async def test_other_work_is_not_stored(tool, autojump_clock):
    _, resume = await interrupt(tool, call("do", what="a"), resumable=False)
    await resume(FakeModel("a/x", "Finished."))
    assert tool.done == ["a"]
