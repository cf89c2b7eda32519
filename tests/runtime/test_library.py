"""Moot inside a host program."""

import asyncio
import json
import threading

import pytest

import moot
from moot.scripted import Answer, Call, Hang, ScriptedProvider
from support.models import review
from support.repos import make_repo


def public(kind):
    return {name for name in dir(kind) if not name.startswith("_")}


def test_every_runtime_offers_the_same():
    assert public(moot.Runtime) == public(moot.BlockingRuntime) == public(moot.AsyncioRuntime)


def test_under_asyncio_the_callers_code_runs_on_the_callers_loop(tmp_path):
    threads, events, cancelled = set(), [], []

    class Own:
        def __init__(self, id, seconds=0.01):
            self.id, self.seconds = id, seconds

        async def generate(self, request, on_output):
            threads.add(threading.get_ident())
            on_output("{")
            try:
                await asyncio.sleep(self.seconds)
            except asyncio.CancelledError:
                cancelled.append(self.id)
                raise
            return moot.Reply(json.dumps(review()))

    async def approve(request):
        await asyncio.sleep(0)
        threads.add(threading.get_ident())
        return True

    def on_event(event):
        threads.add(threading.get_ident())
        events.append(event.type)

    async def main():
        config = {"discover": False, "modes": {"council": {"stragglerGraceMs": 0}}}
        members = [Own("p/a"), moot.Member(model=Own("q/b"), family="q", host="memory"), Own("r/slow", 600)]
        async with moot.open_asyncio_runtime(config, project=tmp_path, approve=approve) as runtime:
            result = await runtime.council("Safe?", members=members, on_event=on_event)
            assert events[-1] == "run_finished"
        return result

    assert asyncio.run(main()).successful_members == 2
    assert (threads, cancelled) == ({threading.get_ident()}, ["r/slow"])


def test_a_started_run_is_read_as_events_cancelled_and_resumed(tmp_path):
    request = moot.CouncilRequest(question="Safe?")

    async def main(config):
        async with moot.open_asyncio_runtime(config, project=tmp_path, approve=moot.approve_all) as runtime:
            handle = runtime.start(request)
            async for event in handle:
                if event.type == "member_changed" and event.state == "running":
                    handle.cancel()
            assert (event.type, (await handle.result()).status) == ("run_finished", "cancelled")
            server.script = lambda _: review()
            return await (await runtime.resume(handle.run_id)).result()

    with ScriptedProvider(lambda _: Hang()) as server:
        resumed = asyncio.run(main(server.config()))
        with moot.open_blocking_runtime(
            server.config(), project=tmp_path, approve=moot.approve_all
        ) as runtime:
            handle = runtime.start(request)
            kinds = [event.type for event in handle]
            assert [run.run_id for run in runtime.runs()] == [handle.result().run_id, resumed.run_id]
            assert runtime.result(resumed.run_id) == resumed
    assert (resumed.status, kinds[0], kinds[-1]) == ("ok", "run_started", "run_finished")


async def test_an_agents_run_is_undone_from_python(tmp_path):
    def script(request):
        write = Call("write", {"path": "new.txt", "content": "x"})
        return "Done." if len(request.messages) > 1 else Answer(tool_calls=[write])

    repo = make_repo(tmp_path / "project")
    with ScriptedProvider(script) as server:
        async with moot.open_runtime(server.config(), project=repo, approve=moot.approve_all) as runtime:
            assert (await runtime.run("Write it.")).changed_files == ["new.txt"]
            assert ((await runtime.undo()).status, (await runtime.clean()).status) == ("ok", "ok")
    assert not (repo / "new.txt").exists()


@pytest.mark.parametrize(
    ("config", "cause"), [({"modes": {"counsil": {}}}, "counsil"), ({"model": object()}, "JSON")]
)
async def test_a_wrong_mapping_is_refused_as_a_wrong_file_is(config, cause):
    with pytest.raises(moot.ConfigError, match=cause):
        async with moot.open_runtime(config):
            pass
