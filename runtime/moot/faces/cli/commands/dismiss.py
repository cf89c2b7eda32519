import click
import trio

from moot.faces.completion import run_ids
from moot.reports.text import one_line
from moot.runtime import open_runtime


@click.command("dismiss")
@click.argument("run", shell_complete=run_ids)
@click.argument("findings", metavar="FINDING...", nargs=-1, required=True)
@click.option("--undo", is_flag=True, help="Count it again.")
def command(run: str, findings: tuple[str, ...], undo: bool) -> None:
    """Have later reviews no longer count a finding.

    RUN is a council's id, the start of one, or `last`. FINDING is an id such as I2, or a fingerprint.
    """

    async def main() -> None:
        async with open_runtime() as runtime:
            for name in findings:
                finding = await runtime.dismiss(run, name, undo=undo)
                click.echo(
                    f"{'Restored' if undo else 'Dismissed'} {finding.id}: {one_line(finding.summary, 200)}"
                )

    trio.run(main)
