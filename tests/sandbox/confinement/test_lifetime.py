"""No process outlives its command, however that ends."""

import os
import signal
import sys
import uuid
from contextlib import asynccontextmanager

import pytest
import trio

from moot_sandbox.confinement import process
from support.ordinary_user import rerun_as_ordinary_user
from support.sandboxes import MECHANISMS, make_sandbox, processes_with, real_mechanism, until

every_mechanism = pytest.mark.parametrize("mechanism", MECHANISMS)

SUPERVISOR = """
import sys, trio
from pathlib import Path
from moot_sandbox.confinement.policy import Mechanism
from moot_sandbox.confinement.sandbox import Sandbox

mechanism, scratch, script = sys.argv[1:]
sandbox = Sandbox(Mechanism.model_validate_json(mechanism), Path("/"), [], {}, Path(scratch))
trio.run(sandbox.run, ["sh", "-c", script])
"""


@pytest.fixture
def seconds():
    """A time to sleep for, by which one test's sleepers can be found."""
    return f"200.{uuid.uuid4().int % 10**12}"


def three_sleepers(seconds):
    """A plain child, one that ignores SIGTERM, and a daemon. All hold standard output."""
    return f"sleep {seconds} & (trap '' TERM; exec sleep {seconds}) & (setsid sleep {seconds} &);"


@asynccontextmanager
async def all_three_asleep(sandbox, seconds, then, results):
    async def run():
        results.append(await sandbox.run(["sh", "-c", three_sleepers(seconds) + then]))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(run)
        await until(lambda: len(processes_with(seconds)) == 3)
        yield nursery


@every_mechanism
async def test_nothing_outlives_a_normal_exit(mechanism, tmp_path, seconds):
    sandbox, results = await make_sandbox(mechanism, tmp_path), []
    async with all_three_asleep(sandbox, seconds, "until [ -e go ]; do sleep 0.02; done", results):
        (sandbox.cwd / "go").touch()
    assert results[0].ok
    assert processes_with(seconds) == []


@every_mechanism
async def test_nothing_outlives_a_cancel(mechanism, tmp_path, seconds):
    sandbox, results = await make_sandbox(mechanism, tmp_path), []
    async with all_three_asleep(sandbox, seconds, "wait", results) as nursery:
        nursery.cancel_scope.cancel()
    assert results == []
    assert processes_with(seconds) == []


@every_mechanism
async def test_a_cancel_during_start_up_leaks_nothing(mechanism, tmp_path, seconds):
    sandbox = await make_sandbox(mechanism, tmp_path)
    await sandbox.run(["true"])
    descriptors = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    for milliseconds in range(0, 60, 5):
        with trio.move_on_after(milliseconds / 1000):
            await sandbox.run(["sleep", seconds])
        assert processes_with(seconds) == []
    assert len(os.listdir("/proc/self/fd")) <= descriptors  # noqa: PTH208


@every_mechanism
async def test_nothing_outlives_a_supervisor_that_is_killed(mechanism, tmp_path, seconds):
    described = (await real_mechanism(mechanism)).model_dump_json()
    supervisor = await trio.lowlevel.open_process(
        [sys.executable, "-c", SUPERVISOR, described, tmp_path, three_sleepers(seconds) + "wait"]
    )
    try:
        await until(lambda: len(processes_with(seconds)) == 3)
    finally:
        supervisor.kill()
    assert await supervisor.wait() == -signal.SIGKILL
    await until(lambda: processes_with(seconds) == [])


@every_mechanism
async def test_a_command_that_signals_its_own_group_leaves_nothing(mechanism, tmp_path, seconds):
    sandbox, results = await make_sandbox(mechanism, tmp_path), []
    then = "until [ -e go ]; do sleep 0.02; done; kill -9 0"
    async with all_three_asleep(sandbox, seconds, then, results):
        (sandbox.cwd / "go").touch()
    assert results[0].exit_code == 128 + signal.SIGKILL
    assert processes_with(seconds) == []


async def test_a_command_outlives_the_thread_that_spawned_it(tmp_path, monkeypatch):
    """Trio retires an idle thread after 10 s, which is fatal to a child that asked to die with its parent."""
    # The memory watch would keep that thread busy, and so alive.
    monkeypatch.setattr(process, "MAX_WAIT", 60)
    codes = {}

    async def sleep(mechanism):
        sandbox = await make_sandbox(mechanism, tmp_path, memory_mb=1_000_000)
        codes[mechanism] = (await sandbox.run(["sleep", "11.5"])).exit_code

    async with trio.open_nursery() as nursery:
        for mechanism in MECHANISMS:
            nursery.start_soon(sleep, mechanism)
    assert codes == dict.fromkeys(MECHANISMS, 0)


def test_the_same_holds_for_an_ordinary_user():
    rerun_as_ordinary_user(__file__, "not thread")
