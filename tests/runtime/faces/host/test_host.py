import gc
import json
from collections import Counter
from contextlib import asynccontextmanager

import pytest
import trio

import moot
from moot.errors import UsageError
from moot.faces.host import manager
from moot.faces.host.host import open_host
from moot.faces.host.hosted_run import HostedRun
from moot.faces.host.queue import QueueLimits
from moot.modes.council.job import CouncilJob
from moot.operations import load
from moot.operations.resume import ResumeRequest
from moot.operations.runs import RunsRequest
from moot.requests.agent import AgentRequest
from moot.requests.arena import ArenaRequest
from moot.requests.council import CouncilRequest
from moot.runs.run import Run
from moot.scripted.script import Hang
from moot.scripted.server import ScriptedProvider
from moot.state import store
from moot.state.store import RunConflict, UnknownRun
from moot.state.stored_run import StoredRun
from support.models import review
from support.product import write_config
from support.sandboxes import until
from support.state import new_run

SAFE = CouncilRequest(question="Safe?")
ONE_AT_A_TIME = QueueLimits(running=1)


@pytest.fixture
def hanging():
    return set()


@pytest.fixture
def provider(hanging):
    with ScriptedProvider(lambda request: Hang() if request.model in hanging else review()) as provider:
        yield provider


@pytest.fixture
def config(tmp_path, provider):
    return write_config(tmp_path / "c.json", provider)


@pytest.fixture
def hosting(tmp_path, config):
    @asynccontextmanager
    async def hosting(limits=None, **options):
        options = {"config": config, "project": tmp_path, "approve": moot.approve_all, **options}
        async with moot.open_runtime(**options) as runtime, open_host(runtime, limits) as host:
            yield host

    return hosting


async def outcome(host, run_id):
    return (await host.wait(run_id, 60)).status


async def half_done(host, hanging):
    """A council that has heard from two members, and waits for the third."""
    hanging.add("c")
    run_id, after, answers = await host.submit(SAFE), 0, 0
    while answers < 2:
        page = await host.events(run_id, after=after, seconds=60)
        answers += sum(getattr(event, "state", None) == "ok" for _, event in page.events)
        after = page.events[-1][0]
    return run_id


def calls(provider):
    return Counter(request.model for request in provider.requests)


async def test_one_key_makes_one_run_at_once_and_after_a_restart(hosting, provider):
    ids = set()

    async def submit(host):
        ids.add(await host.submit(SAFE, idempotency_key="k"))

    async with hosting() as host:
        async with trio.open_nursery() as nursery:
            for _ in range(10):
                nursery.start_soon(submit, host)
        assert await outcome(host, *ids) == "ok"
        assert [(lane.running, lane.waiting) for lane in host.queue.lanes] == [(0, 0)] * 3
    async with hosting() as host:
        await submit(host)
    assert (len(ids), calls(provider)) == (1, {"a": 1, "b": 1, "c": 1})


async def test_a_cancel_is_final_and_a_queued_run_calls_no_one(hosting, hanging, provider):
    async with hosting(ONE_AT_A_TIME) as host:
        running, queued = await half_done(host, hanging), await host.submit(SAFE)
        assert (await host.wait(running, 0.01)).status == "running"
        assert (await host.cancel(queued)).message == "Cancelled before it began."
        assert (await host.cancel(running)).successful_members == 2
    async with hosting() as host:
        assert [await outcome(host, run) for run in (running, queued)] == ["cancelled"] * 2
    assert (calls(provider)["a"], calls(provider)["b"]) == (1, 1)


async def test_a_run_that_cannot_be_resumed_says_why_and_keeps_its_answers(
    hosting, hanging, provider, config, monkeypatch
):
    async with hosting() as host:
        kept, dropped = await half_done(host, hanging), await half_done(host, hanging)
    write_config(config, provider, council={"enabled": False})
    async with hosting() as host:
        for run_id in (kept, dropped):
            held = await host.wait(run_id, 60)
            assert (held.status, "modes.council.enabled" in held.message) == ("interrupted", True)
        cancelled = await host.cancel(dropped)
        assert (cancelled.message, cancelled.cost.calls >= 2) == ("Cancelled before it was resumed.", True)
        write_config(config, provider)
        hanging.clear()
        assert await outcome(host, kept) == "interrupted"
        monkeypatch.setattr(manager, "RETRY_RESUME_SECONDS", 0)
        assert [await outcome(host, run) for run in (kept, dropped)] == ["ok", "cancelled"]
    assert calls(provider)["a"] == 2


async def test_another_hosts_run_is_watched_and_taken_over_only_once_it_is_given_up(
    hosting, hanging, provider
):
    async with hosting() as second:
        async with hosting() as first:
            run_id = await half_done(first, hanging)
            assert (await second.status(run_id)).status == "running"
            with pytest.raises(RunConflict, match="another process"):
                await second.cancel(run_id)
        hanging.clear()
        assert await outcome(second, run_id) == "ok"
    assert calls(provider)["a"] == 1


