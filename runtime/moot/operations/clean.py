"""`moot clean`."""

from collections.abc import Iterator
from typing import Annotated

from moot.modes.arena.clean import CleanedWorktree, Cleaner, Cleaning
from moot.operations import Action, Call
from moot.reports.document import Block, Bullets, Code, Paragraph, Table, Text
from moot.requests import REMOTE, Arguments, Option
from moot_records.wording import count


class CleanRequest(Arguments):
    """Free the worktrees of one run, or of all runs that have ended.

    Branches stay. Work that a killed run left unsaved is committed to its branch first.
    """

    run_id: Annotated[str | None, Option(argument="RUN", completes="runs", remote=True)] = None
    """A run's id, the start of one, or `last`."""
    dry_run: Annotated[bool, REMOTE] = False
    """Show what would be freed, and change nothing."""
    branches: bool = False
    """Also delete the runs' branches in this repository."""
    force: bool = False
    """Remove a worktree even if its work cannot be saved."""


async def _clean(request: CleanRequest, call: Call) -> Cleaning:
    cleaner = Cleaner(
        state=call.state,
        project=call.project,
        environ=call.environ,
        dry_run=request.dry_run,
        branches=request.branches,
        force=request.force,
    )
    return await cleaner.clean(request.run_id)


def _report(cleaning: Cleaning) -> Iterator[Block]:
    worktrees, dry_run = cleaning.worktrees, cleaning.dry_run
    freed = count(sum(each.outcome == "freed" for each in worktrees), "worktree")
    yield Paragraph(f"{'Would free' if dry_run else 'Freed'} {_size(cleaning.freed_bytes)} in {freed}.")
    yield Bullets([[Code(each.path), ": ", " ".join(each.notes)] for each in worktrees if each.notes])
    if worktrees:
        yield Table(["Run", "Size", "Worktree", "Branch"], [_row(each, dry_run) for each in worktrees])
    if deleted := cleaning.deleted_branches:
        yield Paragraph(
            f"{'Would delete' if dry_run else 'Deleted'} {count(len(deleted), 'branch', 'branches')}:"
        )
        yield Bullets([[Code(branch.name), f" (at {branch.commit[:12]})"] for branch in deleted])
    yield Bullets(cleaning.notes)


def _row(worktree: CleanedWorktree, dry_run: bool) -> list[Text]:
    outcome = {"freed": "to free" if dry_run else "freed", "live": "in use", "kept": "kept"}[worktree.outcome]
    if worktree.recovered:
        outcome += "; may hold unsaved work" if dry_run else "; unsaved work recovered"
    return [Code(worktree.run_id), _size(worktree.size_bytes), outcome, Code(worktree.branch or "")]


def _size(size_bytes: int) -> str:
    if size_bytes < 1e6:
        return f"{size_bytes / 1e3:.0f} kB"
    return f"{size_bytes / 1e6:.1f} MB" if size_bytes < 1e9 else f"{size_bytes / 1e9:.1f} GB"


OPERATION = Action(
    name="clean", request=CleanRequest, result=Cleaning, handler=_clean, view=_report, state_only=True
)
