"""`moot show`."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, cast

from moot.errors import UsageError
from moot.operations import Action, Call, Exit, Given
from moot.reports.document import Block, Code, Heading, Listing, Paragraph
from moot.reports.markdown import to_markdown, with_exhibits
from moot.reports.render import report_blocks
from moot.requests import Arguments, Option, RunId
from moot.state.results import parse_result
from moot.state.store import RunStore
from moot.state.tables import RunEntry
from moot_actors.agent.assignment import TranscriptEntry
from moot_actors.agent.results import AgentResult
from moot_actors.arena.results import ArenaResult
from moot_actors.campaign.results import REPORT_SO_FAR, CampaignResult
from moot_actors.kernel.results import RunResult
from moot_records import Record

SPEAKERS = {"user": "Prompt", "assistant": "Agent", "call": "Call", "result": "Result"}


class ShowRequest(Arguments):
    """Show a stored run's report."""

    run_id: RunId
    """A run's id, the start of one, or `last`."""
    transcript: Annotated[str | None, Option(metavar="CONTESTANT")] = None
    """Show what this agent said and did. Give its id or its rank."""


class ShowExtras(Record):
    full: Annotated[bool, Option(python=False)] = False
    """Print everything, patches and transcripts included."""


class Transcript(Record):
    """What one agent said and did in a run."""

    version: Literal[1] = 1
    run_id: str
    contestant: str
    transcript: list[TranscriptEntry]


class UnfinishedRun(RunEntry):
    """A run that has no result yet."""

    version: Literal[1] = 1
    message: str
    so_far: CampaignResult | None = None
    """A campaign's report up to now."""


Shown = RunResult | Transcript | UnfinishedRun


async def _show(request: ShowRequest, call: Call) -> Shown:
    entry = await call.state.store.find(request.run_id)
    stored = await call.state.store.result(entry.run_id)
    if stored is None:
        message = f"Run {entry.run_id} has no result: it is {entry.status}."
        if entry.status == "interrupted" and entry.tool != "run":
            message += f" `moot resume {entry.run_id}` finishes it."
        return UnfinishedRun(
            **dict(entry), message=message, so_far=await report_so_far(call.state.store, entry)
        )
    result = parse_result(entry.tool, stored)
    return result if request.transcript is None else _transcript(result, request.transcript)


async def report_so_far(store: RunStore, entry: RunEntry) -> CampaignResult | None:
    """Return the latest report of a campaign that has no result yet."""
    if (stored := await store.step(entry.run_id, REPORT_SO_FAR)) is None:
        return None
    report = cast(CampaignResult, parse_result(entry.tool, stored))
    if entry.status != "interrupted":
        return report
    stopped = "It was interrupted."
    return report.model_copy(
        update={"is_running": False, "stopped": stopped, "message": f"{report.message} {stopped}"}
    )


def _transcript(result: RunResult, name: str) -> Transcript:
    if isinstance(result, AgentResult) and result.model:
        agents = [(result.model, result.transcript)]
    elif isinstance(result, ArenaResult) and result.mode == "implement" and result.contestants:
        agents = [(contestant.id, contestant.transcript) for contestant in result.contestants]
    else:
        raise UsageError(f"No agent worked in run {result.run_id}, so it has no transcript.")
    for rank, (agent, transcript) in enumerate(agents, start=1):
        if name in (agent, str(rank)):
            return Transcript(run_id=result.run_id, contestant=agent, transcript=transcript)
    known = ", ".join(f"{agent} ({rank})" for rank, (agent, _) in enumerate(agents, start=1))
    raise UsageError(f"Run {result.run_id} has no contestant {name!r}. It has {known}.")


def _view(shown: Shown) -> Iterable[Block]:
    if isinstance(shown, UnfinishedRun):
        return report_blocks(shown.so_far) if shown.so_far else [Paragraph(shown.message)]
    return _transcript_report(shown) if isinstance(shown, Transcript) else report_blocks(shown)


def _transcript_report(shown: Transcript) -> Iterator[Block]:
    yield Heading(1, ["Transcript of ", Code(shown.contestant), " in run ", Code(shown.run_id)])
    if not shown.transcript:
        yield Paragraph("It is empty: the agent did not start.")
    for entry in shown.transcript:
        speaker = SPEAKERS[entry.role]
        yield Heading(2, [speaker, " ", Code(entry.tool)] if entry.tool else speaker)
        yield Listing(entry.text)


def _text(shown: Shown, given: Given) -> str | None:
    if isinstance(shown, UnfinishedRun):
        return ""  # `_exit` says why, on standard error.
    if given.get("full") and given.get("format", "markdown") == "markdown" and isinstance(shown, RunResult):
        return to_markdown(with_exhibits(report_blocks(shown)))
    return None


def _exit(shown: Shown, given: Given) -> Exit:
    """Showing a run that failed is not a failure."""
    return Exit(1, shown.message) if isinstance(shown, UnfinishedRun) else Exit(0)


OPERATION: Action[ShowRequest, Any] = Action(
    name="show",
    request=ShowRequest,
    result=RunResult,
    python_result=Shown,
    handler=_show,
    view=_view,
    extras=ShowExtras,
    text=_text,
    exit=_exit,
    formats=("html", "sarif", "github"),
    read_only=True,
    state_only=True,
)
