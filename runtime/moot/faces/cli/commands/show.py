"""`moot show`."""

import os
from collections.abc import Iterator

import click
import trio

from moot.errors import UsageError
from moot.faces.cli.output import FELL_SHORT, print_result
from moot.faces.completion import run_ids
from moot.faces.options import format_option
from moot.reports.document import Block, Code, Heading, Listing, Paragraph
from moot.reports.markdown import to_markdown, with_exhibits
from moot.reports.render import Format, report_blocks
from moot.reports.text import printable_json
from moot.state.folder import open_state, state_folder
from moot.state.results import parse_result
from moot.state.tables import RunEntry
from moot_actors.agent.assignment import TranscriptEntry
from moot_actors.agent.results import AgentResult
from moot_actors.arena.results import ArenaResult
from moot_actors.kernel.results import RunResult

SPEAKERS = {"user": "Prompt", "assistant": "Agent", "call": "Call", "result": "Result"}


@click.command()
@click.argument("run", shell_complete=run_ids)
@click.option("--transcript", "contestant", metavar="CONTESTANT", help="Print what this agent said and did.")
@click.option("--full", is_flag=True, help="Print everything, patches and transcripts included.")
@format_option("html", "sarif", "github")
def command(run: str, contestant: str | None, full: bool, format: Format) -> None:
    """Print a stored run's report.

    RUN is an id, the start of one, or `last`. CONTESTANT is an id or a rank.
    """
    if contestant is not None and format not in ("markdown", "json"):
        raise UsageError(f"a transcript has no {format} format. Use markdown or json")
    entry, stored = trio.run(_load, run)
    if stored is None:
        _print_unfinished(entry, format)
        click.get_current_context().exit(FELL_SHORT)
    result = parse_result(entry.tool, stored)
    if contestant is None and full and format == "markdown":
        click.echo(to_markdown(with_exhibits(report_blocks(result))), nl=False)
    elif contestant is None:
        print_result(result, format)
    else:
        _print_transcript(entry.run_id, *_transcript(result, contestant), format)


async def _load(name: str) -> tuple[RunEntry, str | None]:
    async with open_state(state_folder(os.environ)) as state:
        entry = await state.store.find(name)
        return entry, await state.store.result(entry.run_id)


def _print_unfinished(entry: RunEntry, format: Format) -> None:
    message = f"Run {entry.run_id} has no result: it is {entry.status}."
    if entry.status == "interrupted" and entry.tool != "run":
        message += f" `moot resume {entry.run_id}` finishes it."
    if format == "json":
        click.echo(printable_json({"version": 1, **entry.model_dump(mode="json"), "message": message}))
    else:
        click.echo(message, err=True)


def _transcript(result: RunResult, name: str) -> tuple[str, list[TranscriptEntry]]:
    """The agent's id, and its transcript."""
    if isinstance(result, AgentResult) and result.model:
        agents = [(result.model, result.transcript)]
    elif isinstance(result, ArenaResult) and result.mode == "implement" and result.contestants:
        agents = [(contestant.id, contestant.transcript) for contestant in result.contestants]
    else:
        raise UsageError(f"no agent worked in run {result.run_id}, so it has no transcript")
    for rank, (agent, transcript) in enumerate(agents, start=1):
        if name in (agent, str(rank)):
            return agent, transcript
    known = ", ".join(f"{agent} ({rank})" for rank, (agent, _) in enumerate(agents, start=1))
    raise UsageError(f"run {result.run_id} has no contestant {name!r}. It has {known}")


def _print_transcript(run_id: str, agent: str, transcript: list[TranscriptEntry], format: Format) -> None:
    if format == "json":
        entries = [entry.model_dump(mode="json") for entry in transcript]
        click.echo(
            printable_json({"version": 1, "runId": run_id, "contestant": agent, "transcript": entries})
        )
    else:
        click.echo(to_markdown(_transcript_report(run_id, agent, transcript)), nl=False)


def _transcript_report(run_id: str, agent: str, transcript: list[TranscriptEntry]) -> Iterator[Block]:
    yield Heading(1, ["Transcript of ", Code(agent), " in run ", Code(run_id)])
    if not transcript:
        yield Paragraph("It is empty: the agent did not start.")
    for entry in transcript:
        speaker = SPEAKERS[entry.role]
        yield Heading(2, [speaker, " ", Code(entry.tool)] if entry.tool else speaker)
        yield Listing(entry.text)
