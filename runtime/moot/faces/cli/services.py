"""The commands that keep a face open for one project: `moot serve`, `moot mcp` and `moot tui`."""

import sys
from pathlib import Path

import click
import trio

from moot._util.clock import AwakeClock
from moot._util.extras import require_extra
from moot.errors import UsageError
from moot.faces.host.queue import QueueLimits
from moot.faces.options import runtime_options
from moot.reports.text import one_line
from moot.runs.approval import approve_runs
from moot.runtime import open_runtime


def _count(name: str, default: int, least: int, meaning: str) -> click.Option:
    return click.Option([name], type=click.IntRange(min=least), default=default, metavar="N", help=meaning)


@click.command(
    "serve",
    params=[
        _count("--max-running", QueueLimits.running, 1, "Councils and plan arenas at once."),
        _count("--max-arenas", QueueLimits.arenas, 1, "Implement arenas at once."),
        _count("--max-queued", QueueLimits.queued, 0, "Runs of each kind that may wait."),
        _count("--drain-seconds", 30, 0, "How long running runs may continue after SIGTERM."),
        *runtime_options(),
    ],
)
@click.option("--port", type=click.IntRange(0, 65_535), default=8640, metavar="N", help="0 picks a free one.")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen.")
@click.option(
    "--allow-host", multiple=True, metavar="NAME", help="A name by which clients reach it. Repeatable."
)
def serve(
    *,
    port: int,
    host: str,
    allow_host: tuple[str, ...],
    max_running: int,
    max_arenas: int,
    max_queued: int,
    drain_seconds: int,
    yes: bool,
    local_only: bool,
    trust_project: bool,
    config: Path | None,
) -> None:
    """Serve this project over HTTP: an API, MCP and a web page.

    Clients send the token in MOOT_TOKEN. Without one, a token is made up and printed.
    """
    require_extra("serve", "starlette", "hypercorn", "prometheus_client", "mcp")
    from moot.faces.server.monitoring import log_as_json
    from moot.faces.server.serving import ServerSettings, serve_http

    limits = QueueLimits(running=max_running, arenas=max_arenas, queued=max_queued)
    settings = ServerSettings(
        address=host, port=port, names=allow_host, limits=limits, drain_seconds=drain_seconds
    )

    def announce(url: str) -> None:
        click.echo(f"Moot serves {one_line(str(Path.cwd()))} at {url}")

    async def main() -> None:
        approver = approve_runs if yes else None
        async with open_runtime(
            config, approve=approver, trust_project=trust_project, local_only=local_only
        ) as runtime:
            await serve_http(runtime, settings, announce)

    log_as_json()
    trio.run(main, clock=AwakeClock())


@click.command("mcp", params=runtime_options())
@click.option(
    "--project",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Work here, for a client that starts its servers in another folder.",
)
def mcp(project: Path | None, yes: bool, local_only: bool, trust_project: bool, config: Path | None) -> None:
    """Offer the council and the arena to a coding agent, over MCP.

    The agent starts this command, and talks with it on standard input and output.
    """
    require_extra("mcp", "mcp")
    from moot.faces.host.host import open_host
    from moot.faces.mcp.server import serve_stdio

    async def main() -> None:
        approve = approve_runs if yes else None
        async with (
            open_runtime(
                config, project=project, approve=approve, trust_project=trust_project, local_only=local_only
            ) as runtime,
            open_host(runtime) as host,
        ):
            await serve_stdio(host)

    trio.run(main, clock=AwakeClock())


@click.command("tui", params=runtime_options())
@click.pass_context
def tui(ctx: click.Context, yes: bool, local_only: bool, trust_project: bool, config: Path | None) -> None:
    """Talk with the agent, the council and the arena on one screen."""
    require_extra("tui", "textual")
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("moot tui needs a terminal. In a script, use moot run, moot council or moot arena.")
    from moot.faces.tui.app import launch

    project = Path.cwd().resolve()
    opening = open_runtime(config, project=project, trust_project=trust_project, local_only=local_only)
    ctx.exit(launch(opening, project, yes=yes))
