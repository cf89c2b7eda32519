"""The request of a campaign, with its tasks."""

import os
import re
from collections.abc import AsyncIterable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from moot.requests import INTERNAL, REMOTE, EnsembleRequest, Name, Option, Text, Words
from moot.requests.arena import AcceptanceOptions, CheckOptions, ContestOptions, Overrides
from moot_records.wording import without_heading_mark

MAX_TASKS = 1_000
MAX_PARALLEL = 16


def moment_of(until: str, now: datetime) -> datetime:
    """Return the moment that `--until` means. `now` is local time without a zone. Raises `ValueError`."""
    text = "".join(until.lower().split())
    span = re.fullmatch(
        r"(?:(\d{1,3})d)?(?:(\d{1,4}(?:\.\d+)?)h)?(?:(\d{1,5})m(?:in)?)?(?:(\d{1,6})s)?", text
    )
    if span:
        days, hours, minutes, seconds = map(float, span.groups("0"))
        if length := timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds):
            return now.astimezone() + length
    for form in ("%H:%M", "%I%p", "%I:%M%p"):
        with suppress(ValueError):
            today = datetime.combine(now, datetime.strptime(text, form).time())
            return (today if today > now else today + timedelta(days=1)).astimezone()
    raise ValueError("should be a time of day such as 07:00, or a span such as 8h or 1h30m")


class CampaignTask(AcceptanceOptions, Overrides):
    """One task. An option that it leaves out is the campaign's."""

    task: Annotated[Words, REMOTE]
    """Its first line becomes the subject of its commit."""
    id: Annotated[Words | None, Option(remote=Name)] = None
    """What other tasks call it. Without one, its place in the list, from 1."""
    after: Annotated[tuple[Words, ...], Option(remote=list[Name])] = ()
    """The ids of the tasks that must have landed first."""
    context: Annotated[Text, REMOTE] = ""
    members: tuple[Words, ...] = ()
    verify: tuple[Words, ...] | None = None
    issue: int | None = Field(default=None, ge=1)
    """The number of the GitHub issue that it fixes. Its commit and its pull request close that issue."""

    @model_validator(mode="before")
    @classmethod
    def _as_people_write_it(cls, given: Any) -> Any:
        """A task may be just its text, an id a number, and a list of one just its entry."""
        if not isinstance(given, dict):
            return {"task": given} if isinstance(given, str) else given

        def text(value: Any) -> Any:
            return str(value) if type(value) is int else value

        fields = {name: text(value) if name == "id" else value for name, value in given.items()}
        for name in {"after", "members", "verify", "acceptance"} & given.keys():
            if (value := given[name]) is not None:
                fields[name] = [
                    text(each) for each in (value if isinstance(value, list | tuple) else [value])
                ]
        return fields

    @property
    def first_line(self) -> str:
        return self.task.strip().partition("\n")[0].strip()

    @property
    def title(self) -> str:
        return without_heading_mark(self.first_line)

    @property
    def has_acceptance_tests(self) -> bool:
        return bool(self.acceptance or self.acceptance_files)


GivenTask = str | Mapping[str, Any] | CampaignTask


class CampaignRequest(CheckOptions, ContestOptions, EnsembleRequest):
    """Work through a list of tasks, and land each on a new branch.

    Each task is an implement arena. Your checkout is not touched, and `moot resume` continues after an
    interruption.
    """

    tool: Literal["campaign"] = "campaign"
    tasks: Annotated[
        tuple[CampaignTask, ...],
        Option(
            argument="FILE",
            cli=Path,
            python=str | os.PathLike[str] | Iterable[GivenTask] | AsyncIterable[GivenTask],
            remote=Annotated[list[Words | CampaignTask], Field(max_length=MAX_TASKS)],
            defaults={"remote": [], "cli": None, "python": ()},
            for_agents="In order. The first line of each is its commit's subject. Each must make sense on "
            "its own.",
        ),
    ] = Field(default=(), max_length=MAX_TASKS)
    """The tasks. On the command line and in Python, this may be a task file. In Python, it may be an async
    iterable, which is read while the campaign runs."""
    keep_open: Annotated[bool, INTERNAL] = False
    """Wait for more tasks until the handle is closed, or the iterable of tasks has ended."""
    issues: Annotated[Words | None, Option(metavar="LABEL", remote=Name)] = None
    """Take the tasks from the open GitHub issues with this label, through `gh`."""
    name: Annotated[Text, REMOTE] = ""
    """What to call the campaign, if not as its task file does."""
    branch: Annotated[
        Words | None,
        Option(
            metavar="NAME",
            remote=Name,
            for_agents="The `branch` of an earlier campaign, to continue it. Its landed tasks are skipped.",
        ),
    ] = None
    """The branch to land on. A campaign's branch is continued. By default, it is the one that this task file
    was last run on, or else a new one."""
    until: Annotated[Words | None, Option(metavar="TIME", remote=Name)] = None
    """Start no task, and wait for no outage, after this: a local time such as 07:00, or a span such as 8h."""
    parallel: Annotated[int, REMOTE] = Field(default=1, ge=1, le=MAX_PARALLEL)
    """How many tasks are worked on at once."""
    review: Annotated[bool, REMOTE] = False
    """Have a council review each winner, and send its confirmed findings back for repair."""
    list_notes: Annotated[tuple[Text, ...], INTERNAL] = ()
    """Set by Moot: which items of the task file are not tasks."""
    list_context: Annotated[Text, INTERNAL] = ""
    """Set by Moot: the part of `context` that came from the task file."""
    task_file: Annotated[str | None, INTERNAL] = None
    """Set by Moot: the file that is read again for edits."""

    @field_validator("until")
    @classmethod
    def _is_a_time(cls, given: str | None) -> str | None:
        if given is not None:
            moment_of(given, datetime.now())
        return given

    @model_validator(mode="after")
    def _tasks_can_be_ordered(self) -> Self:
        if not (self.tasks or self.keep_open):
            raise ValueError("tasks: A campaign needs at least 1 task.")
        if self.keep_open and self.task_file:
            raise ValueError("A campaign that is kept open takes no task file.")
        ids = self.ids
        if len(set(ids)) < len(ids):
            twice = next(each for each in ids if ids.count(each) > 1)
            raise ValueError(f"Two tasks have the id {twice!r}. A task without one has its number.")
        waits = {id: task.after for id, task in zip(ids, self.tasks, strict=True)}
        for id, others in waits.items():
            if unknown := [other for other in others if other not in waits]:
                raise ValueError(f"Task {id} waits for {unknown[0]!r}, and no task has that id.")
        try:
            TopologicalSorter(waits).prepare()
        except CycleError as error:
            raise ValueError(f"Tasks wait for each other: {' → '.join(error.args[1][:10])}.") from None
        return self

    @property
    def ids(self) -> list[str]:
        return [task.id or str(number) for number, task in enumerate(self.tasks, 1)]

    @property
    def title(self) -> str:
        if not self.tasks:
            return self.name or "A queue of tasks"
        more = len(self.tasks) - 1
        return self.name or self.tasks[0].title + (f" (and {more} more)" if more else "")
