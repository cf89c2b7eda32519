from typing import Any

import click

from moot.faces.cli.session import Session
from moot.faces.completion import run_ids
from moot.faces.options import format_option, host_options
from moot.reports.render import Format


@click.command("resume")
@click.argument("run", shell_complete=run_ids)
@host_options
@format_option("html")
@click.pass_context
def command(ctx: click.Context, /, run: str, format: Format, **options: Any) -> None:
    """Finish a run that crashed, was cancelled or stopped early.

    Only what had not finished is done again. RUN is an id, the start of one, or `last`.
    """
    session = Session.taken_from(options)
    result = session.conduct(lambda runtime, on_event: runtime.resume(run, on_event=on_event), format)
    ctx.exit(session.exit_code(result))
