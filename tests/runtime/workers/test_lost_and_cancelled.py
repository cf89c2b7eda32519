"""Workers, coordinators and servers that go away in the middle of a run."""

import secrets
from contextlib import asynccontextmanager

import psutil
import pytest
import trio

import moot
from moot.reports.render import render
from moot_actors.arena.implement.verification.verifier import BASELINE
from support.arenas import FIX, by_name
from support.repos import read_blob
from support.sandboxes import processes_with, until
from support.workers import coordinator_config, scripts, worker

pytestmark = pytest.mark.xdist_group("temporal")

CHECK = ["./check.sh"]
PATIENCE_MS = 4000


@asynccontextmanager
async def started(repo, settings, members, **options):
    path = coordinator_config(repo.parent, settings)
    request = moot.ArenaRequest(
        task="Fix the bug.", mode="implement", members=members, verify=CHECK, **options
    )
    async with moot.open_runtime(path, project=repo, approve=moot.approve_all) as runtime:
        yield runtime.start(request)


def sleeping(word):
    return f"sh -c 'sleep 600; :' {word}"


async def base_is_checked(handle):
    async for event in handle:
        if isinstance(event, moot.MemberChanged) and (event.member, event.state) == (BASELINE, "ok"):
            return
    pytest.fail("The run ended before its base was checked.")


async def test_a_cancel_ends_the_remote_processes_and_brings_the_partial_work_home(pool, repo):
    def is_hanging():
        return any(request.model == "hanging" for request in pool.provider.requests)

    async with started(repo, pool.settings, ["slow/x", "mock/hanging"]) as handle:
        await until(lambda: processes_with(pool.sleeper) and is_hanging())
        processes = [
            each for shell in processes_with(pool.sleeper) for each in (shell, *shell.children(True))
        ]
        handle.cancel()
        result = await handle.result()

    assert result.status == "cancelled"
    assert [process for process in processes if process.is_running()] == []
    assert [psutil.Process(each.process.pid).children(True) for each in pool.workers] == [[], []]
    assert [each.jobs for each in pool.workers] == [[], []]
    slow = by_name(result)["slow"]
    assert (slow.status, slow.worker in ("north", "south")) == ("cancelled", True)
    assert read_blob(repo, slow.branch, "partial.txt") == b"begun\n"
    assert result.cost.unpriced_members == ["mock/hanging", "slow/x"]


async def test_the_job_of_a_killed_worker_is_retried_on_the_other_until_that_is_stopped(
    server, repo, tmp_path
):
    word = secrets.token_hex(8)
    settings = {"address": server.address, "taskQueue": "mortal", "timeoutMs": PATIENCE_MS}

    def hire(name, **jobs):
        return worker(server.address, "mortal", tmp_path / name, {"provider": scripts(jobs)}, slots=1)

    with hire("doomed", job=sleeping(word)) as doomed, hire("steady", job=FIX, last=sleeping(word)) as steady:
        doomed.ready(), steady.ready()
        # Each has one slot, so one of the three attempts is sure to reach the doomed worker.
        async with started(repo, settings, ["job/x"], attempts=3) as handle:
            await until(lambda: processes_with(word))
            doomed.process.kill()
            retried = await handle.result()
        assert retried.status == "ok", retried
        assert [(entry.verification, entry.worker) for entry in retried.contestants] == [
            ("pass", "steady")
        ] * 3
        assert "retried elsewhere, as the worker doomed was lost: no heartbeat" in render(retried, "markdown")
        assert processes_with(word) == []

        async with started(repo, settings, ["last/x"], attempts=2) as handle:
            # Otherwise the stop may cost the arena its baseline first, which ends it for another reason.
            await base_is_checked(handle)
            await until(lambda: processes_with(word))
            steady.stop()
            lost = await handle.result()
        assert "the worker steady was lost: it was stopped" in render(lost, "markdown")
        assert lost.contestants[0].error.startswith("no worker is left for the job of last/x")
        assert (lost.winner, steady.process.wait(60), steady.jobs, processes_with(word)) == (None, 0, [], [])


async def test_a_coordinator_that_is_cut_off_names_the_server_and_its_jobs_end(server, pool, repo):
    async with trio.open_nursery() as nursery:
        line = trio.CancelScope()

        async def carry(task_status):
            with line:
                await trio.serve_tcp(server.forward, 0, host="127.0.0.1", task_status=task_status)

        address = f"127.0.0.1:{(await nursery.start(carry))[0].socket.getsockname()[1]}"
        settings = pool.settings | {"address": address, "timeoutMs": PATIENCE_MS}
        async with started(repo, settings, ["slow/x"], attempts=2) as handle:
            await until(lambda: processes_with(pool.sleeper))
            line.cancel()
            result = await handle.result()

    assert result.winner is None
    assert f"The Temporal server at {address} cannot be used" in render(result, "markdown")
    await until(lambda: not processes_with(pool.sleeper) and not any(each.jobs for each in pool.workers))
    assert any("its coordinator does not answer" in each.log for each in pool.workers)
