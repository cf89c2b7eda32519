"""What a campaign returns."""

from typing import Literal

from moot_actors.arena.results import Evidence, Verification
from moot_actors.kernel.results import Cost, EnsembleResult
from moot_records import Record

TaskStatus = Literal["landed", "failed", "blocked", "pending"]


class BestAttempt(Record):
    """The patch that came closest. `moot apply RUN --contestant ID` brings it in all the same."""

    run_id: str
    contestant: str
    verification: Verification
    branch: str | None = None
    commit: str | None = None


class TaskResult(Record):
    id: str
    title: str
    status: TaskStatus = "pending"
    """`blocked` if a task that it waits for did not land, and `pending` if the campaign ended before it."""
    commit: str | None = None
    run_id: str | None = None
    """Its last arena, which `moot show` prints."""
    cost: Cost = Cost.model_construct()
    duration_ms: int = 0
    winner: str | None = None
    evidence: Evidence | None = None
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
    """Why it ended early. Once that is mended, `moot resume` goes on."""
    tasks: list[TaskResult] = []
    """In the order given."""
