from typing import Any

import click
from click.core import ParameterSource

from moot.faces.cli.session import Session, starter
from moot.faces.completion import run_ids
from moot.faces.options import arena_options, format_option
from moot.reports.render import Format
from moot.requests import ArenaRequest
from moot.runs.earlier import FROM_FINDINGS


@click.command("arena")
@click.argument("task", required=False)
@click.option(
    "--from",
    "from_run",
    metavar="RUN",
    shell_complete=run_ids,
    help="Make this council's confirmed findings the task.",
)
@arena_options
@format_option("html")
@click.pass_context
def command(ctx: click.Context, /, format: Format, **options: Any) -> None:
    """Have several models plan or implement TASK, and rank them.

    With --mode implement, each works in a sandboxed git worktree of its own, and the project's checks rank
    the patches. Nothing is merged until `moot apply`.
    """
    if options["from_run"]:
        options["task"] = options["task"] or FROM_FINDINGS
        if ctx.get_parameter_source("mode") is ParameterSource.DEFAULT:
            options["mode"] = "implement"
    elif options["task"] is None:
        raise click.MissingParameter(ctx=ctx, param_hint="'TASK'", param_type="argument")
    session = Session.taken_from(options)
    ctx.exit(session.exit_code(session.conduct(starter(ArenaRequest, options), format)))
