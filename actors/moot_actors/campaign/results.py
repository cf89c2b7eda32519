"""What a campaign returns."""

import shlex
from typing import Literal

from pydantic import ValidationInfo, field_validator

from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import Cost, EnsembleResult, Status
from moot_actors.verdict.decide import DecisionName
from moot_actors.verdict.evidence import Evidence, Examination, Verification
from moot_records import Record

REPORT_SO_FAR = Step("campaign", "report")
"""Where the journal of a running campaign has its `CampaignResult`, for `moot show`."""

EDITED_SINCE_LANDING = (
    "Its text has changed since it landed, and it was not done again. To have it redone, drop it first."
)

TaskStatus = Literal["landed", "already_done", "held", "needs_answer", "failed", "blocked", "pending"]


class BestAttempt(Record):
    """The patch that came closest. `moot apply RUN --contestant ID` applies it anyway."""

    run_id: str
    contestant: str
    verification: Verification
    branch: str | None = None
    commit: str | None = None


class PatchSize(Record):
    files: int
    added_lines: int
    removed_lines: int


class TaskResult(Record):
    id: str
    title: str
    status: TaskStatus = "pending"
    """`held` if its patch needs your review, and `blocked` if a task that it waits for did not land.
    `needs_answer` if its contestants asked `questions` instead of writing a patch, and `already_done` if the
    examiner confirmed that the branch needed no change. `pending` if the campaign ended before it."""
    commit: str | None = None
    run_id: str | None = None
    """Its last arena, which `moot show` prints."""
    cost: Cost = Cost.model_construct()
    duration_ms: int = 0
    winner: str | None = None
    evidence: Evidence | None = None
    decision: DecisionName | None = None
    """On the winner's patch. Null if no arena had a winner."""
    examination: Examination | None = None
    """Of the winner's patch. It lists the faults that remain, and the choices that the patch made."""
    reason: str = ""
    """Why it landed, or why it did not."""
    best_attempt: BestAttempt | None = None
    notes: list[str] = []
    summary: str = ""
    """What its patch does, in one sentence."""
    size: PatchSize | None = None
    passed_checks: list[str] = []
    fixed_tests: list[str] = []
    """The first few tests that fail without its patch and pass with it."""
    new_packages: list[str] = []
    """The packages that its patch adds or changes the version of."""
    warnings: list[str] = []
    """What the patch's author warned of in its last message."""
    last_message: str = ""
    """All of that message."""
    questions: list[str] = []
    """What contestants asked instead of writing a patch. Another contestant may still have written one."""
    why_unsigned: str | None = None
    """Set if your git signs commits, and could not sign this one."""
    after: list[str] = []
    """The ids of the tasks that it waits for."""
    issue: int | None = None
    """The GitHub issue that it fixes."""
    earlier: bool = False
    """Whether an earlier run on this branch finished it."""
    command: str | None = None
    """The one command that acts on it."""

    @property
    def is_done(self) -> bool:
        return self.status in ("landed", "already_done")


class CampaignResult(EnsembleResult):
    tool: Literal["campaign"] = "campaign"
    title: str
    branch: str | None = None
    """Null if the run was refused."""
    base_commit: str | None = None
    stopped: str | None = None
    """Why it ended early. Once that is fixed, `moot resume` continues it."""
    is_running: bool = False
    """Whether this is the report so far, of a campaign that is still at work."""
    waiting: str | None = None
    """What a running campaign is waiting for."""
    continue_command: str | None = None
    """The command that continues it on the same branch, once you have edited its tasks."""
    tasks: list[TaskResult] = []
    """In the order given."""
    is_queue: bool = False
    """Whether it was kept open for more tasks. It can then be resumed even after it has ended."""
    older_tasks: dict[TaskStatus, int] = {}
    """How many tasks of each status a queue no longer lists. One that it could not take is `failed`."""

    @field_validator("tasks")
    @classmethod
    def _with_commands(cls, tasks: list[TaskResult], info: ValidationInfo) -> list[TaskResult]:
        run_id, continue_command = info.data.get("run_id", ""), info.data.get("continue_command")
        return [
            task.model_copy(update={"command": _command_for(task, run_id, continue_command)})
            for task in tasks
        ]


class PullRequest(Record):
    branch: str
    commit: str
    base: str
    tasks: list[str]
    """The ids of the landed tasks that it has."""
    title: str
    body: str
    url: str | None = None
    is_new: bool = True
    """False if it was open already."""


class PublishResult(Record):
    version: Literal[1] = 1
    run_id: str
    """The campaign's."""
    status: Status
    message: str
    dry_run: bool = False
    notes: list[str] = []
    pull_requests: list[PullRequest] = []


class LostTask(Record):
    id: str
    title: str
    reason: str


class BranchChange(Record):
    """What `moot accept`, `moot drop` or `moot rebase` did."""

    version: Literal[1] = 1
    run_id: str
    status: Status
    """`incomplete` if the branch was rebuilt without some tasks. With any other but `ok`, it is unchanged."""
    message: str
    branch: str
    tip: str | None = None
    previous: str | None = None
    """The ref that keeps the old tip of a rebuilt branch."""
    lost: list[LostTask] = []
    """The tasks that conflict or fail their checks on the rebuilt branch."""
    notes: list[str] = []


def _command_for(task: TaskResult, run_id: str, continue_command: str | None) -> str | None:
    if task.status == "landed" and task.commit:
        return f"git show {task.commit[:12]}"
    if task.status == "held":
        return shlex.join(["moot", "accept", run_id, *(["--"] if task.id.startswith("-") else []), task.id])
    if task.status == "needs_answer" and continue_command:
        return continue_command
    return f"moot show {task.run_id}" if task.run_id else None
