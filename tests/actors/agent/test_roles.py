from dataclasses import replace

import pytest
import trio

from moot_actors.agent.inquiry import Inquiry, was_skipped
from moot_actors.agent.role import Answer, Role, RoleLimits
from moot_actors.agent.tool import Arguments, Tool
from moot_actors.kernel.journal import Step
from moot_records import Record
from support.agents import call, results
from support.models import FakeModel, hang, make_run, make_seat


class Probe(Arguments):
    """Run a probe."""

    command: str = "true"


class Ruling(Record):
    right: bool


async def probe(arguments, context):
    return f"ran {arguments.command}"


ROLE = Role("Examine it.", [Tool("run", Probe, probe)], Answer("ruling", Ruling))


def ask(model, run=None, *, max_steps=16, role=ROLE, **options):
    role = replace(role, limits=RoleLimits(max_steps=max_steps, summarise=False))
    step = Step(model.id, "examine")
    return Inquiry(
        run=run or make_run(), seat=make_seat(model), step=step, role=role, text="The patch.", **options
    ).answer()


async def test_a_callers_tool_and_answer_are_plain_data():
    model = FakeModel(
        "a/x", call("run", command="ls"), call("ruling", right="maybe"), call("ruling", right=True)
    )
    outcome = await ask(model)
    assert outcome.value == Ruling(right=True)
    assert [tool.name for tool in model.requests[0].tools] == ["run", "ruling"]
    ran, advice = results(model)
    assert ran.text == "ran ls"
    assert advice.is_error
    assert "Call ruling" in advice.text


async def test_the_model_is_warned_before_its_steps_run_out():
    model = FakeModel("a/x", call("run"), call("run"), call("run"), call("ruling", right=True))
    assert (await ask(model, max_steps=4)).status == "ok"
    first, second, third = results(model)
    assert "can still use tools: 1." in first.text
    assert "can still use tools: 0." in second.text
    assert third.is_error


async def test_a_role_that_requires_tools_is_not_asked_without_them():
    model = FakeModel("a/x", '{"right": true}')
    assert was_skipped(await ask(model, max_steps=2, requires_tools=True))
    assert model.requests == []
    assert (await ask(model, max_steps=2)).value == Ruling(right=True)


@pytest.fixture
async def interrupted(autojump_clock):
    run, model = make_run(), FakeModel("a/x", replace(call("run"), native={"signature": "s"}), hang)
    with trio.move_on_after(1):
        await ask(model, run)
    return run, model.requests[-1]


async def test_a_resume_with_less_budget_sends_signed_reasoning_after_the_same_prompt(interrupted):
    run, unanswered = interrupted
    model = FakeModel("a/x", call("ruling", right=True))
    await ask(model, run, max_steps=4)
    assert model.requests == [unanswered]


async def test_stored_replies_are_not_used_after_the_instructions_have_changed(interrupted):
    run, _ = interrupted
    model = FakeModel("a/x", call("ruling", right=True))
    await ask(model, run, role=replace(ROLE, instructions="Examine it closely."))
    assert len(model.requests[0].messages) == 1
