"""This module runs an arena's jobs on workers, and leaves the same branches and worktrees as a local run."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import trio

from moot.workers import messages as m
from moot.workers.coordinator.scheduler import JobScheduler, PendingJob
from moot.workers.messages import WorkerError
from moot_actors.arena.implement.contestant import ContestantRun
from moot_actors.arena.implement.flaky_memory import FlakyMemory
from moot_actors.arena.implement.jobs import CheckJob, CommitChecks, ContestantJob, Work
from moot_actors.arena.implement.local_executor import LocalExecutor
from moot_actors.calls.model import ModelError, ModelRequest, Reply
from moot_sandbox.git.program import GitError
from moot_sandbox.git.reading import CodeTree
from moot_sandbox.git.transfer import admit_commit

IMPORT_SECONDS = 300


@dataclass(frozen=True)
class RemoteExecutor:
    """Implements `Executor`. A failure of the workers is raised, so that a resumed run tries again."""

    scheduler: JobScheduler
    project: m.ProjectRef
    specs: Mapping[str, m.MemberSpec]
    local: LocalExecutor

    async def implement(self, job: ContestantJob, salvage: Callable[[Work], None]) -> Work:
        def report_retry(cause: str) -> None:
            self.local.run.report(job.step, "retrying", timeout_ms=job.timeout.ms, detail=cause)

        with _scratch() as folder:
            pending = PendingJob(
                task=m.ImplementTask(project=self.project, member=self.specs[job.member], job=job),
                folder=folder,
                billed_member=await self.local.resolve_member(job.member),
                on_retry=report_retry,
            )
            try:
                outcome = await self.scheduler.execute(pending)
            except trio.Cancelled:
                if pending.outcome and pending.outcome.work and not job.examines:
                    salvage(await self._import_work(job, pending.outcome.work, pending))
                raise
            if outcome.work is None:
                raise _failed(outcome)
            if job.examines:
                return outcome.work
            return await self._import_work(job, outcome.work, pending)

    async def check(self, job: CheckJob) -> CommitChecks:
        with _scratch() as folder:
            task = m.CheckTask(project=self.project, job=job)
            outcome = await self.scheduler.execute(PendingJob(task=task, folder=folder))
        if outcome.report is None:
            raise _failed(outcome)
        return outcome.report

    @property
    def flaky_memory(self) -> FlakyMemory | None:
        return self.local.flaky_memory

    def open(self) -> AbstractAsyncContextManager[None]:
        return self.local.open()

    def tree(self, commit: str) -> CodeTree:
        return self.local.tree(commit)

    async def reclaim(self, job: ContestantJob, work: Work) -> Work:
        return await self.local.reclaim(job, work)

    async def discard(self, worktree: str) -> bool:
        return await self.local.discard(worktree)

    async def generate(self, member: str, request: ModelRequest, timeout_ms: int) -> Reply:
        """Make one model call on a worker. The caller meters it. Raises `ModelError`."""
        task = m.GenerateTask(member=self.specs[member], request=request, timeout_ms=timeout_ms)
        try:
            with _scratch() as folder:
                outcome = await self.scheduler.execute(PendingJob(task=task, folder=folder))
        except WorkerError as error:
            raise ModelError("failed", str(error)) from None
        if outcome.reply is None:
            raise ModelError(outcome.error_kind or "failed", str(_failed(outcome)))
        return outcome.reply

    async def _import_work(self, job: ContestantJob, work: Work, pending: PendingJob) -> Work:
        """The patch is described from the objects that arrived, not from what the worker says of them."""
        assert pending.outcome
        assert pending.snapshot_pack
        commit, worker = pending.outcome.snapshot, pending.outcome.worker
        attempt = ContestantRun(self.local.run, job)
        attempt.work = work.model_copy(
            update={"id": job.seat, "worker": worker, "patch": None, "worktree": None}
        )
        if commit is None:
            attempt.fail(work.error or f"the worker {worker} sent no snapshot")
            return attempt.work
        workspaces = self.local.workspaces
        try:
            with trio.fail_after(IMPORT_SECONDS, shield=True):
                if commit != job.base:
                    await admit_commit(
                        workspaces.checkout.git_dir,
                        pending.snapshot_pack,
                        commit,
                        max_bytes=m.MAX_SNAPSHOT_BYTES,
                        parent=job.base,
                    )
                snapshot = await workspaces.adopt(job.workspace, commit)
                patch = await self.local.describe(job, snapshot.commit, snapshot.branch)
        except (GitError, OSError, trio.TooSlowError) as error:
            attempt.fail(
                f"its snapshot from {worker} could not be imported: {str(error) or 'that took too long'}"
            )
        else:
            notes = [*work.notes, *(f"{job.seat}: {note}" for note in snapshot.notes)]
            attempt.amend(patch=patch, worktree=snapshot.worktree, notes=notes)
        return attempt.work


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="moot-", ignore_cleanup_errors=True) as name:
        yield Path(name)


def _failed(outcome: m.TaskOutcome) -> WorkerError:
    return WorkerError(f"on the worker {outcome.worker}: {outcome.failure}")
