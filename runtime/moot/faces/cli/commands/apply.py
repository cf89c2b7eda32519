"""`moot apply`."""

import os
import signal
from collections.abc import AsyncIterator
from pathlib import Path

import click
import trio

from moot.errors import MootError
from moot.faces.cli.output import exit_code, print_result
from moot.faces.completion import run_ids
from moot.faces.options import format_option
from moot.reports.render import Format
from moot.runtime import open_runtime
from moot.state.folder import open_state, state_folder
from moot_actors.arena.application import ApplyResult


@click.command()
@click.argument("run", shell_complete=run_ids)
@click.option("--contestant", metavar="ID", help="Apply this one's patch, whether or not it won.")
@click.option("--commit", is_flag=True, help="Commit the patch. Otherwise it is staged.")
@click.option("--verify", is_flag=True, help="First run the arena's checks on the combined tree.")
@format_option()
@click.pass_context
def command(
    ctx: click.Context, run: str, contestant: str | None, commit: bool, verify: bool, format: Format
) -> None:
    """Bring the winner of the implement arena RUN into this checkout.

    RUN is an id, the start of one, or `last`. With no winner, a conflict or a failed check, nothing changes.
    """
    received: list[int] = []
    run = trio.run(_id_of, run)
    outcome: ApplyResult | MootError = ApplyResult(
        run_id=run, status="cancelled", message="Cancelled. Nothing was applied."
    )

    async def cancel_on_signal(signals: AsyncIterator[int], scope: trio.CancelScope) -> None:
        received.append(await anext(signals))
        scope.cancel()

    async def main() -> None:
        nonlocal outcome
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with open_runtime() as runtime, trio.open_nursery() as nursery:
                nursery.start_soon(cancel_on_signal, signals, nursery.cancel_scope)
                try:
                    outcome = await runtime.apply(run, contestant=contestant, commit=commit, verify=verify)
                except MootError as error:
                    outcome = error
                nursery.cancel_scope.cancel()

    trio.run(main)
    if isinstance(outcome, MootError):
        raise outcome
    print_result(outcome, format)
    ctx.exit(128 + received[0] if outcome.status == "cancelled" else exit_code(outcome.status))


async def _id_of(run: str) -> str:
    """Found first, so that a cancelled result names it too."""
    async with open_state(state_folder(os.environ)) as state:
        return (await state.store.find(run, Path.cwd(), tool="arena")).run_id
