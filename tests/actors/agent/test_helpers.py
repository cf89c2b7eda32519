import trio

from moot_actors.agent.builtin import TASK_PARALLEL, HelperArguments
from moot_actors.calls.model import ModelError
from support.agents import assign
from support.models import FakeModel


async def test_helpers_work_side_by_side_and_one_failing_costs_only_its_own_answer(autojump_clock):
    async def helper(request, on_output):
        task = request.messages[0].text
        await trio.sleep({"hang": 10**6, "error": 100}.get(task, 400))
        return {"error": ModelError("auth", "bad key"), "crash": KeyError("bug")}.get(task, "Found it.")

    events = []
    assignment = assign(FakeModel("a/x", helper), events=events)
    with assignment.deadline:
        answer = await TASK_PARALLEL.use(
            HelperArguments(tasks=["hang", "error", "crash", "fine"]), assignment
        )
    assert answer.split("\n\n") == [
        "Helper 1:\n[Failed: it ran out of time]",
        "Helper 2:\n[Failed: bad key]",
        "Helper 3:\n[Failed: KeyError: 'bug']",
        "Helper 4:\nFound it.",
    ]
    assert trio.current_time() - assignment.run.began == 600
    assert len(assignment.run.notes) == 3
    last = {event.member: event.state for event in events if event.type == "member_changed"}
    assert last == {"Helper 1": "timeout", "Helper 2": "error", "Helper 3": "error", "Helper 4": "ok"}
