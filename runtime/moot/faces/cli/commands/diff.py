"""`moot diff`."""

import sys
from pathlib import Path

import click
import trio

from moot.errors import UsageError
from moot.faces.cli.output import has_colour
from moot.faces.completion import run_ids
from moot.reports.text import printable
from moot.runtime import open_runtime, services_of
from moot_actors.agent.results import AgentResult
from moot_actors.arena.results import ArenaResult, Contestant
from moot_actors.campaign.results import CampaignResult
from moot_sandbox.git.program import GitError, git

_COLOURS = {"diff ": "yellow", "@@": "cyan", "+": "green", "-": "red"}
# What `git apply` takes, whatever the user has set.
_FLAGS = (
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--no-relative",
    "--src-prefix=a/",
    "--dst-prefix=b/",
)


@click.command("diff")
@click.argument("run", shell_complete=run_ids)
@click.argument("contestant", required=False)
@click.argument("other", required=False)
def command(run: str, contestant: str | None, other: str | None) -> None:
    """Print a run's patch, or two patches against each other.

    RUN is an id, the start of one, or `last`. CONTESTANT and OTHER are ids or ranks; by default it is the
    winner. For an agent's run or a campaign, it prints all that was changed.
    """
    patch = trio.run(_patch, run, [name for name in (contestant, other) if name])
    if not sys.stdout.isatty():
        click.echo(patch, nl=False)
        return
    for line in printable(patch.decode(errors="replace")).splitlines():
        colour = next((colour for start, colour in _COLOURS.items() if line.startswith(start)), None)
        click.secho(line, fg=colour, color=has_colour())


async def _patch(run: str, names: list[str]) -> bytes:
    async with open_runtime() as runtime:
        entry = await services_of(runtime).state.store.find(run, Path.cwd())
        result, project = await runtime.result(entry.run_id), Path(entry.project)
    match result:
        case AgentResult() if not names:
            return result.diff.encode()
        case CampaignResult(base_commit=str(base), branch=str(branch)) if not names:
            return await _between(project, base, f"refs/heads/{branch}")
        case ArenaResult(mode="implement", base_commit=str(base)):
            if not (names or result.winner):
                raise UsageError(f"Run {result.run_id} has no winner. Name a contestant: {_known(result)}.")
            chosen = [_contestant(result, name) for name in names or [result.winner or ""]]
            commits = [base, *(each.commit or base for each in chosen)][-2:]
            return await _between(project, *commits, stored=chosen[0].diff if len(chosen) == 1 else None)
    raise UsageError(f"Run {result.run_id} has no {'contestants with patches' if names else 'patch'}.")


def _contestant(arena: ArenaResult, name: str) -> Contestant:
    for each in arena.contestants:
        if name in (each.id, str(each.rank)):
            return each
    raise UsageError(f"Run {arena.run_id} has no contestant {name!r}. It has {_known(arena)}.")


def _known(arena: ArenaResult) -> str:
    return ", ".join(f"{each.id} ({each.rank})" for each in arena.contestants) or "none"


async def _between(project: Path, *commits: str, stored: str | None = None) -> bytes:
    """The result keeps a patch for reading, which serves once its commit is gone."""
    try:
        return await git(project, "diff", *_FLAGS, *["--binary"] * (not sys.stdout.isatty()), *commits, "--")
    except GitError as error:
        if stored is None:
            raise UsageError(f"Its commits are no longer in {project}: {error}") from None
        return stored.encode()
