from dataclasses import replace
from itertools import pairwise

import pytest
import trio

from moot_actors.agent.builtin import BuiltinAgent
from moot_actors.agent.history import History
from moot_actors.agent.role import MAX_CALLS_PER_STEP, MAX_SAME_FAILURES, MAX_STEPS, MAX_UNUSABLE_REPLIES
from moot_actors.agent.tool import Arguments, Tool, ToolError
from moot_actors.calls.members import Limits
from moot_actors.calls.model import ModelError, Reply, Usage, UserMessage
from support.agents import assign, call, raw_call, results, together
from support.models import FakeModel, text_of


class Saying(Arguments):
    """Say something."""

    text: str
    times: int = 1

    @property
    def summary(self):
        return self.text


class Echo:
    def __init__(self):
        self.heard = []

    async def use(self, arguments, assignment):
        self.heard.append(arguments.text)
        if arguments.text == "fail":
            raise ToolError("It went wrong.")
        if arguments.text == "slow":
            raise ToolError(f"1 failed in 0.{len(self.heard)}s")
        if arguments.text == "progress":
            raise ToolError(f"{len(self.heard)} fixed")
        if arguments.text == "hang":
            await trio.sleep_forever()
        return arguments.text * arguments.times


@pytest.fixture
def echo():
    return Echo()


@pytest.fixture
def agent(echo):
    return BuiltinAgent(tools=[Tool("echo", Saying, echo.use)])


def test_bash_needs_only_a_command():
    specs = {tool.name: tool.spec for tool in BuiltinAgent().tools}
    assert list(specs) == ["read", "search", "edit", "write", "bash"]
    assert specs["bash"].parameters["required"] == ["command"]


async def test_a_reply_without_a_call_ends_the_turn_and_everything_is_on_record(agent):
    model, events = FakeModel("a/x", call("echo", text="hi"), "Done."), []
    assignment = assign(model, events=events)
    assert await agent.work(assignment) == "Done."
    assert [(entry.role, entry.tool, entry.text) for entry in assignment.transcript] == [
        ("user", None, "Fix the bug."),
        ("call", "echo", '{"text": "hi"}'),
        ("result", "echo", "hi"),
        ("assistant", None, "Done."),
    ]
    assert [(e.tool, e.summary) for e in events if e.type == "tool_used"] == [("echo", "hi")]
    assert [e.text for e in events if e.type == "text_streamed"] == ["Done."]


async def test_streamed_text_is_announced_once(agent):
    async def stream(request, on_output):
        on_output("Do")
        on_output("ne.")
        return "Done."

    events = []
    await agent.work(assign(FakeModel("a/x", stream), events=events))
    assert [e.text for e in events if e.type == "text_streamed"] == ["Do", "ne."]


async def test_each_request_extends_the_one_before(agent):
    signed = replace(call("echo", text="a"), native={"signature": "s"})
    cut = replace(call("echo", text="b"), ending="truncated")
    model = FakeModel("a/x", signed, cut, raw_call("echo", "{"), call("echo", text="fail"), "Done.")
    await agent.work(assign(model))
    assert model.requests[-1].messages[1] is signed
    for before, after in pairwise(model.requests):
        assert after.messages[: len(before.messages)] == before.messages
        assert (after.system, after.tools) == (before.system, before.tools)


async def test_calls_of_a_truncated_reply_are_never_run(agent, echo):
    model = FakeModel("a/x", replace(call("echo", text="half"), ending="truncated"), "Done.")
    assert await agent.work(assign(model)) == "Done."
    assert echo.heard == []
    assert "cut off" in model.requests[-1].messages[-1].text


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        (raw_call("ecko", "{}"), "Use: echo"),
        (raw_call("echo", '{"text": '), "not valid JSON"),
        (raw_call("echo", "[" * 5_000), "not valid JSON"),
        (raw_call("echo", '{"text": "\\ud800"}'), "not valid JSON"),
        (raw_call("echo", '["hi"]'), "must be a JSON object"),
        (raw_call("echo", ""), "text: Field required"),
        (call("echo", text="hi", times="many"), "times:"),
    ],
)
async def test_a_malformed_call_goes_back_as_an_error_a_bounded_number_of_times(agent, slip, advice):
    model = FakeModel("a/x", slip)
    with pytest.raises(ModelError, match="in a row") as raised:
        await agent.work(assign(model))
    assert raised.value.kind == "invalid"
    assert len(model.requests) == MAX_UNUSABLE_REPLIES
    assert results(model)[0].is_error
    assert advice in results(model)[0].text


async def test_a_well_formed_call_resets_the_count_of_unusable_replies_even_if_it_fails(agent):
    steps = [*[raw_call("echo", "{")] * (MAX_UNUSABLE_REPLIES - 1), call("echo", text="fail", times=None)]
    assert await agent.work(assign(FakeModel("a/x", *steps * 3, "Done."))) == "Done."


