"""A campaign that takes tasks while it runs."""

import asyncio
import re
import sqlite3

import pytest
import trio

import moot
from support.campaigns import subjects
from support.hosting import CONFIG, Player, bash, open_host, small_repo
from support.repos import commit

OPTIONS = {"branch": "bot", "adaptive": True, "verify": ["true"]}
OPEN = moot.CampaignRequest(keep_open=True, **OPTIONS)


def do_as_told(request):
    """A task that says `Add NAME` gets a module of that name. Any other gets a question."""
    named = re.search(r"^Add (\w+)$", request.messages[0].text, re.M)
    return (
        bash(f"echo 'import {named[1]}' >> app.py; echo 'X = 1' > {named[1]}.py")
        if named
        else "QUESTION: Which?"
    )


def worker():
    return Player("my/a", do_as_told)


async def until(handle, task_id, state):
    async for event in handle:
        if isinstance(event, moot.TaskChanged) and (event.task_id, event.state) == (task_id, state):
            return event
    pytest.fail((await handle.result()).message)


async def test_tasks_are_added_answered_and_taken_once(tmp_path):
    repo = small_repo(tmp_path)
    async with open_host(repo) as runtime:
        campaign = runtime.start(OPEN, members=[worker()])
        vague = moot.CampaignTask(id="vague", task="Improve it")
        assert await campaign.add(vague) == "vague"
        assert await campaign.add({"task": "Add second", "after": "vague"}) == "2"
        assert (await until(campaign, "vague", "needs_answer")).questions == ["Which?"]
        await until(campaign, "2", "blocked")
        await campaign.answer("vague", "Add first")
        assert (await until(campaign, "2", "landed")).commit
        await campaign.add(vague)
        for task, cause in [
            ({"id": "vague", "task": "Something else"}, "has landed"),
            ({"task": "Add third", "after": "nothing"}, "no task has that id"),
            ({"task": "Add third", "verify": "touch /tmp/x"}, "did not approve"),
            (" ", "not valid"),
        ]:
            with pytest.raises(moot.UsageError, match=cause):
                await campaign.add(task)
        campaign.close()
        result = await campaign.result()
        with pytest.raises(moot.UsageError, match="has ended"):
            await campaign.add("Add third")
    assert (result.status, [task.id for task in result.tasks]) == ("ok", ["vague", "2"])
    assert subjects(repo, "bot") == ["Improve it", "Add second"]


async def test_adding_to_a_campaign_that_is_refused_raises_with_the_reason(tmp_path):
    async with open_host(tmp_path) as runtime:
        with pytest.raises(moot.UsageError, match="git"):
            await runtime.start(OPEN, members=[worker()]).add("Add first")
        with pytest.raises(moot.UsageError, match="Only a campaign"):
            await runtime.start(moot.AgentRequest(text="Go."), model=worker()).add("Add first")


def test_an_async_iterable_is_read_on_the_callers_loop_as_far_as_there_is_room(tmp_path):
    repo, landed, landed_when_read = small_repo(tmp_path), [], []

    def on_event(event):
        if isinstance(event, moot.TaskChanged) and event.state == "landed":
            landed.append(event.task_id)

    async def tasks():
        for task in ("Add first", 42, "Add second", "Add third"):
            await asyncio.sleep(0)
            landed_when_read.append(len(landed))
            yield task

    async def main():
        async with moot.open_asyncio_runtime(CONFIG, project=repo, approve=moot.approve_all) as runtime:
            return await runtime.campaign(tasks(), members=[worker()], on_event=on_event, **OPTIONS)

    result = asyncio.run(main())
    assert (landed, landed_when_read) == (["1", "2", "3"], [0, 0, 0, 1])
    assert (result.status, result.older_tasks) == ("incomplete", {"failed": 1})
    assert any("was left out (42)" in note for note in result.notes)


async def test_an_iterable_that_raises_stops_the_campaign_which_resumes_with_another(tmp_path):
    repo, members = small_repo(tmp_path), [worker()]

    async def tasks(*names, error=None):
        for name in names:
            yield {"id": name, "task": f"Add {name}"}
        if error:
            raise error

    async with open_host(repo) as runtime:
        first = await runtime.campaign(tasks("first", error=OSError("no broker")), members=members, **OPTIONS)
        second = await (await runtime.resume(first.run_id, members=members, tasks=tasks("first"))).result()
        third = await (await runtime.resume(first.run_id, members=members, tasks=tasks("second"))).result()
    assert (first.status, first.stopped) == ("incomplete", "The iterable of tasks raised OSError: no broker")
    assert (second.status, third.status, subjects(repo, "bot")) == ("ok", "ok", ["Add first", "Add second"])


def test_a_queue_keeps_only_its_latest_tasks_in_its_report_and_its_journal(tmp_path, home, monkeypatch):
    monkeypatch.setattr("moot.modes.campaign.agenda.MAX_ENDED_TASKS_KEPT", 1)
    repo, members = small_repo(tmp_path), [worker()]
    with moot.open_blocking_runtime(CONFIG, project=repo, approve=moot.approve_all) as runtime:
        campaign = runtime.start(OPEN, members=members)
        for task in ("Improve it", "Add a", "Improve it more", "Add b", "Add c"):
            campaign.add(task)
        campaign.close()
        first = campaign.result()
        campaign = runtime.resume(first.run_id, members=members)
        assert campaign.add("Add d") == "6"
        campaign.close()
        result = campaign.result()
    assert [(task.id, task.status) for task in result.tasks] == [("3", "needs_answer"), ("6", "landed")]
    assert (result.status, result.older_tasks) == ("incomplete", {"landed": 3, "needs_answer": 1})
    assert subjects(repo, "bot") == ["Add a", "Add b", "Add c", "Add d"]
    store = sqlite3.connect(home / ".local/state/moot/runs.sqlite")
    keys = [key for (key,) in store.execute("SELECT key FROM steps WHERE run_id = ?", (result.run_id,))]
    store.close()
    assert {found[1] for key in keys if (found := re.search(r"(?::|-t)([1-9])$", key))} == {"3", "6"}


async def test_a_check_function_is_called_on_the_combined_tree_and_again_by_a_rebase(tmp_path):
    repo, both_have_started = small_repo(tmp_path), [trio.Event(), trio.Event()]

    class Parallel(Player):
        async def generate(self, request, on_output):
            both_have_started["Set old" in request.messages[0].text].set()
            for event in both_have_started:
                await event.wait()
            return await super().generate(request, on_output)

    def set_value(request):
        is_old = "Set old" in request.messages[0].text
        return bash("echo 'Y = 2' > old.py" if is_old else "echo 'X = 2' > app.py")

    def only_one_is_two(patch):
        return "both are 2" if "2" in patch.read("app.py") and "2" in patch.read("old.py") else None

    async with open_host(repo) as runtime:
        options = {**OPTIONS, "verify": ["true", only_one_is_two], "parallel": 2}
        result = await runtime.campaign(
            ["Set app", "Set old"], members=[Parallel("my/a", set_value)], **options
        )
        commit(repo, {"README": "Hello\n"})
        without = await runtime.rebase(result.run_id)
        rebased = await runtime.rebase(result.run_id, verify=[only_one_is_two])
    assert sorted(task.status for task in result.tasks) == ["failed", "landed"]
    assert "both are 2" in next(task for task in result.tasks if task.status == "failed").model_dump_json()
    assert (without.status, rebased.status) == ("checks_unavailable", "ok")
