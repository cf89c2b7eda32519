"""Real sandboxes for tests, and ways to see their processes from outside."""

import sys
from functools import cache
from pathlib import Path

import psutil
import pytest
import trio

from moot_sandbox.confinement.mechanisms import UNCONFINED, probe
from moot_sandbox.confinement.policy import Mount
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.toolchains import installation
from moot_sandbox.errors import SandboxUnavailable

CONFINING = ("bubblewrap", "landlock")
MECHANISMS = (*CONFINING, "none")

_probed = {"none": UNCONFINED}


async def real_mechanism(name):
    """The mechanism as probed on this host. Skips the test where it does not start."""
    if name not in _probed:
        try:
            _probed[name] = await probe(name)
        except SandboxUnavailable as reason:
            pytest.skip(str(reason))
    return _probed[name]


@cache
def _this_python():
    return installation(Path(sys.executable), {})


async def make_sandbox(name, folder, **changes):
    """A sandbox that works in `folder/work`, may write there, and can run `sys.executable`."""
    work = folder / "work"
    work.mkdir(exist_ok=True)
    settings = {"cwd": work, "mounts": [Mount(work, "write")], "env": {}, "scratch": folder / "scratch"}
    return Sandbox(await real_mechanism(name), **settings | changes).granted(_this_python())


def processes_with(word):
    """The living processes that have exactly this word among their arguments."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "status"])
        if word in (process.info["cmdline"] or ()) and process.info["status"] != psutil.STATUS_ZOMBIE
    ]


async def until(condition):
    with trio.fail_after(60):
        while not condition():  # noqa: ASYNC110
            await trio.sleep(0.02)
