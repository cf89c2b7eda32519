import json

import pytest

from moot.faces.host.queue import QueueLimits
from moot.faces.mcp import consent
from moot.faces.mcp import handlers as tool_handlers
from support.arenas import calc_repo
from support.mcp_clients import PROTOCOLS, User, call, connected, give_up

pytestmark = pytest.mark.parametrize("mode", PROTOCOLS)


def arenas_are_on(config):
    return json.loads(config.read_text())["modes"]["arena"].get("enabled", False)


async def test_the_user_is_shown_the_plan_once(project, config, mode):
    user = User("accept")
    async with connected(project, config, yes=False, mode=mode, user=user) as client:
        results = [await call(client, "council", question=question) for question in ("Safe?", "Fast?")]
    assert [result["status"] for result in results] == ["ok", "ok"]
    assert not any("joined" in note for note in results[0]["notes"])
    (question,) = user.questions
    assert "Members: mock/a, mock/b, mock/c" in question
    assert "Text goes to: 127.0.0.1" in question


@pytest.mark.parametrize("action", ["decline", "cancel"])
async def test_a_no_calls_no_model(project, config, panel, mode, action):
    async with connected(project, config, yes=False, mode=mode, user=User(action)) as client:
        result = await call(client, "council", question="Safe?")
    assert (result["status"], panel.asked) == ("approval_required", [])
    assert "said no" in result["message"]


async def test_a_client_that_cannot_ask_is_told_how_to_approve(project, config, panel, mode):
    async with connected(project, config, yes=False, mode=mode) as client:
        result = await call(client, "council", question="Safe?")
    assert (result["status"], panel.asked) == ("approval_required", [])
    assert all(way in result["message"] for way in ("--yes", "elicitation", "terminal"))
    assert result["plan"]["members"] == ["mock/a", "mock/b", "mock/c"]


async def test_a_question_outlives_the_call_that_was_to_put_it(project, config, panel, mode):
    user = User("away", "accept")
    async with connected(project, config, yes=False, mode=mode, user=user) as client:
        await give_up(client, "council", lambda: user.questions, question="Safe?")
        assert (await call(client, "council", question="Safe?"))["status"] == "ok"
    assert panel.reviewers == ["a", "b", "c"]


async def test_run_result_puts_the_question_of_a_run_that_was_queued(
    project, config, panel, mode, monkeypatch
):
    panel.held, user, one_at_a_time = {"c"}, User("accept", "accept"), QueueLimits(running=1)
    async with connected(project, config, yes=False, limits=one_at_a_time, mode=mode, user=user) as client:
        await give_up(client, "council", lambda: panel.asked, question="Safe?")
        monkeypatch.setattr(tool_handlers, "PREFLIGHT_SECONDS", 0)
        queued = await call(client, "arena", task="Fix it.", enableIfDisabled=True, waitSeconds=0)
        assert (queued["status"], len(user.questions)) == ("running", 1)
        panel.held.clear()
        assert (await call(client, "run_result", runId=queued["runId"]))["status"] == "ok"
    assert "Start this arena" in user.questions[1]


async def test_a_question_that_nobody_answers_frees_its_run(project, config, panel, mode, monkeypatch):
    monkeypatch.setattr(consent, "MAX_ANSWER_SECONDS", 0.2)
    user, ended = User("away"), []
    async with connected(project, config, yes=False, mode=mode, user=user, on_result=ended.append) as client:
        # A client that puts the question itself waits for its user, however the run ends.
        await give_up(client, "council", lambda: ended, question="Safe?")
        result = await call(client, "run_result", runId=ended[0].run_id)
    assert (result["status"], panel.asked) == ("approval_required", [])
    assert "said no" not in result["message"]


async def test_yes_gives_no_trust_and_the_user_can(project, config, provider, mode):
    config.rename(project / "moot.json")
    async with connected(project, mode=mode) as client:
        refused = await call(client, "council", question="Safe?")
    assert (refused["status"], provider.connections) == ("approval_required", 0)
    assert "--trust-project" in refused["message"]

    user = User("accept", "accept")
    async with connected(project, yes=False, mode=mode, user=user) as client:
        assert (await call(client, "council", question="Safe?"))["status"] == "ok"
    assert [question.split()[0] for question in user.questions] == ["Trust", "Start"]


async def test_turning_arenas_on_is_put_to_the_user_in_spite_of_yes(project, config, mode):
    user = User("decline", "accept")
    async with connected(project, config, mode=mode, user=user) as client:
        declined = await call(client, "arena", task="Fix it.", enableIfDisabled=True)
        assert (declined["status"], arenas_are_on(config)) == ("approval_required", False)
        accepted = await call(client, "arena", task="Fix it.", enableIfDisabled=True)
    assert (accepted["status"], arenas_are_on(config)) == ("ok", True)
    assert f"Turns arenas on in: {config}" in user.questions[0]


async def test_a_campaign_asks_the_user_too_before_it_turns_arenas_on(tmp_path, config, mode):
    user = User("decline")
    async with connected(calc_repo(tmp_path / "repo"), config, mode=mode, user=user) as client:
        declined = await call(client, "campaign", tasks=["Fix it."], enableIfDisabled=True)
    assert (declined["status"], arenas_are_on(config)) == ("approval_required", False)
    assert f"Turns arenas on in: {config}" in user.questions[0]


async def test_an_earlier_approval_does_not_let_a_model_turn_arenas_on_again(project, config, mode):
    off = config.read_text()
    async with connected(project, config, mode=mode) as client:
        assert (await call(client, "arena", task="Fix it.", enableIfDisabled=True))["status"] == "ok"
    config.write_text(off)
    async with connected(project, config, yes=False, mode=mode) as client:
        result = await call(client, "arena", task="Fix it.", enableIfDisabled=True)
    assert (result["status"], config.read_text()) == ("approval_required", off)


@pytest.mark.parametrize(
    "filled", [{}, {"approve": False}, {"approve": "true"}, {"approve": 1}, {"ok": True}]
)
@pytest.mark.parametrize("question", ["Trust", "Start"])
async def test_accepting_a_form_without_saying_yes_gives_nothing(
    project, config, panel, mode, filled, question
):
    if question == "Trust":
        config.rename(project / "moot.json")
        config = None
    user = User(filled, filled)
    async with connected(project, config, yes=False, mode=mode, user=user) as client:
        statuses = [(await call(client, "council", question="Safe?"))["status"] for _ in range(2)]
    assert (statuses, panel.asked) == (["approval_required"] * 2, [])
    assert [asked.split()[0] for asked in user.questions] == [question] * 2
