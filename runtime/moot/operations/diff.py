"""`moot diff`."""

from pathlib import Path
from typing import Annotated, Literal

from moot.errors import UsageError
from moot.operations import Action, Call, Given
from moot.requests import Arguments, Name, Option, RunId
from moot.state.results import parse_result
from moot.state.tables import RunEntry
from moot_actors.agent.results import AgentResult
from moot_actors.arena.results import ArenaResult, Contestant
from moot_actors.campaign.results import CampaignResult
from moot_actors.kernel.results import RunResult
from moot_records import Record
from moot_sandbox.git.program import GitError, git
from moot_sandbox.secrets.filter import hide_diff

# The form that `git apply` takes, whatever the user's git config says.
_FLAGS = (
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--no-relative",
    "--src-prefix=a/",
    "--dst-prefix=b/",
)


class DiffRequest(Arguments):
    """Show a run's patch, or two patches against each other.

    For an arena it is the winner's patch by default. For an agent or a campaign, it is all that changed.
    """

    run_id: RunId
    """A run's id. On the command line and in Python, also the start of one, or `last`."""
    contestant: Annotated[str | None, Option(argument="CONTESTANT", remote=Name)] = None
    """A contestant's id or rank."""
    other: Annotated[str | None, Option(argument="OTHER", remote=Name)] = None
    """A second contestant, to compare with the first."""
    task: Annotated[str | None, Option(metavar="ID", remote=Name)] = None
    """A campaign's task: its commit if it has landed, and otherwise its best attempt."""


class RunDiff(Record):
    version: Literal[1] = 1
    run_id: str
    patch: str
    """A unified diff. In Python, `patch.encode(errors="surrogateescape")` gives its exact bytes. Over HTTP
    and MCP it has no secrets and no binary data."""


async def _diff(request: DiffRequest, call: Call) -> RunDiff:
    entry = await call.state.store.find(request.run_id, call.project)
    result, project = await _result_of(entry, call), Path(entry.project)
    names = [name for name in (request.contestant, request.other) if name]
    is_remote = call.caller == "remote"
    if request.task and names:
        raise UsageError("Name either a task or contestants.")
    if request.task:
        patch = await _task_patch(result, request.task, project, call)
    else:
        patch = await _patch(result, names, project, binary=not is_remote)
    if is_remote:
        patch = hide_diff(await call.services.secret_filter(), patch)
    return RunDiff(run_id=entry.run_id, patch=patch)


async def _result_of(entry: RunEntry, call: Call) -> RunResult:
    stored = await call.state.store.result(entry.run_id)
    if stored is None:
        raise UsageError(f"Run {entry.run_id} has no result: it is {entry.status}.")
    return parse_result(entry.tool, stored)


async def _task_patch(result: RunResult, task_id: str, project: Path, call: Call) -> str:
    tasks = result.tasks if isinstance(result, CampaignResult) else []
    task, binary = next((each for each in tasks if each.id == task_id), None), call.caller != "remote"
    if task is None:
        raise UsageError(f"Run {result.run_id} has no task {task_id!r}.")
    if task.commit:
        return await _between([f"{task.commit}^", task.commit], project, None, binary=binary)
    if (best := task.best_attempt) is None:
        raise UsageError(f"Task {task_id} has no patch.")
    arena = await _result_of(await call.state.store.find(best.run_id), call)
    return await _patch(arena, [best.contestant], project, binary=binary)


async def _patch(result: RunResult, names: list[str], project: Path, *, binary: bool) -> str:
    kept_patch = None
    match result:
        case AgentResult() if not names:
            return result.diff
        case CampaignResult(base_commit=str(base), branch=str(branch)) if not names:
            commits = [base, f"refs/heads/{branch}"]
        case ArenaResult(mode="implement", base_commit=str(base)):
            if not (names or result.winner):
                raise UsageError(f"Run {result.run_id} has no winner. Name a contestant: {_known(result)}.")
            chosen = [_contestant(result, name) for name in names or [result.winner or ""]]
            commits = [each.commit or base for each in chosen]
            if len(chosen) == 1:
                commits, kept_patch = [base, *commits], chosen[0].diff
        case _:
            raise UsageError(
                f"Run {result.run_id} has no {'contestants with patches' if names else 'patch'}."
            )
    return await _between(commits, project, kept_patch, binary=binary)


async def _between(commits: list[str], project: Path, kept_patch: str | None, *, binary: bool) -> str:
    flags = (*_FLAGS, "--binary") if binary else _FLAGS
    try:
        return (await git(project, "diff", *flags, *commits, "--")).decode(errors="surrogateescape")
    except GitError as error:
        if kept_patch is None:
            raise UsageError(f"Its commits are no longer in {project}: {error}") from None
        return kept_patch


def _contestant(arena: ArenaResult, name: str) -> Contestant:
    for each in arena.contestants:
        if name in (each.id, str(each.rank)):
            return each
    raise UsageError(f"Run {arena.run_id} has no contestant {name!r}. It has {_known(arena)}.")


def _known(arena: ArenaResult) -> str:
    return ", ".join(f"{each.id} ({each.rank})" for each in arena.contestants) or "none"


def _as_bytes(result: RunDiff, given: Given) -> bytes:
    return result.patch.encode(errors="surrogateescape")


OPERATION = Action(
    name="diff", request=DiffRequest, result=RunDiff, handler=_diff, text=_as_bytes, read_only=True
)
