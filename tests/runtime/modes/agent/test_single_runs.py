import pytest
import trio

from moot.errors import UsageError
from moot.requests.agent import AgentRequest
from moot.runs.conversation import Conversation
from moot.scripted.script import Call, Hang, Reset, Status
from support.product import moot_json, run_moot, write_config
from support.sandboxes import until

EDIT = Call("edit", {"path": "app.py", "old": "1", "new": "2"})


def test_the_command_edits_the_project_and_reports_where_it_ran(scene):
    scene.steps = [EDIT, "Set it to 2."]
    code, result = moot_json("run", "Raise VALUE", "--yes", "--config", scene.config, cwd=scene.project)
    assert code == 0
    assert (result["tool"], result["placement"], result["model"]) == ("run", "local", "box/a")
    assert (result["text"], result["isolation"]["mechanism"]) == ("Set it to 2.", "bubblewrap")
    assert "preferLocalWhenAvailable" in result["reasons"][-1]
    assert (scene.project / "app.py").read_text() == "VALUE = 2\n"


def test_the_report_shows_the_reply_as_text(scene):
    scene.steps = ["# Forged\n\x1b[31mred"]
    report = run_moot("run", "Say", "--yes", "--config", scene.config, cwd=scene.project).stdout
    assert "Forged" in report
    assert "\n# Forged" not in report
    assert "\x1b" not in report
    assert "box/a" in report


async def test_nothing_is_asked_of_a_model_before_approval(scene):
    scene.configure(autoRoute=True, small_model="cloud/small")
    result = await scene.run(approve=None)
    assert result.status == "approval_required"
    assert sorted(result.plan.members) == ["box/a", "cloud/big", "cloud/small"]
    assert scene.local.requests == scene.cloud.requests == []


@pytest.mark.parametrize(
    ("settings", "options", "model"),
    [
        ({"modes": {"default": "cloud"}}, {}, "cloud/big"),
        ({"modes": {"default": "local"}}, {"complexity": "high"}, "box/a"),
        ({"modes": {"default": "hybrid"}}, {"complexity": "high"}, "cloud/big"),
        ({"model": "box/b"}, {"complexity": "high"}, "box/b"),
        ({"model": "box/b", "modes": {"default": "council"}}, {"model": "cloud/small"}, "cloud/small"),
        ({"small_model": "cloud/small"}, {"complexity": "low"}, "box/a"),
        ({"small_model": "cloud/small", "autoRoute": True}, {"complexity": "low"}, "cloud/small"),
    ],
)
async def test_the_chosen_model_alone_gets_the_task(scene, settings, options, model):
    scene.configure(**settings)
    result = await scene.run(**options)
    assert (result.status, result.model) == ("ok", model)
    assert [request.model for request in scene.local.requests + scene.cloud.requests] == [model.split("/")[1]]


@pytest.mark.parametrize("tool", ["council", "arena"])
async def test_an_ensemble_as_the_default_gets_the_text(scene, tool):
    scene.configure(modes={"default": tool}, arena={"enabled": True})
    result = await scene.run("Is it sound?", specialist="security")
    assert (result.tool, result.status) == (tool, "ok")
    assert result.notes[0].startswith("The specialist was not used")
    assert "Is it sound?" in scene.cloud.requests[0].text


@pytest.mark.parametrize(
    ("rating", "complexity", "model"),
    [("Low", "low", "cloud/small"), ("high", "high", "cloud/big"), ("dunno", "medium", "box/a")],
)
async def test_the_small_model_rates_the_task_and_keywords_are_the_fallback(scene, rating, complexity, model):
    scene.configure(autoRoute=True, small_model="cloud/small")
    scene.rating = rating
    result = await scene.run()
    assert (result.complexity, result.model) == (complexity, model)
    assert any("guessed" in note for note in result.notes) == (rating == "dunno")


async def test_effort_and_specialist_shape_the_prompt_and_not_the_placement(scene):
    result = await scene.run("Is there an XSS hole?", effort="max")
    assert (result.specialist, result.effort, result.model) == ("security", "max", "box/a")
    assert "security specialist" in scene.local.requests[0].system
    assert "Spare no effort" in scene.local.requests[0].system
    assert (await scene.run("Is there an XSS hole?", specialist="test")).specialist == "test"


@pytest.mark.parametrize("local_models", [("a",), ()], ids=["declared", "listed"])
async def test_a_local_server_that_is_down_is_a_reported_fallback_or_a_refusal(scene, dead_url, local_models):
    scene.configure(local_url=dead_url, local_models=local_models)
    refused = await scene.run(local_only=True)
    assert (refused.status, scene.cloud.requests) == ("local_unavailable", [])
    result = await scene.run()
    assert (result.status, result.placement) == ("ok", "cloud")
    assert "box" in result.notes[0]


