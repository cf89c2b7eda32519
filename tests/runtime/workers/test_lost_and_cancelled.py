"""Workers, coordinators and servers that go away in the middle of a run."""

import secrets
from contextlib import ExitStack, asynccontextmanager

import psutil
import pytest

import moot
from moot.reports.render import render
from support.arenas import FIX, by_name
from support.product import MOOT
from support.repos import read_blob
from support.sandboxes import processes_with, until
from support.workers import coordinator_config, running, scripts, temporal_server, wait_for, worker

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


@pytest.fixture
def hire(tmp_path):
    """Starts workers on a queue of their own, each with its own providers."""
    queue = secrets.token_hex(4)
    with ExitStack() as stack:

        def hire(server, **jobs):
            workers = [
                stack.enter_context(
                    worker(server.address, queue, tmp_path / name, {"provider": providers}, slots=1)
                )
                for name, providers in jobs.items()
            ]
            settings = {"address": server.address, "taskQueue": queue, "timeoutMs": PATIENCE_MS}
            return settings, *(each.ready() for each in workers)

        yield hire


def sleeping(word):
    return f"sh -c 'sleep 600; :' {word}"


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
    assert result.cost.unpriced_members == ["slow/x"]


async def test_the_job_of_a_killed_worker_is_retried_on_the_other(server, hire, repo):
    word = secrets.token_hex(8)
    settings, doomed, _ = hire(server, doomed=scripts({"job": sleeping(word)}), steady=scripts({"job": FIX}))

    # Each has one slot, so one of the three attempts is sure to reach the doomed worker.
    async with started(repo, settings, ["job/x"], attempts=3) as handle:
        await until(lambda: processes_with(word))
        doomed.process.kill()
        result = await handle.result()

    assert result.status == "ok", result
    assert [(entry.verification, entry.worker) for entry in result.contestants] == [("pass", "steady")] * 3
    assert "was retried elsewhere, as the worker doomed was lost: no heartbeat" in render(result, "markdown")
    assert processes_with(word) == []


async def test_a_worker_that_is_stopped_ends_its_jobs_and_is_named(server, hire, repo):
    word = secrets.token_hex(8)
    settings, only = hire(server, only=scripts({"job": sleeping(word)}))

    async with started(repo, settings, ["job/x"], attempts=2) as handle:
        await until(lambda: processes_with(word))
        only.stop()
        result = await handle.result()

    assert "the worker only was lost: it was stopped" in render(result, "markdown")
    assert (result.winner, only.process.wait(60), only.jobs, processes_with(word)) == (None, 0, [], [])


def test_the_jobs_of_a_killed_coordinator_end(pool, repo, tmp_path):
    config = coordinator_config(tmp_path, pool.settings | {"timeoutMs": PATIENCE_MS})
    arena = f"cd {repo} && exec {MOOT} arena Fix. --mode implement -m slow -m idle --yes --config {config}"

    with running(["sh", "-c", arena], tmp_path / "coordinator"):
        wait_for(lambda: processes_with(pool.sleeper))

    wait_for(lambda: not processes_with(pool.sleeper) and not any(each.jobs for each in pool.workers))
    assert any("its coordinator does not answer" in each.log for each in pool.workers)


async def test_a_server_that_dies_is_named_and_the_jobs_end(hire, repo, tmp_path):
    word = secrets.token_hex(8)
    with temporal_server(tmp_path / "temporal") as server:
        settings, _ = hire(server, only=scripts({"job": sleeping(word)}))
        async with started(repo, settings, ["job/x"], attempts=2) as handle:
            await until(lambda: processes_with(word))
            server.process.kill()
            result = await handle.result()

    assert result.winner is None
    assert f"The Temporal server at {server.address} cannot be used" in render(result, "markdown")
    await until(lambda: not processes_with(word))
