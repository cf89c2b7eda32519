"""Real worktrees for tests."""

import os

from moot_sandbox.confinement.policy import Isolation
from moot_sandbox.git.user_checkout import inspect_checkout
from moot_sandbox.workspace.opening import Workspaces
from support.sandboxes import real_mechanism


async def make_workspaces(repo, state, mechanism="bubblewrap", run_id="run", **changes):
    settings = {"isolation": Isolation(), "environ": {**os.environ, "PATH": "/usr/local/bin:/usr/bin:/bin"}}
    return Workspaces(
        checkout=await inspect_checkout(repo),
        run_id=run_id,
        folder=state / "worktrees" / run_id,
        mechanism=await real_mechanism(mechanism),
        **settings | changes,
    )


async def shell(workspace, script):
    """What the script printed. It must succeed."""
    done = await workspace.sandbox.run(["sh", "-ec", script], merge_stderr=True)
    assert done.ok, done.stdout.decode(errors="replace")
    return done.stdout.decode().strip()


async def succeeds(workspace, script):
    return (await workspace.sandbox.run(["sh", "-ec", script])).ok


async def work(workspaces, script, seat="a/x"):
    """The snapshot of a contestant that runs the script."""
    async with workspaces.seat(seat) as workspace:
        await shell(workspace, script)
    return await workspace.snapshot()
