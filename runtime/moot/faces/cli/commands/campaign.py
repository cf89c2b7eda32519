from pathlib import Path
from typing import Any

import click

from moot.faces.cli.session import Session, starter
from moot.faces.options import campaign_options, format_option
from moot.modes.campaign.task_file import read_tasks
from moot.reports.render import Format
from moot.requests import CampaignRequest


@click.command("campaign")
@click.argument("file", type=click.Path(path_type=Path))
@campaign_options
@format_option("html")
@click.pass_context
def command(ctx: click.Context, /, file: Path, format: Format, **options: Any) -> None:
    """Work through the tasks in FILE, and land each on a new branch.

    FILE is a Markdown list, or JSON Lines. Each task is an implement arena. Your checkout is not touched,
    and `moot resume` goes on after an interruption.
    """
    session, listed = Session.taken_from(options), read_tasks(file)
    start = starter(CampaignRequest, {**options, "tasks": listed.tasks, "name": listed.name})
    ctx.exit(session.exit_code(session.conduct(start, format)))