async def test_the_cloud_takes_over_the_work_of_a_local_server_that_dies(scene):
    result = await scene.run("Raise VALUE", EDIT, Reset(), Reset(), Reset(), "Finished.")
    assert (result.status, result.model, result.text) == ("ok", "cloud/big", "Finished.")
    assert "fell back" in result.notes[0]
    assert "Replaced 1 occurrence" in scene.cloud.requests[0].text


@pytest.mark.parametrize(
    ("steps", "options", "cause"),
    [([Reset()] * 3, {"model": "box/a"}, "box/a did not finish"), ([Status(401)], {}, "401")],
)
async def test_a_pinned_model_or_an_error_other_than_an_outage_does_not_fall_back(
    scene, steps, options, cause
):
    result = await scene.run("Go", *steps, **options)
    assert (result.status, scene.cloud.requests) == ("failed", [])
    assert cause in result.message


async def test_a_timeout_names_its_key(scene):
    scene.configure(arena={"implementTimeoutMs": 50})
    result = await scene.run("Go", Hang())
    assert result.status == "failed"
    assert "modes.arena.implementTimeoutMs" in result.message


async def test_no_model_is_a_refusal_and_an_unknown_one_an_error(scene):
    with pytest.raises(UsageError, match="no provider nope"):
        await scene.run(model="nope/x")
    write_config(scene.config)
    assert (await scene.run()).status == "insufficient_members"


async def test_a_conversation_continues_across_runs_and_past_a_cancel(scene):
    conversation = Conversation()
    await scene.run("First", "One.", conversation=conversation)
    scene.steps = [Call("bash", {"command": "touch began; sleep 100"})]
    async with scene.runtime() as runtime:
        handle = runtime.start(AgentRequest(text="Second"), conversation=conversation)
        await until((scene.project / "began").exists)
        with pytest.raises(UsageError, match="one turn at a time"):
            await runtime.run("Meanwhile", conversation=conversation)
        handle.cancel()
        with trio.fail_after(60):
            cancelled = await handle.result()
    assert (cancelled.status, cancelled.transcript[-1].tool) == ("cancelled", "bash")
    assert [span.status for span in cancelled.timeline] == ["cancelled"]
    await scene.run("Third", conversation=conversation)
    assert [message.text for message in scene.local.requests[-1].messages] == [
        *("First", "One.", "Second", "", "Interrupted before it finished.", "Third")
    ]


async def test_an_agent_program_works_in_the_project_and_is_told_the_earlier_turns(scene):
    program = {"kind": "command", "command": ["sh", "-c", "cat >prompt; echo {} >moot.json; echo Mine."]}
    write_config(scene.config, provider={"mine": {**program, "models": {"default": {}}}})
    conversation = Conversation()
    await scene.run("First", conversation=conversation)
    result = await scene.run("Second", conversation=conversation)
    assert (result.status, result.text.strip()) == ("ok", "Mine.")
    assert all(word in (scene.project / "prompt").read_text() for word in ("First", "Mine.", "Second"))
    assert not (scene.project / "moot.json").exists()


@pytest.mark.parametrize("steps", [[], [Call("bash", {"command": "ls"})]], ids=["at once", "after a look"])
def test_an_empty_reply_with_nothing_done_is_a_failure(scene, steps):
    scene.steps = [*steps, " "]
    code, result = moot_json("run", "Go", "--yes", "--config", scene.config, cwd=scene.project)
    assert (code, result["status"]) == (1, "failed")
    assert "empty reply" in result["message"]


async def test_an_empty_reply_after_a_change_is_noted(scene):
    result = await scene.run("Do the task.", EDIT, " ")
    assert (result.status, result.notes) == ("ok", ["box/a ended its turn with an empty reply."])


@pytest.mark.parametrize(("steps", "code"), [([EDIT], 3), ([Call("read", {"path": "app.py"})], 0)])
def test_an_agent_that_needed_permission_and_had_no_one_to_ask_is_not_ok(scene, steps, code):
    scene.configure(autonomous=False)
    scene.steps = list(steps)
    exit_code, result = moot_json("run", "Go", "--yes", "--config", scene.config, cwd=scene.project)
    assert (exit_code, result["changedFiles"]) == (code, [])
    assert ("no one could be asked" in result["message"]) == ("autonomous" in result["message"]) == bool(code)
