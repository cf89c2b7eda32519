from typing import Any

import click

from moot.faces.cli.session import Session, starter
from moot.faces.options import format_option, host_options, sandbox_option, start_options
from moot.reports.render import Format
from moot.requests import CheckRequest


@click.command("check")
@start_options
@sandbox_option
@host_options
@format_option("html")
@click.pass_context
def command(ctx: click.Context, /, format: Format, **options: Any) -> None:
    """Run an arena's checks on the base alone, with no model.

    It shows what was detected and what ran. For a failure that the sandbox caused, it names the setting that
    mends it.
    """
    session = Session.taken_from(options)
    ctx.exit(session.exit_code(session.conduct(starter(CheckRequest, options), format)))
