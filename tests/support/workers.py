"""A real Temporal server on loopback, and real `moot worker` processes."""

import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
import trio

import moot
from moot.config.schema import WorkersConfig
from moot.runtime import services_of
from support.product import MOOT

INSTALLED = Path(__file__).parents[2] / ".cache/temporal/bin"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def cleared(home, **more):
    path = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"
    return {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", **more}


@contextmanager
def running(argv, folder, **env):
    """A process with its own HOME, whose output is in `folder/log`."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(argv, cwd=folder, env=cleared(folder, **env), stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@dataclass
class Server:
    address: str

    async def forward(self, outer):
        """A handler for `trio.serve_listeners` that passes a connection on to the server."""

        async def copy(source, target):
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                async for data in source:
                    await target.send_all(data)
            pumps.cancel_scope.cancel()

        inner = await trio.open_tcp_stream("127.0.0.1", int(self.address.rpartition(":")[2]))
        async with inner, trio.open_nursery() as pumps:
            pumps.start_soon(copy, outer, inner)
            pumps.start_soon(copy, inner, outer)

    async def history(self, run_id):
        """The type of each message of a run, and all of its history as bytes, with the chunks decoded too."""
        from temporalio.client import Client

        from moot.workers.temporal.connection import in_asyncio

        async def read():
            client = await Client.connect(self.address)
            kinds, everything = [], b""
            async for listed in client.list_workflows():
                if run_id in listed.id:
                    kinds.append(listed.id.split("/")[-2])
                    events = (await client.get_workflow_handle(listed.id).fetch_history()).events
                    everything += b"".join(event.SerializeToString() for event in events)
                    message = events[0].workflow_execution_started_event_attributes.input.payloads[1].data
                    everything += base64.urlsafe_b64decode(
                        json.loads(message).get("question", {}).get("data", "")
                    )
            return kinds, everything

        return await in_asyncio(read())


@contextmanager
def temporal_server(folder):
    program = shutil.which("temporal", path=f"{INSTALLED}:{os.environ.get('PATH', '')}")
    if program is None:
        pytest.skip("Temporal is not installed; see docs/workers.md")
    log = folder / "log"
    # It picks several ports before it binds them, and dies if another test is quicker.
    for _ in range(3):
        port = free_port()
        argv = [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
        with running(argv, folder, TEMPORAL_VERSION_CHECK_DISABLED="1") as process:
            wait_for(lambda process=process: process.poll() is not None or "Server:" in log.read_text())
            if process.poll() is None:
                yield Server(f"127.0.0.1:{port}")
                return
    pytest.fail(log.read_text()[:2_000])


@dataclass
class Worker:
    name: str
    folder: Path
    process: subprocess.Popen

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def jobs(self):
        return list((self.folder / "state/worker/jobs").iterdir())

    def ready(self):
        wait_for(lambda: self.process.poll() is not None or " polls " in self.log)
        assert self.process.poll() is None, self.log
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)


@contextmanager
def worker(address, queue, folder, config, *, slots=4, **env):
    """Named after its folder. It is not yet `ready()`, so that several can start side by side."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "worker.json").write_text(json.dumps({"discover": False, **config}))
    options = ["--address", address, "--task-queue", queue, "--config", "worker.json", "--name", folder.name]
    argv = [MOOT, "worker", *options, "--slots", str(slots)]
    with running(argv, folder, MOOT_STATE_DIR=str(folder / "state"), **env) as process:
        yield Worker(folder.name, folder, process)


@asynccontextmanager
async def worker_here(settings, folder, config):
    """In this process, for a test that needs no process to end."""
    from moot.workers.worker.service import open_worker

    folder.mkdir()
    (path := folder / "worker.json").write_text(json.dumps({"discover": False, **config}))
    async with moot.open_runtime(path, project=folder, environ=cleared(folder)) as runtime:
        services, settings = services_of(runtime), WorkersConfig.model_validate(settings)
        config = services.load_config().config
        async with open_worker(services, config, settings, name=folder.name, slots=1, log=print):
            yield


def scripts(contestants, **settings):
    """Providers whose only model is `NAME/x`, and whose program is a shell script."""
    return {
        name: {"kind": "command", "command": ["sh", "-c", script], "models": {"x": {}}, **settings}
        for name, script in contestants.items()
    }


def coordinator_config(folder, workers, *, arena=None, modes=None, **top):
    """It has no provider at all."""
    arena = {"enabled": True, "maxContestants": 16, "workers": workers, **(arena or {})}
    path = folder / "coordinator.json"
    path.write_text(json.dumps({"discover": False, "modes": {"arena": arena, **(modes or {})}, **top}))
    return path


async def remote_arena(repo, workers, members, *, config=None, approve=moot.approve_all, **options):
    path = coordinator_config(repo.parent, workers, **config or {})
    async with moot.open_runtime(path, project=repo, approve=approve) as runtime:
        return await runtime.arena("Fix the bug.", mode="implement", members=members, **options)
