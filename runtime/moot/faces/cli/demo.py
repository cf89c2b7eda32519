"""`moot demo`: a council and an arena in a throw-away project, with scripted models."""

import os
import shlex
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click
import trio

from moot.demo.files import make_project, write_config
from moot.demo.replies import DemoScript
from moot.errors import UsageError
from moot.faces.cli.operation_command import print_result
from moot.faces.cli.session import Session
from moot.reports.live import live_progress
from moot.requests import Request
from moot.requests.arena import ArenaRequest
from moot.requests.council import CouncilRequest
from moot.runs.approval import approve_all
from moot.runtime import Runtime, open_runtime
from moot.scripted.server import ScriptedProvider
from moot_sandbox.confinement.mechanisms import choose_mechanism
from moot_sandbox.errors import SandboxUnavailable
from moot_sandbox.git.program import GitError

SCRIPTED = (
    "Only the models' replies are scripted. The HTTP, the actors, git, the sandbox and the tests are real."
)


@click.command("demo")
@click.option("--keep", is_flag=True, help="Keep the demo's project and runs, to look around in.")
@click.pass_context
def demo(ctx: click.Context, keep: bool) -> None:
    """See a council and an arena at work, with no key and no network."""
    click.echo(f"{SCRIPTED}\n")
    with ExitStack() as stack:
        made = (
            tempfile.mkdtemp(prefix="moot-demo-")
            if keep
            else stack.enter_context(tempfile.TemporaryDirectory())
        )
        folder = Path(made).resolve()
        # The demo has its own state, and its server is not behind the user's proxy.
        os.environ.update(MOOT_STATE_DIR=str(folder / "state"), no_proxy="127.0.0.1")
        write_config(folder / "moot.json", stack.enter_context(ScriptedProvider(DemoScript())).base_url())
        code = trio.run(_perform, folder)
    if keep:
        project, state = (shlex.quote(str(folder / name)) for name in ("bills", "state"))
        click.echo(f"{SCRIPTED}\nTo look around: cd {project}; export MOOT_STATE_DIR={state}")
    else:
        click.echo(f"{SCRIPTED}\nThe demo's files were deleted; `moot demo --keep` keeps them.")
    click.echo("Next: `moot doctor` shows which real models are connected.")
    ctx.exit(code)


async def _perform(folder: Path) -> int:
    project, session = folder / "bills", Session()
    try:
        await make_project(project)
    except GitError as error:
        raise UsageError(f"The demo needs git: {error}") from None
    async with open_runtime(folder / "moot.json", project=project, approve=approve_all) as runtime:
        for introduction, request in [await _council(runtime), await _arena()]:
            click.echo(f"{introduction}\n")
            with live_progress() as on_event:
                result = await session.follow(runtime.start(request, on_event=on_event))
            print_result(result, "markdown")
            click.echo()
            if result.status != "ok":
                break
    return session.exit_code(result.status)


async def _council(runtime: Runtime) -> tuple[str, Request]:
    request = CouncilRequest(question="Is this commit ready to ship?", diff="HEAD~1")
    introduction = "First, a council reviews the last commit of a small project. One member is flaky."
    return introduction, request


async def _arena() -> tuple[str, Request]:
    introduction = "Now an arena fixes the bug. One contestant is honest, one cheats and one is wrong."
    request = ArenaRequest(
        task="split_bill loses cents. Make the shares add up to the bill.", mode="implement"
    )
    try:
        await choose_mechanism("workspace-write")
    except SandboxUnavailable:
        introduction += " No sandbox starts on this machine, so the scripted commands run without one."
        request = request.model_copy(update={"sandbox": "full-access"})
    return introduction, request