async def test_another_projects_runs_are_neither_seen_nor_resumed(hosting, hanging, home):
    async with hosting() as host:
        run_id = await half_done(host, hanging)
        with pytest.raises(UnknownRun):
            await host.status(run_id[:-1])
    async with hosting(project=home) as host:
        assert (await host.perform(load("runs"), RunsRequest())).runs == []
        for ask in (host.status, host.cancel, host.events, host.approve):
            with pytest.raises(UnknownRun):
                await ask(run_id)
        assert (await host.services.state.store.find(run_id)).status == "interrupted"


async def test_a_run_accepted_as_local_only_stays_so_under_the_next_host(hosting, provider):
    async with hosting(QueueLimits(running=0), local_only=True) as host:
        run_id = await host.submit(SAFE)
    async with hosting() as host:
        assert (await outcome(host, run_id), provider.requests) == ("insufficient_members", [])


async def test_a_request_cannot_trust_the_projects_config(hosting, provider, tmp_path):
    write_config(tmp_path / "moot.json", provider)
    async with hosting(config=None) as host:
        run_id = await host.submit(CouncilRequest(question="Safe?", members=("mock/a", "mock/b")))
        assert await outcome(host, run_id) == "approval_required"
        with pytest.raises(RunConflict):
            await host.approve(run_id)
    assert provider.connections == 0
    async with hosting(config=None, trust_project=True) as host:
        assert await outcome(host, await host.submit(SAFE)) == "ok"


async def test_an_approval_runs_the_stored_request_once_and_never_changes_the_config(
    hosting, config, provider
):
    before, switching = config.read_text(), ArenaRequest(task="Plan", enable_if_disabled=True)
    async with hosting(approve=None) as host:
        council, arena = await host.submit(SAFE), await host.submit(switching)
        assert {await outcome(host, run_id) for run_id in (council, arena)} == {"approval_required"}
    async with hosting(approve=None) as restarted:
        with pytest.raises(RunConflict, match="needs --yes"):
            await restarted.approve(arena)
        await restarted.approve(council)
        assert await restarted.submit(SAFE) == council
        assert await outcome(restarted, council) == "ok"
        with pytest.raises(RunConflict, match="not waiting for approval"):
            await restarted.approve(council)
        assert calls(provider)["c"] == 1
        assert await outcome(restarted, await restarted.submit(SAFE)) == "ok"
        assert calls(provider)["c"] == 2
    assert config.read_text() == before


async def test_a_plan_that_changed_after_it_was_shown_needs_approval_again(hosting, config, provider):
    write_config(config, provider, models=["a", "b"])
    async with hosting(approve=None) as host:
        run_id = await host.submit(SAFE)
        shown = (await host.wait(run_id, 60)).plan
        write_config(config, provider)
        await host.approve(run_id, shown)
        again = await host.wait(run_id, 60)
        assert (again.status, len(again.plan.members), provider.requests) == ("approval_required", 3, [])
        with pytest.raises(RunConflict, match="has changed"):
            await host.approve(run_id, shown)
        await host.approve(run_id, again.plan)
        assert await outcome(host, run_id) == "ok"


async def test_a_key_holds_for_a_request_that_an_earlier_release_wrote_with_fewer_fields(hosting):
    async with hosting() as host:
        run = new_run(
            "earlier", project=host.services.project, request='{"question": "Safe?", "tool": "council"}'
        )
        (await host.services.state.store.begin_once(run, "key")).release()
        assert await host.submit(CouncilRequest(question="Safe?"), idempotency_key="key") == "earlier"
        with pytest.raises(RunConflict):
            await host.submit(CouncilRequest(question="Another?"), idempotency_key="key")


@pytest.mark.parametrize("run_store", [True, False])
async def test_an_agent_runs_once_it_is_approved_and_a_remote_caller_cannot_repeat_it(
    hosting, config, provider, run_store
):
    write_config(config, provider, model="mock/a", modes={"runStore": run_store})
    provider.script = lambda request: "Done."
    async with hosting(approve=None) as host:
        run_id = await host.submit(AgentRequest(text="Look."))
        assert await outcome(host, run_id) == "approval_required"
        await host.approve(run_id)
        assert (await host.wait(run_id, 60)).text == "Done."
        with pytest.raises(UsageError, match="repeat its commands" if run_store else "runStore"):
            await host.perform(load("resume"), ResumeRequest(run_id=run_id))


