"""`moot clean`."""

import os
from collections.abc import Iterator
from pathlib import Path

import click
import trio

from moot.faces.cli.output import exit_code
from moot.faces.completion import run_ids
from moot.faces.options import format_option
from moot.modes.arena.clean import CleanedWorktree, Cleaner, Cleaning
from moot.reports.document import Block, Bullets, Code, Paragraph, Table, Text
from moot.reports.markdown import to_markdown
from moot.reports.text import printable_json
from moot.state.folder import open_state, state_folder
from moot_records.wording import count


@click.command()
@click.argument("run", required=False, shell_complete=run_ids)
@click.option("--dry-run", is_flag=True, help="Show what would be freed, and change nothing.")
@click.option("--branches", is_flag=True, help="Also delete the runs' branches in this repository.")
@click.option("--force", is_flag=True, help="Remove a worktree even if its work cannot be saved.")
@format_option()
@click.pass_context
def command(
    ctx: click.Context, run: str | None, dry_run: bool, branches: bool, force: bool, format: str
) -> None:
    """Free the worktrees of all runs that have ended, or of RUN.

    Branches stay. Work that a killed run left unsaved goes onto its branch first. RUN is an id, the start
    of one, or `last`.
    """

    async def clean() -> Cleaning:
        async with open_state(state_folder(os.environ)) as state:
            cleaner = Cleaner(
                state=state,
                project=Path.cwd(),
                environ=os.environ,
                dry_run=dry_run,
                branches=branches,
                force=force,
            )
            return await cleaner.clean(run)

    cleaning = trio.run(clean)
    if format == "json":
        click.echo(printable_json(cleaning.model_dump(mode="json")))
    else:
        click.echo(to_markdown(_report(cleaning)), nl=False)
    ctx.exit(exit_code(cleaning.status))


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
