"""What an arena returns."""

from typing import Literal

from moot_actors.agent.assignment import TranscriptEntry
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.kernel.results import EnsembleResult, IsolationReport, MemberOutcome, MemberStatus, RunResult
from moot_actors.verdict.decide import DecisionName
from moot_actors.verdict.evidence import Evidence, Examination, Missing, PatchEvidence, Verification
from moot_records import Record
from moot_sandbox.check_records import Obstacle, UncoveredStep

ArenaMode = Literal["plan", "implement"]
Strategy = Literal["verify_first", "diversity", "hybrid_score"]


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


class Ballot(Record):
    """One judge's answer on the patches in one order. Its labels have been replaced by contestants' ids."""

    judge: str
    order: list[str]
    choice: str | None
    """Null means that no patch does the task."""
    reason: str
    justified_test_changes: list[str] = []
    """Filled only in stored runs from before the examiner took over this question."""


class Judge(Record):
    status: Literal["disabled", "ok", "failed", "skipped"] = "disabled"
    member: str | None = None
    error: str | None = None
    ballots: list[Ballot] = []
    """Those of the patch judges."""
    choice: str | None = None
    """The patch that their vote settled on, if any."""
    reason: str | None = None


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
    """Whether this patch passes those that fail on the base."""
    broke: list[str] = []
    """Those that pass on the base and on their author's patch, but fail on this one."""


class RepairRound(Record):
    """What a contestant had at the end of one round. Round 0 is its first attempt."""

    round: int
    status: MemberStatus
    verification: Verification
    evidence: Evidence | None = None
    decision: DecisionName | None = None
    examination: Examination | None = None
    reasons: list[str] = []
    branch: str | None = None
    commit: str | None = None


class Contestant(MemberOutcome):
    rank: int
    reasons: list[str]
    verification: Verification
    score: float = 0

    decision: DecisionName | None = None
    """Null in a plan arena."""
    decision_reasons: list[str] = []
    examiner: str | None = None
    examination: Examination | None = None
    """Null if its patch was not examined."""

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
    flags: list[str] = []
    """Each says how its source seems to game the tests."""
    dispute: Literal["open", "justified", "rejected"] | None = None
    """Set if it passes only its own version of an existing test. The examiner rules on that."""
    changed_assertions: str | None = None
    """What it changes in old tests, as a diff."""
    rounds: list[RepairRound] = []
    """Empty unless it had a round of repair."""
    new_packages: list[str] = []
    """The packages that its patch adds or changes the version of."""
    changed_files: list[str] = []
    added_lines: int = 0
    removed_lines: int = 0
    risk: float | None = None
    diff: str | None = None
    """The patch for reading; a long one is cut, and says so. The branch has all of it."""
    summary: str | None = None
    """The agent's closing words."""
    warnings: list[str] = []
    """What those words warn of, such as a test that it could not run."""
    transcript: list[TranscriptEntry] = []


class CheckResult(RunResult):
    """This is the outcome of the checks on the base alone. `ok` means that an arena could use them."""

    tool: Literal["check"] = "check"
    base_commit: str | None = None
    isolation: IsolationReport | None = None
    checks: list[Check] = []
    obstacles: list[Obstacle] = []
    uncovered: list[UncoveredStep] = []
    """The test and lint commands of the project's CI that no check covers."""
    flaky_tests: list[str] = []
    """Tests that have both passed and failed on one base commit, in this run or in the last 30 days."""
    terms: VerificationPolicy | None = None


class ArenaResult(EnsembleResult):
    tool: Literal["arena"] = "arena"
    task: str
    mode: ArenaMode = "plan"
    strategy: Strategy = "verify_first"
    base_commit: str | None = None
    include_uncommitted: bool = False
    """Whether the base commit records changes that the user had not committed."""
    isolation: IsolationReport | None = None
    obstacles: list[Obstacle] = []
    """What the checks on the base needed and the sandbox did not give."""
    winner: str | None = None
    decision: DecisionName | None = None
    """The winner's, or `rejected` if there is none. Null in a plan arena, or if the run did not finish."""
    winner_evidence: PatchEvidence | None = None
    """What the winner's decision rests on."""
    no_examiner: Missing | None = None
    """Set if a patch was left unexamined because the examiner failed or was skipped."""
    declined: Literal["needs_answer", "already_done"] | None = None
    """Set if no contestant has a patch, and one asked a question or the examiner found the task done."""
    questions: list[str] = []
    """What contestants asked instead of writing a patch."""
    base_examination: Examination | None = None
    """The examiner's findings on a claim that the task is already done."""
    applied: list[str] = []
    """The contestants whose patches `moot apply` has brought in since."""
    contestants: list[Contestant] = []
    """Best first."""
    baseline: list[Check] = []
    terms: VerificationPolicy | None = None
    workers: list[str] = []
    """Those that did a job of this run, a contestant's or a check."""
    judge: Judge = Judge.model_construct()
    """The plan judge or the patch judge."""


class ApplyResult(RunResult):
    """Its `run_id` is the arena's. Unless the status is `ok`, the checkout has not changed."""

    tool: Literal["apply"] = "apply"
    contestant: str | None = None
    decision: DecisionName | None = None
    """The arena's decision on that patch."""
    changed_files: list[str] = []
    commit: str | None = None
    """The new commit, if one was asked for and made."""
    conflicts: list[str] = []
    """The paths where the patch clashes with later commits, or with uncommitted work."""
    verification: Verification | None = None
    """Of the combined tree; null if it was not checked."""
    checks: list[Check] = []
    isolation: IsolationReport | None = None
    """Of the checks."""
