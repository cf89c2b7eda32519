"""What a campaign shows, and refuses, before it calls any model."""

import json

import pytest

import moot
from moot.scripted import ScriptedProvider
from support.campaigns import Crew, campaign_config, campaign_repo
from support.mcp_clients import User, call, connected
from support.product import moot_json
from support.serving import serving

LIST = "## Tasks\n- [ ] Round totals\n- [ ] Add a tip\n- Keep the API\n## Out of scope\n- Drop tables\n"
SHOWN = ["1. Round totals", "2. Add a tip"]


@pytest.fixture
def project(tmp_path):
    with ScriptedProvider(Crew()) as server:
        (tmp_path / "moot.json").write_text(json.dumps(campaign_config(server)))
        (tmp_path / "tasks.md").write_text(LIST)
        yield campaign_repo(tmp_path)
    assert server.requests == []


async def test_the_approval_lists_the_tasks_that_will_run(project):
    asked = []
    async with moot.open_runtime(
        project.parent / "moot.json", project=project, approve=asked.append
    ) as runtime:
        result = await runtime.campaign("../tasks.md")

    assert [line for line in asked[0].details if line.startswith("Task ")] == [
        f"Task {each}" for each in SHOWN
    ]
    assert (result.status, result.plan.tasks) == ("approval_required", SHOWN)
    assert any(note.endswith("only context: 4.") for note in result.notes)
    assert "Round totals" in moot.render(result)


def test_the_plan_has_the_tasks_over_http_and_a_long_context_is_refused(project):
    with serving(project, project.parent / "moot.json") as server:
        waiting = server.result(server.submit("campaign", markdown=LIST))
        refused = server.result(server.submit("campaign", markdown="word " * 5_000 + "\n\n- [ ] Round\n"))
    assert (waiting["status"], waiting["plan"]["tasks"]) == ("approval_required", SHOWN)
    assert refused["status"] == "context_rejected"


@pytest.mark.parametrize(
    ("last", "context"),
    [
        ({"task": "Round", "context": "x" * 24_001}, ""),
        ({"task": "Round", "context": "😀" * 7_000}, "x" * 12_000),
        ({"task": "Round\n" + "x" * 130_000}, ""),
    ],
    ids=["its context", "with the campaign's context", "its text"],
)
async def test_a_later_task_that_cannot_fit_is_refused_before_any_work(project, last, context):
    config = project.parent / "moot.json"
    async with moot.open_runtime(config, project=project, approve=moot.approve_all) as runtime:
        result = await runtime.campaign(
            ["Add a", {"task": "Add b", "context": "x" * 8_000}, last], context=context
        )
    assert (result.status, result.message.startswith("Task 3: ")) == ("context_rejected", True)


async def test_an_mcp_client_is_shown_the_tasks_and_a_long_context_is_refused(project):
    user, tasks = User("decline"), ["Round totals", "Add a tip"]
    async with connected(project, project.parent / "moot.json", yes=False, user=user) as client:
        await call(client, "campaign", tasks=tasks)
        refused = await call(client, "campaign", tasks=tasks, context="word " * 5_000)
    (question,) = user.questions
    assert "Task 1. Round totals\nTask 2. Add a tip" in question
    assert refused["status"] == "context_rejected"


def test_prose_that_no_task_has_room_for_is_refused(project):
    (project.parent / "tasks.md").write_text("word " * 20_000 + "\n\n" + "- [ ] Round\n" * 900)
    _, result = moot_json("campaign", "../tasks.md", "--yes", "--config", "../moot.json", cwd=project)
    assert (result["status"], "the limit is 24,000" in result["message"]) == ("context_rejected", True)
