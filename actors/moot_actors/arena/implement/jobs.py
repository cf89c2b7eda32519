"""The arena's work as plain values, and the executor that does it.

A job holds no path of a host and no live object, so it can be sent to another machine that has its commits.
"""

from collections.abc import Callable
from typing import Protocol

from moot_actors.agent.assignment import TranscriptEntry
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.calls.members import Timeout
from moot_actors.kernel.results import MemberOutcome
from moot_records import Record
from moot_sandbox.check_records import CheckRun
from moot_sandbox.secrets.found import Withheld


class ContestantJob(Record):
    seat: str
    member: str
    """An id, which the executor resolves."""
    base: str
    prompt: str
    timeout: Timeout
    policy: VerificationPolicy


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


class Overlay(Record):
    """Files as they are in another commit. One that is absent there is removed."""

    source: str
    paths: list[str]


class CheckJob(Record):
    commit: str
    overlay: Overlay | None = None
    policy: VerificationPolicy
    known_failures: dict[str, list[str]] | None = None
    """The base's failing tests, by check. If given, a check in which another test fails is run again."""

    def suspects(self, run: CheckRun) -> list[str]:
        """The failed tests that may be flaky."""
        if self.known_failures is None:
            return []
        known = set(self.known_failures.get(run.spec.name, ()))
        return [name for name in run.failed_tests if name not in known]


class CheckReport(Record):
    runs: list[CheckRun] = []
    reruns: list[CheckRun] = []
    """Of the checks with suspects, in the same worktree."""
    setup_failure: str | None = None
    """If there is one, no check was run."""
    import_doubt: str | None = None
    """Why the checks may have imported other code than this commit's."""
    withheld: list[str] = []
    """The checkout's ignored paths that the worktree lacks."""
    notes: list[str] = []
    secrets: list[Withheld] = []
    """As in `Work`."""

    def run_of(self, name: str) -> CheckRun | None:
        return next((run for run in self.runs if run.spec.name == name), None)


class Executor(Protocol):
    async def implement(self, job: ContestantJob, salvage: Callable[[Work], None]) -> Work:
        """Run one contestant. If this is cancelled, `salvage` first gets the partial work."""

    async def check(self, job: CheckJob) -> CheckReport:
        """Run checks on exactly the job's files, in a worktree of their own."""

    async def reclaim(self, work: Work) -> Work:
        """Work from before a run was resumed, with its branch, and its worktree if that is still there."""

    async def discard(self, worktree: str) -> bool:
        """Remove a contestant's worktree, and say whether that worked. Its branch stays."""