async def test_a_resumed_run_keeps_the_files_that_it_began_with(hosting, hanging, provider):
    hanging.add("c")
    async with hosting() as host:
        (notes := host.services.project / "notes.txt").write_text("first draft")
        run_id = await host.submit(CouncilRequest(question="Safe?", files=["notes.txt"]))
        await until(lambda: calls(provider)["c"])
    notes.write_text("later edit")
    hanging.clear()
    async with hosting() as restarted:
        assert await outcome(restarted, run_id) == "ok"
    assert not any("later edit" in request.text for request in provider.requests)


async def test_an_approval_sends_the_files_as_they_were_when_it_was_asked_for(hosting, provider):
    async with hosting(approve=None) as host:
        (notes := host.services.project / "notes.txt").write_text("first draft")
        run_id = await host.submit(CouncilRequest(question="Safe?", files=["notes.txt"]))
        assert await outcome(host, run_id) == "approval_required"
        notes.write_text("private afterthought")
        await host.approve(run_id)
        assert await outcome(host, run_id) == "ok"
    assert "first draft" in provider.requests[0].text
    assert not any("afterthought" in request.text for request in provider.requests)


async def test_a_run_whose_process_keeps_dying_is_left_to_its_owner(hosting, hanging, provider, monkeypatch):
    async def is_resumed():
        asked = calls(provider)["c"]
        async with hosting() as host:
            while calls(provider)["c"] == asked:
                if (status := await host.wait(run_id, 0.02)).status == "interrupted":
                    assert f"moot resume {run_id}" in status.message
                    return False
            return True

    monkeypatch.setattr(manager, "MAX_CRASHES", 2)
    async with hosting() as host:
        run_id = await half_done(host, hanging)
        await until(lambda: calls(provider)["c"])
    assert [await is_resumed() for _ in range(2)] == [True, True], "a clean stop counted as a crash"
    with monkeypatch.context() as dying:
        row = StoredRun.row
        dying.setattr(StoredRun, "row", lambda run: (*row(run)[:-1], "a process that never let go"))
        dying.setattr(store, "is_alive", lambda owner: False)
        assert [await is_resumed() for _ in range(3)] == [True, True, False]
    hanging.clear()
    monkeypatch.setattr(store, "is_alive", lambda owner: False)
    async with hosting() as host:
        assert await outcome(host, run_id) == "interrupted"
        assert (await (await host.runtime.resume(run_id)).result()).status == "ok"


async def test_a_calls_own_approver_is_asked_in_place_of_the_hosts(hosting, provider):
    async with hosting() as host:
        run_id = await host.submit(SAFE, approve=lambda request: False)
        assert (await outcome(host, run_id), provider.requests) == ("approval_required", [])


async def test_free_text_goes_to_the_default_mode(hosting, provider, config):
    write_config(config, provider, modes={"default": "council"})
    async with hosting() as host:
        result = await host.wait(await host.submit(AgentRequest(text="Safe?")), 60)
    assert (result.tool, result.status) == ("council", "ok")


async def test_without_the_store_the_newest_runs_are_kept_in_memory_alone(
    hosting, provider, config, home, monkeypatch
):
    monkeypatch.setattr(store, "MAX_TRANSIENT_RESULTS", 2)
    write_config(config, provider, modes={"runStore": False})
    async with hosting() as host:
        ids = []
        for key in "abcc":
            ids.append(await host.submit(CouncilRequest(question="Private?"), idempotency_key=key))
            assert await outcome(host, ids[-1]) == "ok"
        listed = await host.perform(load("runs"), RunsRequest())
        assert [entry.run_id for entry in listed.runs] == [ids[3], ids[1]]
        assert (await host.events(ids[1])).events[-1][1].type == "run_finished"
        with pytest.raises(UnknownRun):
            await host.status(ids[0])
    written = {path.name: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    assert json.loads(written["ensemble-calls.jsonl"].splitlines()[0])["runId"] == ids[0]
    assert not [name for name, content in written.items() if b"Private?" in content or "runs" in name]


async def test_a_fault_in_one_runs_last_step_spares_the_host(hosting, monkeypatch):
    async with hosting() as host:
        with monkeypatch.context() as patch:
            patch.setattr(CouncilJob, "own_fields", lambda job: 1 / 0)
            broken = await host.wait(await host.submit(SAFE), 60)
        assert (broken.status, "ZeroDivisionError" in broken.message) == ("interrupted", True)
        assert await outcome(host, await host.submit(SAFE)) == "ok"


async def test_nothing_of_a_finished_run_stays_in_memory(hosting):
    async with hosting() as host:
        ids = {await host.submit(SAFE) for _ in range(3)}
        assert {await outcome(host, run_id) for run_id in ids} == {"ok"}
        gc.collect()
        alive = [
            thing.run if type(thing) is HostedRun else thing
            for thing in gc.get_objects()
            if type(thing) in (Run, HostedRun)
        ]
        assert not ids & {run.id for run in alive}
