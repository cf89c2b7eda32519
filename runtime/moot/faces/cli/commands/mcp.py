from pathlib import Path

import click

from moot._util.extras import require_extra
from moot.faces.options import runtime_options


@click.command("mcp", params=runtime_options())
@click.option(
    "--project",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Work here, for a client that starts its servers in another folder.",
)
def command(
    project: Path | None, yes: bool, local_only: bool, trust_project: bool, config: Path | None
) -> None:
    """Offer the council and the arena to a coding agent, over MCP.

    The agent starts this command, and talks with it on standard input and output.
    """
    require_extra("mcp", "mcp")
    import trio

    from moot.faces.host.host import open_host
    from moot.faces.mcp.stdio import serve_stdio
    from moot.runs.approval import approve_runs
    from moot.runtime import open_runtime

    async def main() -> None:
        approve = approve_runs if yes else None
        async with (
            open_runtime(
                config, project=project, approve=approve, trust_project=trust_project, local_only=local_only
            ) as runtime,
            open_host(runtime) as host,
        ):
            await serve_stdio(host)

    trio.run(main)
