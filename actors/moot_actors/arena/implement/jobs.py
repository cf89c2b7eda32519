"""The arena's work as plain values, and the executor that does it.

A job holds no path of a host and no live object, so it can be sent to another machine that has its commits.
"""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from moot_actors.agent.assignment import TranscriptEntry
from moot_actors.arena.implement.flaky_memory import FlakyMemory
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.calls.members import Timeout
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import MemberOutcome
from moot_records import Record
from moot_sandbox.check_records import CheckRun, Obstacle, Overlay, ProbeRun, Rerun, TimeLimit
from moot_sandbox.checks.scheduling import BASELINE_LIMIT
from moot_sandbox.git.reading import CodeTree
from moot_sandbox.secrets.found import Withheld


class ContestantJob(Record):
    seat: str
    member: str
    """An id, which the executor resolves."""
    base: str
    task: str = ""
    prompt: str
    """What the work is for."""
    guidance: str = ""
    """This follows the prompt, and says how to go about it."""
    round: int = 0
    """Above 0, it is a round of repair."""
    start: str | None = None
    """The commit of the patch to go on from."""
    examines: bool = False
    """Whether this is an agent program examining `start`, in a worktree that is then thrown away."""
    timeout: Timeout
    policy: VerificationPolicy

    @property
    def step(self) -> Step:
        return (
            Step(self.seat, "examine", self.round) if self.examines else self.step_of(self.seat, self.round)
        )

    @staticmethod
    def step_of(seat: str, round: int) -> Step:
        return Step(seat, "repair" if round else "implement", round)

    @property
    def workspace(self) -> str:
        """Return the name of its worktree and branch. Each round has its own, so that no patch is lost."""
        return f"{self.seat} repair {self.round}" if self.round else self.seat


class Work(MemberOutcome):
    """What a contestant left, however it ended."""

    patch: Patch | None = None
    """Null if no snapshot could be taken."""
    worktree: str | None = None
    worker: str | None = None
    summary: str | None = None
    transcript: list[TranscriptEntry] = []
    notes: list[str] = []
    secrets: list[Withheld] = []
    """What had been hidden by its end, for a coordinator that is elsewhere or is resumed."""


class CheckJob(Record):
    commit: str
    overlays: list[Overlay] = []
    policy: VerificationPolicy
    is_baseline: bool = False
    known_failures: dict[str, list[str]] = {}
    """The base's failing tests, by check."""
    rerun: Rerun | None = None
    """If set, the last check is repeated, after those before it have run once. This is never cached."""
    limits: dict[str, TimeLimit] = {}
    """By check, as derived from the baseline."""
    probe: str | None = None
    """An examiner's command, which is run in place of the checks."""
    installed_for: str | None = None
    """The commit whose dependencies are installed, if not `commit`."""

    @property
    def all_overlays(self) -> list[Overlay]:
        return [*self.overlays, *filter(None, [self.policy.acceptance])]

    def limit_of(self, name: str) -> TimeLimit:
        if self.policy.derives_limits:
            return self.limits.get(name, BASELINE_LIMIT)
        return TimeLimit(total_ms=self.policy.timeout_ms)

    def new_failures(self, run: CheckRun) -> list[str]:
        known = set(self.known_failures.get(run.spec.name, ()))
        return [name for name in run.failed_tests if name not in known]


class CommitChecks(Record):
    """The runs of all the checks on one commit."""

    runs: list[CheckRun] = []
    reruns: list[CheckRun] = []
    """The runs that a job's `rerun` asked for, all in one worktree."""
    probe: ProbeRun | None = None
    setup_failure: str | None = None
    """If there is one, no check was run."""
    skips_acceptance: bool = False
    """On the base: whether the acceptance tests made no difference to what was run."""
    import_doubt: str | None = None
    """Why the checks may have imported other code than this commit's."""
    not_installed: str | None = None
    """Why the commit's dependencies could not be installed."""
    stale_locks: list[str] = []
    """The lock files that do not match the manifests which the commit changes."""
    obstacles: list[Obstacle] = []
    """On the base: what the checks needed and the sandbox did not give."""
    weak_evidence: list[str] = []
    """On the base: a sentence for each check whose passing says little."""
    withheld: list[str] = []
    """The checkout's ignored paths that the worktree lacks."""
    notes: list[str] = []
    secrets: list[Withheld] = []
    """As in `Work`."""

    @property
    def some_test_passes(self) -> bool:
        return any(run.tests and (run.tests.passed or run.tests.unnamed_passes) for run in self.runs)

    @property
    def duration_ms(self) -> int:
        return sum(run.duration_ms for run in self.runs)

    def run_of(self, name: str) -> CheckRun | None:
        return next((run for run in self.runs if run.spec.name == name), None)


class Executor(Protocol):
    @property
    def flaky_memory(self) -> FlakyMemory | None:
        """Return where the project's flaky tests are remembered, on the coordinator's machine."""

    def open(self) -> AbstractAsyncContextManager[None]:
        """Keep what one run's jobs share for as long as the block lasts."""

    async def implement(self, job: ContestantJob, salvage: Callable[[Work], None]) -> Work:
        """Run one contestant. If this is cancelled, `salvage` first gets the partial work."""

    async def check(self, job: CheckJob) -> CommitChecks:
        """Run checks on exactly the job's files, in a worktree of their own."""

    def tree(self, commit: str) -> CodeTree:
        """Return a commit's files, for the judge and the examiner to read."""

    async def reclaim(self, job: ContestantJob, work: Work) -> Work:
        """Return work from before a resume, with its branch, and its worktree if that is still there."""

    async def discard(self, worktree: str) -> bool:
        """Remove a contestant's worktree, and say whether that worked. Its branch stays."""
