from typing import Any, get_args

import click

from moot.cli.options import ensemble_options, format_option
from moot.cli.session import Session, ensemble_starter
from moot.reports.render import Format
from moot.requests import MOST_SEATS, ArenaRequest
from moot_actors.arena.results import ArenaMode, Strategy


@click.command("arena")
@click.argument("task")
@click.option(
    "--mode", type=click.Choice(get_args(ArenaMode)), default="plan", help="Propose plans, or write code."
)
@click.option(
    "--strategy", type=click.Choice(get_args(Strategy)), help="How to order equally verified contestants."
)
@click.option(
    "--attempts", type=click.IntRange(1, MOST_SEATS), default=1, metavar="N", help="Seats for each model."
)
@click.option(
    "--verify", multiple=True, metavar="COMMAND", help="A check, in place of those detected. Repeatable."
)
@click.option("--enable-if-disabled", is_flag=True, help="Switch arenas on in the config, once approved.")
@click.option("--allow-check-changes", is_flag=True, default=None, help="The task is to change the tests.")
@click.option(
    "--allow-known-failures", is_flag=True, default=None, help="Tests that fail on the base may still fail."
)
@click.option(
    "--require-fix", is_flag=True, default=None, help="A winner must mend a check that fails on the base."
)
@ensemble_options
@format_option("html")
@click.pass_context
def command(ctx: click.Context, /, format: Format, **options: Any) -> None:
    """Have several models plan or implement TASK, and rank them.

    With --mode implement, each works in a sandboxed git worktree of its own, and the project's checks rank
    the patches. Nothing is merged until `moot apply`.
    """
    options["verify"] = options["verify"] or None
    session = Session.taken_from(options)
    ctx.exit(session.exit_code(session.conduct(ensemble_starter(ArenaRequest, options), format)))
