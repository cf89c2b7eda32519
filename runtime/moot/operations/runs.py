"""`moot runs`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from moot.operations import Action, Call
from moot.reports.document import Block, Code, Paragraph, Table, Text
from moot.reports.text import one_line
from moot.requests import Arguments, Option
from moot.state.tables import RunEntry
from moot_records import Record
from moot_records.wording import dollars


class RunsRequest(Arguments):
    """List the stored runs, newest first.

    The command lists the runs of all projects. The other faces list those of their own project.
    """

    limit: Annotated[
        int | None,
        Option(
            flags=("--limit", "-n"),
            cli=Annotated[int, Field(ge=1, le=10**6)],
            remote=Annotated[int, Field(ge=1, le=1_000)],
            positional_in_python=True,
            defaults={"cli": 20},
        ),
    ] = Field(default=100, ge=0)
    """How many to list."""


class RunList(Record):
    """Runs, newest first."""

    version: Literal[1] = 1
    runs: list[RunEntry]
    more: bool
    """Whether the limit left some out."""


class ProjectRunList(RunList):
    """One project's runs, newest first."""

    project: str


async def _list(request: RunsRequest, call: Call) -> RunList:
    project = None if call.caller == "cli" else call.project
    one_more = None if request.limit is None else request.limit + 1
    found = await call.state.store.entries(project, limit=one_more)
    # A host keeps its runs there while `modes.runStore` is false.
    if call.caller == "remote":
        found += await call.state.transient.entries(limit=one_more)
        found.sort(key=lambda entry: entry.created_at, reverse=True)
    runs = found[: request.limit]
    more = len(found) > len(runs)
    if project is None:
        return RunList(runs=runs, more=more)
    return ProjectRunList(project=str(project), runs=runs, more=more)


def _report(listed: RunList) -> Iterator[Block]:
    if not listed.runs:
        yield Paragraph("No runs are stored.")
        return
    header = ["Run", "Started", "Project", "Tool", "Status", "Cost", "About"]
    yield Table(header, [_row(entry) for entry in listed.runs])
    if listed.more:
        yield Paragraph("There are older runs. Raise the limit to list them.")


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


OPERATION: Action[RunsRequest, RunList] = Action(
    name="runs",
    request=RunsRequest,
    result=ProjectRunList,
    handler=_list,
    view=_report,
    to_python=lambda listed: listed.runs,
    python_result=list[RunEntry],
    read_only=True,
    state_only=True,
)
