from typing import Any, get_args

import click

from moot.faces.cli.session import Session
from moot.faces.completion import member_ids
from moot.faces.options import format_option, run_options
from moot.reports.render import Format
from moot.requests import AgentRequest, make_request
from moot.runs.handle import RunHandle
from moot.runtime import Runtime
from moot_actors.agent.results import Complexity, Specialist
from moot_actors.kernel.events import OnEvent


@click.command("run")
@click.argument("text")
@click.option(
    "--model",
    metavar="ID",
    shell_complete=member_ids,
    help="Use this provider/model, whatever the placement.",
)
@click.option("--complexity", type=click.Choice(get_args(Complexity)), help="How demanding the task is.")
@click.option("--specialist", type=click.Choice(get_args(Specialist)), help="The role for the agent to take.")
@click.option("--continue", "go_on", is_flag=True, help="Go on with this project's last conversation.")
@click.option("--verify", is_flag=True, help="Run the project's checks, and give the agent its failures.")
@run_options
@format_option("html")
@click.pass_context
def command(ctx: click.Context, /, format: Format, go_on: bool, **options: Any) -> None:
    """Have one agent work on TEXT here, on a local or a cloud model.

    It changes your files in place, inside a sandbox, and `moot undo` puts them back. To keep it from
    changing any, pass --sandbox read-only.
    """
    session = Session.taken_from(options)
    request = make_request(AgentRequest, **options)

    async def start(runtime: Runtime, on_event: OnEvent) -> RunHandle:
        conversation = await runtime.conversation() if go_on else None
        return runtime.start(request, on_event=on_event, conversation=conversation)

    ctx.exit(session.exit_code(session.conduct(start, format)))
