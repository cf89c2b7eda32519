"""The report of `moot undo`."""

from collections.abc import Iterator

from moot.reports.document import Block, Bullets, Code, Heading, Paragraph
from moot.reports.views.common import status_mark
from moot.reports.views.run import file_list
from moot_actors.agent.results import UndoResult


def undo_report(result: UndoResult) -> Iterator[Block]:
    yield Heading(1, "Undo" if result.status == "ok" else ["Undo: ", status_mark(result.status)])
    yield Paragraph(result.message)
    yield Bullets(result.notes)
    yield from file_list("Conflicts", result.conflicts)
    yield from file_list("Restored or removed", result.changed_files)
    yield Paragraph(["Run ", Code(result.run_id)], "quiet")
