"""`moot arena`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from moot._util.extras import require_extra
from moot.errors import UsageError
from moot.operations import Given, RunOperation
from moot.reports.document import Block
from moot.reports.views.implement_arena import implement_report
from moot.reports.views.plan_arena import plan_report
from moot.requests import Caller, ToolsOption
from moot.requests.arena import ArenaRequest
from moot_actors.arena.results import ArenaResult

if TYPE_CHECKING:
    from moot.runs.job import Job
    from moot.runs.services import Services

_FOR_AGENTS = """\
Have several AI models compete on one task, and get them ranked.

In `plan` mode each proposes an approach and a judge scores them blind. Contestants see ONLY `task` and
`context`, and cannot open files.

In `implement` mode each works in its own git worktree of the last commit, and Moot ranks the patches by
running the project's checks. The checkout is not changed: the winner stays on a branch until the user
applies it with `moot apply RUN_ID`.

Worth it when approaches really differ, or a fix is hard and tests can tell a good one from a bad one. Not
worth it for small or obvious changes, nor in `implement` mode where the project has no checks. An
`implement` arena costs a whole agent session per contestant and often takes many minutes. If the status is
`running`, call `run_result` with the `runId`. If the call times out, repeat it unchanged: it joins the same
run at no cost.
"""


def _job(request: ArenaRequest, services: "Services") -> "type[Job[Any]]":
    if request.mode == "plan":
        from moot.modes.arena.job import PlanJob

        return PlanJob
    if services.load_config().config.modes.arena.workers:
        require_extra("workers", "temporalio")
        from moot.modes.arena.remote import RemoteImplementJob

        return RemoteImplementJob
    from moot.modes.arena.implement import ImplementJob

    return ImplementJob


def _view(result: ArenaResult) -> Iterable[Block]:
    return plan_report(result) if result.mode == "plan" else implement_report(result)


def _default_to_findings(given: Given, caller: Caller, project: Path) -> Given:
    """On the command line, `--from RUN` needs no task, and implies `--mode implement`."""
    if caller == "cli" and given.get("from_run"):
        from moot.runs.earlier import FROM_FINDINGS

        return {"mode": "implement", **given, "task": given["task"] or FROM_FINDINGS}
    if caller == "cli" and given["task"] is None:
        raise UsageError("Missing argument 'TASK'. Give a task, or --from RUN.")
    return given


OPERATION = RunOperation(
    name="arena",
    request=ArenaRequest,
    result=ArenaResult,
    handler=_job,
    view=_view,
    extras=ToolsOption,
    prepare=_default_to_findings,
    for_agents=_FOR_AGENTS,
)
