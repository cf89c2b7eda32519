"""What a campaign returns."""

from typing import Literal

from moot_actors.kernel.results import Cost, EnsembleResult
from moot_actors.verdict.decide import DecisionName
from moot_actors.verdict.evidence import Evidence, Examination, Verification
from moot_records import Record

TaskStatus = Literal["landed", "held", "failed", "blocked", "pending"]


class BestAttempt(Record):
    """The patch that came closest. `moot apply RUN --contestant ID` applies it anyway."""

    run_id: str
    contestant: str
    verification: Verification
    branch: str | None = None
    commit: str | None = None


class TaskResult(Record):
    id: str
    title: str
    status: TaskStatus = "pending"
    """`held` if its patch needs your review, and `blocked` if a task that it waits for did not land.
    `pending` if the campaign ended before it."""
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


class CampaignResult(EnsembleResult):
    tool: Literal["campaign"] = "campaign"
    title: str
    branch: str | None = None
    """Null if the run was refused."""
    base_commit: str | None = None
    stopped: str | None = None
    """Why it ended early. Once that is fixed, `moot resume` continues it."""
    tasks: list[TaskResult] = []
    """In the order given."""