@pytest.mark.parametrize("text", ["fail", "slow"])
@pytest.mark.parametrize("between", [[], [call("echo", text="look")]])
async def test_a_model_that_repeats_a_failing_call_is_warned_and_then_stopped(agent, echo, text, between):
    model = FakeModel("a/x", *[*between, call("echo", text=text)] * 10)
    with pytest.raises(ModelError, match="repeated the same failing echo call"):
        await agent.work(assign(model))
    assert echo.heard.count(text) == MAX_SAME_FAILURES
    told = ["Try something else" in result.text for result in results(model) if result.is_error]
    assert told == [False, True, True]


@pytest.mark.parametrize(
    "steps",
    [
        [step for n in range(9) for step in (call("echo", text=f"edit {n}"), call("echo", text="fail"))],
        [call("echo", text="progress")] * 9,
        [together(*[call("echo", text="fail")] * 9)],
    ],
    ids=["something new in between", "another error", "within one reply"],
)
async def test_a_failing_call_may_be_repeated(agent, steps):
    model = FakeModel("a/x", *steps, "Done.")
    assert await agent.work(assign(model)) == "Done."
    assert not any("Try something else" in result.text for result in results(model))


async def test_steps_calls_and_output_are_bounded(agent, echo):
    model = FakeModel("a/x", call("echo", text="a"))
    with pytest.raises(ModelError, match=f"{MAX_STEPS} steps"):
        await agent.work(assign(model))
    assert len(model.requests) == MAX_STEPS

    flood = together(call("echo", text="b", times=10**6), *(call("echo", text="b") for _ in range(99)))
    model = FakeModel("a/x", flood, "Done.")
    await agent.work(assign(model))
    assert echo.heard.count("b") == MAX_CALLS_PER_STEP
    assert len(results(model)) == 100
    assert len(results(model)[0].text) < 25_000
    assert "characters left out" in results(model)[0].text


async def test_a_refusal_is_not_a_finished_task(agent):
    with pytest.raises(ModelError, match="refused"):
        await agent.work(assign(FakeModel("a/x", Reply("No.", ending="refused"))))


def worker(steps, *, refuses_over=None, usage=None):
    """Reads long output `steps` times, and summarises when asked without tools."""
    left = list(range(steps))

    async def step(request, on_output):
        if refuses_over and len(text_of(request)) > refuses_over:
            return ModelError("too_large", "too long")
        if not request.tools:
            return "What happened so far."
        if not left:
            return "Done."
        return replace(call("echo", text=f"{left.pop()} ", times=1500), usage=usage)

    return FakeModel("a/x", step)


async def test_a_long_conversation_continues_from_a_summary_before_it_overflows(agent):
    model = worker(12)
    assignment = assign(model, limits=Limits(context=8_000, output=2_000))
    assert await agent.work(assignment) == "Done."
    assert max(len(text_of(request)) for request in model.requests) < 6_000 * 3
    opening = model.requests[-1].messages[0].text
    assert "What happened so far." in opening
    assert opening.endswith("Fix the bug.")
    assert "summary" in assignment.run.notes[0]


async def test_reported_usage_counts_where_it_is_more_than_the_estimate(agent):
    model = worker(1, usage=Usage(input_tokens=99_000))
    await agent.work(assign(model, events=(events := [])))
    assert [bool(request.tools) for request in model.requests] == [True, False, True]
    states = [(event.phase, event.state) for event in events if event.type == "member_changed"]
    assert states[1:4] == [("summary", "running"), ("summary", "ok"), ("implement", "running")]


async def test_a_request_refused_as_too_large_continues_from_a_summary(agent):
    model = worker(12, refuses_over=7_000)
    assert await agent.work(assign(model)) == "Done."
    assert "What happened so far." in model.requests[-1].messages[0].text


async def test_a_task_that_is_too_large_alone_fails_at_once(agent):
    model = worker(1, refuses_over=10)
    with pytest.raises(ModelError, match="too long"):
        await agent.work(assign(model))
    assert len(model.requests) == 1


async def test_the_next_turn_answers_calls_that_a_cancel_left_open(agent, autojump_clock):
    history = History()
    model = FakeModel("a/x", together(call("echo", text="a"), call("echo", text="hang")), "Done.")
    with trio.move_on_after(5):
        await agent.work(assign(model), history)
    await agent.work(assign(model, prompt="Go on."), history)
    assert [result.text for result in results(model)] == ["a", "Interrupted before it finished."]
    assert model.requests[-1].messages[-1] == UserMessage("Go on.")


async def test_another_model_gets_the_history_as_plain_text(agent):
    history = History()
    signed = replace(call("echo", text="clue"), native={"signature": "s"})
    await agent.work(assign(FakeModel("a/x", signed, "Found it.")), history)
    other = FakeModel("b/y", "Done.")
    await agent.work(assign(other, prompt="Now test it."), history)
    [opening] = other.requests[0].messages
    assert all(text in opening.text for text in ("Fix the bug.", "clue", "Found it.", "Now test it."))
