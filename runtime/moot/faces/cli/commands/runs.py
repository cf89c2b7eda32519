"""`moot runs`."""

import os
from collections.abc import Iterator
from pathlib import Path

import click
import trio

from moot.faces.options import format_option
from moot.reports.document import Block, Code, Paragraph, Table, Text
from moot.reports.markdown import to_markdown
from moot.reports.text import one_line, printable_json
from moot.state.folder import open_state, state_folder
from moot.state.tables import RunEntry
from moot_records.wording import dollars


@click.command()
@click.option("--limit", "-n", type=click.IntRange(1, 10**6), default=20, metavar="N", help="How many.")
@format_option()
def command(limit: int, format: str) -> None:
    """List the stored runs of all projects, newest first."""
    entries = trio.run(_newest, limit + 1)
    entries, more = entries[:limit], len(entries) > limit
    if format == "json":
        runs = [entry.model_dump(mode="json") for entry in entries]
        click.echo(printable_json({"version": 1, "runs": runs, "more": more}))
    else:
        click.echo(to_markdown(_report(entries, more)), nl=False)


async def _newest(limit: int) -> list[RunEntry]:
    async with open_state(state_folder(os.environ)) as state:
        return await state.store.entries(limit=limit)


def _report(entries: list[RunEntry], more: bool) -> Iterator[Block]:
    if not entries:
        yield Paragraph("No runs are stored.")
        return
    yield Table(["Run", "Started", "Project", "Tool", "Status", "Cost", "About"], [_row(e) for e in entries])
    if more:
        yield Paragraph("There are older runs; `--limit` lists more.")


def _row(entry: RunEntry) -> list[Text]:
    no_cost = "unknown" if entry.finished_at else "-"
    return [
        Code(entry.run_id),
        f"{entry.created_at.astimezone():%m-%d %H:%M}",
        one_line(Path(entry.project).name, 20),
        entry.tool,
        entry.status,
        no_cost if entry.cost_usd is None else dollars(entry.cost_usd),
        one_line(entry.title, 40),
    ]
