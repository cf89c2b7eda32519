import pytest

from moot.scripted.script import Answer, Call
from moot_actors.calls.model import Usage
from support.product import moot_json

COUNCIL = Call("council", {"question": "Sound?", "context": "VALUE = 1"})
HELPERS = Call("task_parallel", {"tasks": ["Where is A?", "Where is B?"]})
ENABLING = Call("arena", {"task": "Plan it", "enableIfDisabled": True})


def answers(result):
    return [entry.text for entry in result.transcript if entry.role == "result"]


async def test_helpers_wait_for_the_council_that_the_user_asked_for(scene):
    result = await scene.run("Ask the council about app.py", HELPERS, COUNCIL, HELPERS)
    refused, report, helped = answers(result)
    assert "Call council first" in refused
    assert "found a flaw" in report
    assert helped == "Helper 1:\nAnswer to Where is A?\n\nHelper 2:\nAnswer to Where is B?"
    assert scene.local.requests[-2].tools == ("read", "search")


async def test_helpers_are_allowed_otherwise_and_a_skipped_council_is_disclosed(scene):
    assert "Answer to" in answers(await scene.run("Look around", HELPERS))[0]
    assert "did not call it" in (await scene.run("Ask the council")).notes[0]


async def test_a_nested_run_counts_in_the_cost(scene):
    events = []
    result = await scene.run("Go", COUNCIL, on_event=events.append)
    assert [(run.tool, run.status) for run in result.nested_runs] == [("council", "ok")]
    assert result.cost.calls == len(scene.local.requests + scene.cloud.requests)
    assert result.cost.usd > 0
    assert {event.run_id for event in events} == {result.run_id}
    assert "review" in {event.phase for event in events if event.type == "member_changed"}


async def test_a_nested_run_gets_only_what_is_left_under_the_spend_cap(scene):
    scene.configure(local_models=("a",), modes={"budget": {"maxSpendUsd": 1}})
    costly = Answer(tool_calls=[COUNCIL], usage=Usage(input_tokens=999_900))
    result = await scene.run("Go", costly, model="cloud/big")
    assert (result.status, result.nested_runs[0].status) == ("spend_exhausted", "spend_exhausted")
    assert len(scene.cloud.requests) == 1


async def test_a_nested_refusal_or_wrong_argument_goes_back_to_the_agent(scene):
    result = await scene.run("Go", Call("arena", {"task": "Plan it"}), Call("council", {"question": " "}))
    assert result.status == "ok"
    assert "disabled" in answers(result)[0]
    assert "question is empty" in answers(result)[1]


@pytest.mark.parametrize("agrees", [True, False])
async def test_the_user_is_asked_before_the_arena_is_turned_on(scene, agrees):
    result = await scene.run("Go", ENABLING, approve=lambda request: agrees or request.kind != "action")
    assert scene.settings["modes"]["arena"].get("enabled", False) == agrees
    assert len(result.nested_runs) == agrees


def test_yes_does_not_answer_for_the_user(scene):
    scene.configure(autonomous=False)
    scene.steps = [ENABLING, Call("write", {"path": "new", "content": ""})]
    code, result = moot_json("run", "Go", "--yes", "--config", scene.config, cwd=scene.project)
    assert code == 3
    assert sum("not given permission" in note for note in result["notes"]) == 2
    assert scene.settings["modes"]["arena"] == {}
    assert not (scene.project / "new").exists()
