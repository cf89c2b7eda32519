"""`moot.render` takes whatever a runtime's methods return."""

import json

import pytest
import trio

import moot
from support.hosting import Player, bash, open_host, small_repo
from support.models import FakeModel, hang


async def test_an_unfinished_council_is_rendered_as_its_state(tmp_path):
    async with open_host(tmp_path) as runtime:
        members = [FakeModel("p/a", hang), FakeModel("p/b", hang)]
        handle = runtime.start(moot.CouncilRequest(question="Safe?"), members=members)
        async for event in handle:
            if isinstance(event, moot.MemberChanged):
                break
        shown = await runtime.show(handle.run_id)
    assert isinstance(shown, moot.UnfinishedRun)
    for format in ("markdown", "html"):
        assert "has no result: it is running" in moot.render(shown, format)
    assert json.loads(moot.render(shown, "json"))["status"] == "running"
    with pytest.raises(moot.UsageError, match="UnfinishedRun has no sarif format"):
        moot.render(shown, "sarif")


async def test_a_running_campaign_is_rendered_as_its_report_so_far(tmp_path):
    async with open_host(small_repo(tmp_path)) as runtime:
        request = moot.CampaignRequest(name="Desk", keep_open=True, verify=["true"])
        handle = runtime.start(request, members=[Player("my/a"), Player("my/b")])
        async for event in handle:
            if isinstance(event, moot.RunStarted):
                break
        with trio.fail_after(60):
            while (shown := await runtime.show(handle.run_id)).so_far is None:  # noqa: ASYNC110
                await trio.sleep(0.05)
    assert moot.render(shown) == moot.render(shown.so_far)


async def test_the_results_of_other_operations_are_rendered(tmp_path):
    async with open_host(small_repo(tmp_path)) as runtime:
        run = await runtime.run("Set X.", model=Player("my/a", bash("echo 'X = 2' > app.py")))
        transcript, diff = await runtime.show(run.run_id, transcript="1"), await runtime.diff(run.run_id)
        ledger, runs, undone = await runtime.ledger(), await runtime.runs(), await runtime.undo()
    for format in ("markdown", "html"):
        assert "X = 2" in moot.render(transcript, format)
        assert "my/a" in moot.render(ledger, format)
        assert "app.py" in moot.render(undone, format)
    assert "+X = 2" in json.loads(moot.render(diff, "json"))["patch"]
    for result in (diff, runs[0]):
        with pytest.raises(moot.UsageError, match=r"has no markdown format\. Use json"):
            moot.render(result)
    with pytest.raises(moot.UsageError, match="not a list"):
        moot.render(runs)
