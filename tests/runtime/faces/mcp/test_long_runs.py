"""Runs that take longer than their callers will wait."""

from datetime import UTC, datetime, timedelta

import pytest
import trio

from moot.faces.host.queue import QueueLimits
from moot.faces.mcp import handlers as tool_handlers
from moot.faces.mcp.pending import FRESH_FOR, is_worth_joining
from moot_actors.kernel.results import Cost, RunResult
from support.mcp_clients import PROTOCOLS, Progress, call, complaint, connected, give_up
from support.product import write_config


@pytest.mark.parametrize("run_store", [True, False])
async def test_past_the_wait_the_run_goes_on_and_is_fetched_by_id(
    project, config, provider, panel, run_store
):
    write_config(config, provider, modes={"runStore": run_store})
    panel.held = {"c"}
    async with connected(project, config) as client:
        reply = await client.call_tool("council", {"question": "Safe?", "waitSeconds": 0})
        run_id = reply.structured_content["runId"]
        assert reply.structured_content["status"] == "running"
        assert f'run_result with runId "{run_id}"' in reply.content[0].text
        assert (await call(client, "run_result", runId=run_id, waitSeconds=0.05))["status"] == "running"
        panel.held.clear()
        result = await call(client, "run_result", runId=run_id)
        assert result["status"] == "ok"
        assert await call(client, "run_result", runId=run_id) == result
    assert panel.reviewers == ["a", "b", "c"]


@pytest.mark.parametrize("mode", PROTOCOLS)
async def test_a_call_that_was_given_up_is_repeated_without_paying_twice(project, config, panel, mode):
    panel.held = {"c"}
    async with connected(project, config, mode=mode) as client:
        await give_up(client, "council", lambda: len(panel.asked) == 3, question="Safe?")
        panel.held.clear()
        joined = await call(client, "council", question="Safe?", waitSeconds=30)
        assert (joined["status"], panel.reviewers) == ("ok", ["a", "b", "c"])
        assert "joined that run" in joined["notes"][-1]
        # Its result has now been handed over, so the same words mean that another council is wanted.
        again = await call(client, "council", question="Safe?")
    assert again["runId"] != joined["runId"]
    assert len(panel.reviewers) == 6


async def test_equal_calls_at_once_share_a_run_and_others_do_not(project, config, panel):
    runs = []

    async def ask(context):
        runs.append((context, (await call(client, "council", question="Safe?", context=context))["runId"]))

    async with connected(project, config) as client, trio.open_nursery() as nursery:
        for context in ("one", "one", "one", "two"):
            nursery.start_soon(ask, context)
    assert len(set(runs)) == len({run_id for _, run_id in runs}) == 2
    assert len(panel.reviewers) == 6


def test_only_a_fresh_result_that_was_paid_for_is_worth_joining():
    now = datetime.now(UTC)
    hour = timedelta(hours=1)

    def worth(status="ok", calls=3, ended=now):
        fields = {"cost": Cost(calls=calls), "started_at": ended - hour, "duration_ms": 3_600_000}
        return is_worth_joining(
            RunResult(run_id="r", tool="council", status=status, message="", **fields), now
        )

    assert worth()
    assert worth("incomplete")
    assert not worth("cancelled")
    assert not worth("dirty_worktree", calls=0)
    assert not worth(ended=now - FRESH_FOR)


async def test_run_cancel_returns_what_the_run_had(project, config, panel):
    panel.held, progress = {"c"}, Progress()
    async with connected(project, config) as client:
        await give_up(client, "council", lambda: progress.says("a review ok"), progress, question="Safe?")
        run_id = progress[0][1].split()[1]
        result = await call(client, "run_cancel", runId=run_id)
        assert await call(client, "run_cancel", runId=run_id) == result
    statuses = {member["id"]: member["status"] for member in result["members"]}
    assert (result["status"], statuses["mock/a"], statuses["mock/c"]) == ("cancelled", "ok", "cancelled")


async def test_after_a_restart_a_repeated_call_joins_the_resumed_run(project, config, panel):
    panel.held, progress = {"c"}, Progress()

    def two_have_answered():
        return progress.says("a review ok") and progress.says("b review ok") and len(panel.asked) == 3

    async with connected(project, config) as client:
        await give_up(client, "council", two_have_answered, progress, question="Safe?")
    panel.held.clear()
    async with connected(project, config) as client:
        result = await call(client, "council", question="Safe?")
    assert (result["status"], result["runId"]) == ("ok", progress[0][1].split()[1])
    assert panel.reviewers == ["a", "b", "c", "c"]


async def test_a_quiet_run_still_sends_progress(project, config, panel, monkeypatch):
    monkeypatch.setattr(tool_handlers, "HEARTBEAT_SECONDS", 0.01)
    panel.held, progress = {"a", "b", "c"}, Progress()

    def beats():
        return sum(message.endswith("is running") for _, message in progress)

    async with connected(project, config) as client:
        await give_up(client, "council", lambda: beats() >= 5, progress, question="Safe?")
    assert not progress.says("review ok")


async def test_a_queued_run_is_running_to_its_caller_and_a_full_queue_is_an_error(
    project, config, panel, monkeypatch
):
    monkeypatch.setattr(tool_handlers, "PREFLIGHT_SECONDS", 0)
    panel.held = {"c"}
    async with connected(project, config, limits=QueueLimits(running=1, queued=1)) as client:
        await call(client, "council", question="First?", waitSeconds=0)
        second = await call(client, "council", question="Second?", waitSeconds=0)
        assert second["status"] == "running"
        assert "waiting for its turn" in second["message"]
        assert "queue is full" in await complaint(client, "council", question="Third?")
        panel.held.clear()
        await call(client, "run_result", runId=second["runId"])
        assert (await call(client, "council", question="Third?"))["status"] == "ok"


async def test_the_same_call_about_a_changed_file_does_not_join_the_older_run(project, config, panel):
    panel.held = {"c"}
    async with connected(project, config) as client:
        ids = []
        for text in ("x = 1", "x = 1", "x = 2"):
            (project / "a.py").write_text(text)
            ids.append(
                (await call(client, "council", question="Safe?", files=["a.py"], waitSeconds=0))["runId"]
            )
        listed = await call(client, "runs", limit=5)
    assert ids[0] == ids[1] != ids[2]
    assert [run["runId"] for run in listed["runs"]] == [ids[2], ids[0]]
