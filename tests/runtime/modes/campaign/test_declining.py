"""Contestants that ask a question, or say that the task is already done."""

import time

import pytest

import moot
from moot.reports.terminal import to_terminal
from moot.scripted import Hang, Status
from moot.scripted.script import Answer
from support.campaigns import CHECK, PASSING, adding, statuses, subjects
from support.product import moot_json, run_moot
from support.repos import write
from support.serving import PATIENCE, serving

VAGUE = "Make it better\nSAY: **QUESTION:** Faster, or smaller?"
DONE = "Define NAMES\nSAY: ALREADY DONE: shared.py defines it."


async def test_questions_and_warnings_reach_the_first_screen(scene):
    warned = adding("a") + "\nSAY: I added the module. Its test has never been run."
    result = await scene.run(warned, VAGUE, {"task": adding("b"), "after": 2})

    assert statuses(result) == ["landed", "needs_answer", "blocked"]
    assert result.tasks[1].questions == ["Faster, or smaller?"]
    for report in (to_terminal(result, colour=False), moot.render(result), moot.render(result, "html")):
        assert "Faster, or smaller?" in report
        assert "Its test has never been run." in report


async def test_a_confirmed_claim_lets_later_tasks_run(scene):
    result = await scene.run(DONE, {"task": adding("a"), "after": 1})

    assert (result.status, statuses(result)) == ("ok", ["already_done", "landed"])
    assert subjects(scene.repo, result.branch) == ["Add a"]


@pytest.mark.parametrize(
    "found",
    [
        {"ruling": "wrong"},
        {"ruling": "unsure"},
        {"ruling": "right", "requirements": [{"text": "It is exported.", "met": False}]},
    ],
)
async def test_a_claim_that_the_examiner_does_not_confirm_is_a_failure(scene, found):
    scene.crew.examine = lambda request: found
    result = await scene.run(DONE)

    assert statuses(result) == ["failed"]
    assert "says that it is already done, but the examiner did not confirm it" in result.tasks[0].reason


async def test_a_refuted_claim_gets_a_round_of_repair(scene):
    def script(request):
        if "bash" in request.tools and "Not met: Module a exists." not in request.text:
            return Answer("ALREADY DONE: it is in shared.py.")
        return scene.crew(request)

    rulings = iter([{"ruling": "wrong", "requirements": [{"text": "Module a exists.", "met": False}]}])
    scene.server.script, scene.crew.examine = script, lambda request: next(rulings, {"ruling": "right"})
    scene.configure(arena={"enabled": True, "verify": [CHECK], "repairRounds": 1})

    assert statuses(await scene.run(adding("a"))) == ["landed"]


async def arena(scene, task, **options):
    async with scene.runtime() as runtime:
        return await runtime.arena(task, mode="implement", **options)


async def test_a_lone_arena_shows_the_question(scene):
    result = await arena(scene, VAGUE)

    assert (result.status, result.declined) == ("no_winner", "needs_answer")
    assert "Question: Faster, or smaller?" in to_terminal(result, colour=False)
    assert "Question: Faster, or smaller?" in moot.render(result)


async def test_failing_acceptance_tests_refute_a_claim(scene, tmp_path):
    write(tmp_path, {"test_hidden.py": PASSING.format("import missing")})
    result = await arena(scene, DONE, acceptance=[f"{tmp_path / 'test_hidden.py'}:test_hidden.py"])

    assert result.declined is None
    assert "the acceptance tests fail on the base" in result.message


async def test_an_examiner_that_cannot_read_the_code_confirms_nothing(scene):
    scene.server.script = lambda request: (
        Status(400) if "examination" in request.tools else scene.crew(request)
    )
    result = await arena(scene, DONE)

    assert result.declined is None
    assert "it was not examined" in result.message


def test_the_report_can_be_read_while_the_campaign_runs(scene):
    scene.server.script = lambda request: Hang() if "Add slow" in request.text else scene.crew(request)
    with serving(scene.repo, scene.file, "--yes") as server:
        run_id = server.submit("campaign", tasks=[VAGUE, adding("slow")])
        deadline = time.monotonic() + PATIENCE
        while "Faster" not in (page := server.client.get(f"/v1/runs/{run_id}/report").text):
            assert time.monotonic() < deadline, page
            time.sleep(0.1)
        running = run_moot("show", run_id, cwd=scene.repo)
        _, as_json = moot_json("show", run_id, cwd=scene.repo)
        server.kill()
    interrupted = run_moot("show", run_id, cwd=scene.repo).stdout

    assert (running.returncode, running.stdout.splitlines()[0]) == (1, "# Campaign: still running")
    assert "Faster, or smaller?" in running.stdout
    assert (as_json["status"], as_json["soFar"]["tasks"][0]["status"]) == ("running", "needs_answer")
    assert "Faster, or smaller?" in interrupted
    assert f"moot resume {run_id}" in interrupted


async def test_a_question_is_passed_on_when_a_rival_writes_a_patch(scene):
    def script(request):
        is_contestant = "bash" in request.tools
        return Answer("QUESTION: Which a?") if is_contestant and request.model == "b" else scene.crew(request)

    scene.server.script = script
    result = await scene.run(adding("a"), adaptive=False)

    assert statuses(result) == ["landed"]
    assert "A contestant asked: Which a?" in to_terminal(result, colour=False)
