"""What the results of all tools have in common."""

from datetime import datetime
from typing import Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from moot_records import Record
from moot_sandbox.confinement.policy import SandboxMode
from moot_sandbox.secrets.found import Withheld

Tool = Literal["council", "arena", "run", "fan_out", "apply", "check", "campaign", "probe"]

Shortfall = Literal["incomplete", "no_winner", "checks_unavailable", "spend_exhausted", "conflict", "failed"]
RefusalStatus = Literal[
    "disabled",
    "context_rejected",
    "budget_rejected",
    "insufficient_members",
    "not_git",
    "no_base_commit",
    "dirty_worktree",
    "sandbox_unavailable",
    "local_unavailable",
    "approval_required",
]
Status = Literal["ok", "cancelled"] | Shortfall | RefusalStatus

ErrorKind = Literal[
    "auth",
    "unknown_model",
    "no_credit",
    "too_large",
    "bad_request",
    "refused",
    "rate_limit",
    "unavailable",
    "stalled",
    "circuit_open",
    "invalid",
    "spend_exhausted",
    "failed",
]
PASSING_ERRORS: frozenset[ErrorKind] = frozenset({"rate_limit", "unavailable", "stalled", "circuit_open"})
OUTAGE_ERRORS: frozenset[ErrorKind] = PASSING_ERRORS | {
    "auth",
    "no_credit",
    "unknown_model",
    "spend_exhausted",
}
"""These say nothing about the work that the member was given."""
MemberStatus = Literal["ok", "timeout", "error", "invalid", "cancelled"]


_NOT_SUMS = ("usd", "unpriced_members")


class Cost(Record):
    usd: float | None = 0.0
    """What the run spent, or null if the cost of any call is unknown."""
    known_usd: float = 0.0
    """The part of it that is known."""
    calls: int = 0
    """Billable generations."""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The part of the input that was read from the providers' caches."""
    saved_usd: float = 0.0
    """What caching saved, less what writing the caches cost."""
    unpriced_members: list[str] = []

    def __add__(self, other: "Cost") -> "Cost":
        sums = {name: value + getattr(other, name) for name, value in self if name not in _NOT_SUMS}
        unpriced = sorted({*self.unpriced_members, *other.unpriced_members})
        return Cost(usd=None if unpriced else sums["known_usd"], unpriced_members=unpriced, **sums)


class MemberOutcome(Record):
    id: str
    status: MemberStatus
    error: str | None = None
    error_kind: ErrorKind | None = None
    timeout_ms: int
    duration_ms: int = 0
    """Not counting the time that it waited for a free slot at the provider."""
    retry_after: SkipJsonSchema[float | None] = Field(default=None, exclude=True)
    """The seconds that the provider asked to wait. It is not stored."""


class Outage(Record):
    """A step that a member could not finish because of its provider, its account or a spend cap."""

    member: str
    phase: str
    kind: ErrorKind
    error: str
    resets_at: datetime | None = None
    """When to try again, if the provider said."""

    @property
    def passes_by_itself(self) -> bool:
        """If not, the user has to fix a key, an account or a cap."""
        return self.kind in PASSING_ERRORS or (self.kind == "no_credit" and self.resets_at is not None)


class Span(Record):
    """One member's work in one phase, for the timeline."""

    member: str
    phase: str
    round: int = 0
    started_ms: int
    duration_ms: int
    status: MemberStatus


class RunPlan(Record):
    """What a run is about to do, as shown for approval and by a dry run."""

    members: list[str]
    standby: list[str] = []
    """Spares that may replace a member that fails."""
    judges: list[str] = []
    """Members that will judge the patches."""
    families: list[str]
    hosts: list[str]
    """Who will receive the text."""
    commands: list[str] = []
    reads: str | None = None
    """Who may read the repository's files, beside what is in the context."""
    tasks: list[str] = []
    """A campaign's tasks, each as its id and first line."""
    isolation: str | None = None
    parts: int = 1
    """How many parts a council's diff is reviewed in. The calls and the estimate count all of them."""
    max_calls: int | None = None
    estimated_usd: float | None = None
    """The worst case, or null if it is unknown."""
    likely_usd: float | None = None
    """What its implement arenas will probably cost, going by earlier ones. Null without that history."""


class ContextAdmission(Record):
    status: Literal["accepted", "rejected"]
    supplied_characters: int
    """In UTF-16 code units."""
    max_characters: int
    sha256: str


class PromptBudget(Record):
    ok: bool
    unknown_limit_members: list[str] = []
    prompt_bytes: int = 0
    """Of the largest prompt that was checked."""
    problems: list[str] = []


class IsolationReport(Record):
    mode: SandboxMode
    mechanism: str
    network: bool = False
    unprotected: list[str] = []
    standing_limits: list[str] = []
    """The entries of `unprotected` and `notes` that are the same on every run. The verdict omits them."""


class RunResult(Record):
    version: Literal[1] = 1
    run_id: str
    tool: Tool
    status: Status
    message: str
    notes: list[str] = []
    withheld: list[Withheld] = []
    """The secrets that were kept from the models."""
    cost: Cost = Cost.model_construct()
    dry_run: bool = False
    plan: RunPlan | None = None
    """Null if the run was refused before its members were known."""
    started_at: datetime | None = None
    duration_ms: int = 0
    timeline: list[Span] = []


class EnsembleResult(RunResult):
    """These fields are null if the run was refused before the check that sets them."""

    context_admission: ContextAdmission | None = None
    prompt_budget: PromptBudget | None = None
    outages: list[Outage] = []
    """In a campaign's arenas and reviews: the steps that are done again once the member is back."""
