"""Doing an arena's jobs on workers, with the same branches and worktrees here as a local run leaves."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import trio

from moot.workers import messages as m
from moot.workers.errors import WorkerError
from moot.workers.placing import Errand, Placer
from moot_actors.arena.contestant import Attempt
from moot_actors.arena.jobs import CheckJob, CheckReport, ContestantJob, Work
from moot_actors.arena.local_executor import LocalExecutor
from moot_actors.journal import Step
from moot_actors.model import ModelError, ModelRequest, Reply
from moot_sandbox.git.program import GitError
from moot_sandbox.git.transfer import admit_commit

ADOPTING_SECONDS = 300


@dataclass(frozen=True)
class RemoteExecutor:
    """Implements `Executor`. A failure of the workers is raised, so that a resumed run tries again."""

    placer: Placer
    project: m.Project
    cards: Mapping[str, m.Card]
    here: LocalExecutor

    async def implement(self, job: ContestantJob, salvage: Callable[[Work], None]) -> Work:
        def report_retry(cause: str) -> None:
            step = Step(job.seat, "implement")
            self.here.run.report(step, "retrying", timeout_ms=job.timeout.ms, detail=cause)

        with _scratch() as folder:
            errand = Errand(
                task=m.Implement(project=self.project, card=self.cards[job.member], job=job),
                folder=folder,
                payer=await self.here.resolve_member(job.member),
                on_retry=report_retry,
            )
            try:
                outcome = await self.placer.place(errand)
            except trio.Cancelled:
                if errand.outcome and errand.outcome.work:
                    salvage(await self._bring_home(job, errand.outcome.work, errand))
                raise
            if outcome.work is None:
                raise _failed(outcome)
            return await self._bring_home(job, outcome.work, errand)

    async def check(self, job: CheckJob) -> CheckReport:
        with _scratch() as folder:
            task = m.Check(project=self.project, job=job)
            outcome = await self.placer.place(Errand(task=task, folder=folder))
        if outcome.report is None:
            raise _failed(outcome)
        return outcome.report

    async def reclaim(self, work: Work) -> Work:
        return await self.here.reclaim(work)

    async def discard(self, worktree: str) -> bool:
        return await self.here.discard(worktree)

    async def generate(self, member: str, request: ModelRequest, timeout_ms: int) -> Reply:
        """One call, which the caller meters. Raises `ModelError`."""
        task = m.Generate(card=self.cards[member], request=request, timeout_ms=timeout_ms)
        try:
            with _scratch() as folder:
                outcome = await self.placer.place(Errand(task=task, folder=folder))
        except WorkerError as error:
            raise ModelError("failed", str(error)) from None
        if outcome.reply is None:
            raise ModelError(outcome.error_kind or "failed", str(_failed(outcome)))
        return outcome.reply

    async def _bring_home(self, job: ContestantJob, work: Work, errand: Errand) -> Work:
        """The patch is described from the objects that arrived, not from what the worker says of them."""
        assert errand.outcome
        assert errand.snapshot_pack
        commit, worker = errand.outcome.snapshot, errand.outcome.worker
        attempt = Attempt(self.here.run, job)
        attempt.work = work.model_copy(
            update={"id": job.seat, "worker": worker, "patch": None, "worktree": None}
        )
        if commit is None:
            attempt.fail(work.error or f"the worker {worker} sent no snapshot")
            return attempt.work
        workspaces = self.here.workspaces
        try:
            with trio.fail_after(ADOPTING_SECONDS, shield=True):
                if commit != job.base:
                    await admit_commit(
                        workspaces.primary.git_dir,
                        errand.snapshot_pack,
                        commit,
                        max_bytes=m.MAX_SNAPSHOT_BYTES,
                        parent=job.base,
                    )
                snapshot = await workspaces.adopt(job.seat, commit)
                patch = await self.here.describe(job, snapshot)
        except (GitError, OSError, trio.TooSlowError) as error:
            attempt.fail(f"its snapshot from {worker} was not taken in: {str(error) or 'that took too long'}")
        else:
            notes = [*work.notes, *(f"{job.seat}: {note}" for note in snapshot.notes)]
            attempt.amend(patch=patch, worktree=snapshot.worktree, notes=notes)
        return attempt.work


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="moot-", ignore_cleanup_errors=True) as name:
        yield Path(name)


def _failed(outcome: m.Outcome) -> WorkerError:
    return WorkerError(f"on the worker {outcome.worker}: {outcome.failure}")
