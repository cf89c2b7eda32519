"""The reports of a single agent's run, and of undoing it."""

import re
from collections.abc import Iterator

from moot.reports.document import (
    Block,
    Bullets,
    Code,
    Exhibit,
    Folded,
    Heading,
    Listing,
    Paragraph,
    advice,
    codes,
    passage,
)
from moot.reports.views.common import closing, opening, status_mark
from moot.reports.views.implement_arena import isolation_section, transcript_step
from moot_actors.agent.results import AgentResult, UndoResult
from moot_records.wording import count

MAX_FILES_LISTED = 100
MAX_DIFF_LINES = 400
"""For each file."""

_FILE_START = re.compile(r"^(?=diff --git )", re.M)


def run_report(result: AgentResult) -> Iterator[Block]:
    yield from opening("Agent", result)
    if result.text.strip():
        yield Heading(2, "The agent's reply")
        yield from passage(result.text)
    yield from _changes(result)
    if result.checks:
        yield Heading(2, "Checks")
    for check in result.checks:
        yield Paragraph([Code(check.command), " ", status_mark(check.status), " ", check.detail])
        if check.output_tail.strip():
            yield Listing(check.output_tail)
    if result.nested_runs:
        yield Heading(2, "Councils and arenas that it called")
        yield Bullets(
            [
                [f"The {run.tool} ", Code(run.run_id), " (", status_mark(run.status), f"): {run.message}"]
                for run in result.nested_runs
            ]
        )
    if result.model:
        yield Heading(2, "Placement")
        yield Paragraph([f"It ran on the {result.placement} model ", Code(result.model), "."])
        yield Bullets(result.reasons)
    if result.isolation:
        yield from isolation_section(result.isolation)
    if result.transcript:
        yield Exhibit(
            "Transcript", [block for entry in result.transcript for block in transcript_step(entry)]
        )
    yield from closing(result)


def undo_report(result: UndoResult) -> Iterator[Block]:
    yield Heading(1, "Undo" if result.status == "ok" else ["Undo: ", status_mark(result.status)])
    yield Paragraph(result.message)
    yield Bullets(result.notes)
    yield from _file_list("Conflicts", result.conflicts)
    yield from _file_list("Restored or removed", result.changed_files)
    yield Paragraph(["Run ", Code(result.run_id)], "quiet")


def _file_list(title: str, paths: list[str]) -> Iterator[Block]:
    if paths:
        yield Heading(2, title)
        yield Bullets([Code(path) for path in paths[:MAX_FILES_LISTED]])
    if len(paths) > MAX_FILES_LISTED:
        yield Paragraph(advice(f"And {len(paths) - MAX_FILES_LISTED:,} more, which `--format json` lists."))


def _changes(result: AgentResult) -> Iterator[Block]:
    yield from _file_list("Changed files", result.changed_files)
    for of_one_file in filter(None, _FILE_START.split(result.diff)):
        lines = of_one_file.removesuffix("\n").split("\n")
        yield Listing("\n".join(lines[:MAX_DIFF_LINES]), "diff")
        if rest := lines[MAX_DIFF_LINES:]:
            more = count(len(rest), "more line")
            yield Paragraph(advice(f"This file's diff has {more}, which `moot diff {result.run_id}` prints."))
            yield Exhibit("", [Folded(f"Show {more}", [Listing("\n".join(rest), "diff")])])
    if result.undone:
        yield Paragraph("These changes have been undone.")
    elif result.changed_files:
        yield Paragraph(advice(f"To undo them: `moot undo {result.run_id}`"))
    if result.uncovered:
        more = " and others" if len(result.uncovered) > 10 else ""
        folders = [codes(result.uncovered[:10]), more]
        yield Paragraph(["What commands did in ", folders, " is not listed, and cannot be undone."], "quiet")
