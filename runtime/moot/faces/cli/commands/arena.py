from typing import Any

import click

from moot.faces.cli.session import Session, ensemble_starter
from moot.faces.options import arena_options, format_option
from moot.reports.render import Format
from moot.requests import ArenaRequest


@click.command("arena")
@click.argument("task")
@arena_options
@format_option("html")
@click.pass_context
def command(ctx: click.Context, /, format: Format, **options: Any) -> None:
    """Have several models plan or implement TASK, and rank them.

    With --mode implement, each works in a sandboxed git worktree of its own, and the project's checks rank
    the patches. Nothing is merged until `moot apply`.
    """
    session = Session.taken_from(options)
    ctx.exit(session.exit_code(session.conduct(ensemble_starter(ArenaRequest, options), format)))
