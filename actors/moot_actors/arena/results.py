"""What an arena returns."""

from typing import Literal

from moot_actors.agent.assignment import TranscriptEntry
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.kernel.results import EnsembleResult, IsolationReport, MemberOutcome
from moot_records import Record

ArenaMode = Literal["plan", "implement"]
Strategy = Literal["verify_first", "diversity", "hybrid_score"]
Verification = Literal["pass", "changed_checks", "unknown", "fail"]
Evidence = Literal["fixed", "no_regression"]


class Proposal(Record):
    approach: str
    steps: list[str] = []
    risks: list[str] = []
    risk_score: float
    """Self-assessed, from 0 to 20."""


class Rubric(Record):
    """The judge's marks, each from 0 to 10."""

    requirement_coverage: float
    feasibility: float
    verification_plan: float
    risk_evidence: float


class Judge(Record):
    status: Literal["disabled", "ok", "failed", "skipped"] = "disabled"
    member: str | None = None
    error: str | None = None


class Check(Record):
    """One check, on the base commit or on a patch."""

    name: str
    kind: Literal["test", "typecheck", "lint", "custom"]
    command: str
    status: Literal["pass", "fail", "timeout", "unavailable"]
    counted: bool = True
    """Whether it bears on the verdict."""
    detail: str = ""
    """What happened, in a line."""
    duration_ms: int = 0
    tests_run: int | None = None
    """Null where the runner does not report single tests."""
    failed: list[str] = []
    fixed: list[str] = []
    """Tests that fail on the base and pass here."""
    broke: list[str] = []
    flaky: list[str] = []
    output_tail: str = ""


class CrossTest(Record):
    """Another contestant's new tests, run on this patch."""

    author: str
    passed: bool


class Contestant(MemberOutcome):
    rank: int
    reasons: list[str]
    verification: Verification
    score: float = 0

    proposal: Proposal | None = None
    judge_score: float | None = None
    """From 0 to 40."""
    rubric: Rubric | None = None

    worker: str | None = None
    """Where it ran. Null is this machine."""
    worktree: str | None = None
    branch: str | None = None
    commit: str | None = None
    commit_range: str | None = None
    checks: list[Check] = []
    evidence: Evidence | None = None
    cross_tests: list[CrossTest] = []
    changed_files: list[str] = []
    added_lines: int = 0
    removed_lines: int = 0
    risk: float | None = None
    diff: str | None = None
    """The patch for reading; a long one is cut, and says so. The branch has all of it."""
    summary: str | None = None
    """The agent's closing words."""
    transcript: list[TranscriptEntry] = []


class ArenaResult(EnsembleResult):
    tool: Literal["arena"] = "arena"
    task: str
    mode: ArenaMode = "plan"
    strategy: Strategy = "verify_first"
    base_commit: str | None = None
    isolation: IsolationReport | None = None
    winner: str | None = None
    contestants: list[Contestant] = []
    """Best first."""
    baseline: list[Check] = []
    terms: VerificationPolicy | None = None
    workers: list[str] = []
    """Those that did a job of this run, a contestant's or a check."""
    judge: Judge = Judge.model_construct()
    """The plan judge or the patch judge."""
