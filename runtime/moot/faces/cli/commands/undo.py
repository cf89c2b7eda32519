"""`moot undo`."""

import os
from pathlib import Path

import click
import trio

from moot.faces.cli.output import exit_code
from moot.faces.completion import run_ids
from moot.faces.options import format_option
from moot.modes.agent.undo import undo_run
from moot.reports.markdown import to_markdown
from moot.reports.text import printable_json
from moot.reports.views.undo import undo_report
from moot.state.folder import open_state, state_folder
from moot_actors.agent.results import UndoResult


@click.command()
@click.argument("run", default="last", shell_complete=run_ids)
@click.option("--force", is_flag=True, help="Overwrite later edits too. They are kept in the state folder.")
@format_option()
@click.pass_context
def command(ctx: click.Context, run: str, force: bool, format: str) -> None:
    """Put back the files that an agent run changed.

    RUN is an id or the start of one, by default this project's last agent run.
    If a later edit would be overwritten, nothing changes.
    """

    async def undo() -> UndoResult:
        async with open_state(state_folder(os.environ)) as state:
            return await undo_run(state, Path.cwd(), run, force=force)

    result = trio.run(undo)
    if format == "json":
        click.echo(printable_json(result.model_dump(mode="json")))
    else:
        click.echo(to_markdown(undo_report(result)), nl=False)
    ctx.exit(exit_code(result.status))
