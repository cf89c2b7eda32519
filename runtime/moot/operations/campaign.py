"""`moot campaign`."""

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from moot.errors import UsageError
from moot.operations import Given, RunOperation
from moot.reports.views.campaign import campaign_report
from moot.requests import Caller, Option, Text, ToolsOption
from moot.requests.campaign import MAX_TASKS, CampaignRequest
from moot_actors.campaign.results import CampaignResult

if TYPE_CHECKING:
    from moot.runs.job import Job
    from moot.runs.services import Services

_FOR_AGENTS = """\
Have a list of tasks done unattended. Each is an `implement` arena, and each verified winner lands as one
commit on a new branch. The checkout is not changed.

Use it only when the user asks for several separate changes to be worked through. It costs an arena per task
and can take hours: tell the user the `runId`, and call `run_result` with it later.
"""


class CampaignExtras(ToolsOption):
    markdown: Annotated[Text, Option(cli=False, python=False, remote=True)] = ""
    """The tasks as a Markdown list, in place of `tasks`."""


def _job(request: CampaignRequest, services: "Services") -> "type[Job[Any]]":
    from moot.modes.campaign.job import CampaignJob

    return CampaignJob


def _read_tasks(given: Given, caller: Caller, project: Path) -> Given:
    """The tasks may come as a file, as Markdown text, as any iterable, or from GitHub."""
    from moot.modes.campaign.task_file import markdown_tasks, read_tasks

    tasks, markdown = given.get("tasks"), given.get("markdown", "")
    if label := given.get("issues"):
        from moot.modes.campaign.github import issue_tasks

        if tasks or markdown.strip():
            raise UsageError("Give either tasks or a label of issues, not both.")
        return issue_tasks(project, str(label)).added_to(given)
    if caller == "cli" and tasks is None:
        raise UsageError("Give a task file, or --issues LABEL.")
    if caller == "remote" and bool(tasks) == bool(markdown.strip()):
        raise UsageError("Give the tasks either as tasks or as markdown.")
    if markdown.strip():
        listed = markdown_tasks(markdown)
    elif isinstance(tasks, str | os.PathLike):
        file = project / tasks
        listed = read_tasks(file)
        if file.is_file():  # A pipe cannot be read again.
            given = {**given, "task_file": str(file.resolve())}
    elif isinstance(tasks, Iterable):
        # One more than the limit, so that an endless iterable is refused too.
        return {**given, "tasks": list(islice(tasks, MAX_TASKS + 1))}
    else:
        return given
    return listed.added_to(given)


OPERATION = RunOperation(
    name="campaign",
    request=CampaignRequest,
    result=CampaignResult,
    handler=_job,
    view=campaign_report,
    extras=CampaignExtras,
    prepare=_read_tasks,
    reads_files=True,
    for_agents=_FOR_AGENTS,
)
