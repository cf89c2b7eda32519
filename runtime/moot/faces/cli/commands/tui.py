import sys
from pathlib import Path

import click

from moot._util.extras import require_extra
from moot.errors import UsageError
from moot.faces.options import runtime_options


@click.command("tui", params=runtime_options())
@click.pass_context
def command(
    ctx: click.Context, yes: bool, local_only: bool, trust_project: bool, config: Path | None
) -> None:
    """Talk with the agent, the council and the arena on one screen."""
    require_extra("tui", "textual")
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("moot tui needs a terminal. In a script, use moot run, moot council or moot arena.")
    from moot.faces.tui.launch import launch
    from moot.runtime import open_runtime

    project = Path.cwd().resolve()
    opening = open_runtime(config, project=project, trust_project=trust_project, local_only=local_only)
    ctx.exit(launch(opening, project, yes=yes))
