"""The report of `moot accept`, `moot drop` and `moot rebase`."""

from collections.abc import Iterator

from moot.reports.document import Block, Bullets, Code, Heading, Paragraph
from moot_actors.campaign.results import BranchChange


def branch_change_report(change: BranchChange) -> Iterator[Block]:
    yield Paragraph(change.message)
    if change.lost:
        yield Heading(2, "Tasks that no longer hold")
        yield Bullets([f"{task.id}. {task.title}: {task.reason}." for task in change.lost])
    if change.previous:
        yield Paragraph(["The old tip is kept as ", Code(change.previous), "."])
    yield Bullets(list(change.notes))
