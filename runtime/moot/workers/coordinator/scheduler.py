"""This module gets a job done by some worker, though others may be busy, unsuitable or lost."""

import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import trio

from moot.providers.spend import RunSpend
from moot.workers import messages as m
from moot.workers.coordinator.directory import WorkerDirectory, discover_workers
from moot.workers.coordinator.dispatcher import Dispatcher
from moot.workers.coordinator.session import JobSession
from moot.workers.messages import Declined, Lost, Unclaimed, WorkerError
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Member

_MAX_REFUSALS = 8


@dataclass(kw_only=True)
class PendingJob:
    """Holds a job across its tries, and what the last try brought back."""

    task: m.JobTask
    folder: Path
    """The folder for the packs and uploads of every try."""
    billed_member: Member | None = None
    on_retry: Callable[[str], None] = lambda cause: None
    outcome: m.TaskOutcome | None = None
    """This is set after a cancel too, if the worker replied in time."""
    snapshot_pack: Path | None = None

    @property
    def title(self) -> str:
        return m.title_of(self.task)

    @property
    def member(self) -> m.MemberSpec | None:
        return None if isinstance(self.task, m.CheckTask) else self.task.member


@dataclass(kw_only=True)
class JobScheduler:
    """Chooses a worker for each job of a run, and tries another when one declines or is lost."""

    run: RunContext
    account: RunSpend
    git_dir: Path
    dispatcher: Dispatcher
    directory: WorkerDirectory
    members: Sequence[str]
    """The names to ask about when the workers are discovered again."""
    used: set[str]
    """The scheduler adds the name of each worker that has done a job."""
    _assigned: Counter[str] = field(default_factory=Counter)
    _discovery_lock: trio.Lock = field(default_factory=trio.Lock)

    async def execute(self, pending: PendingJob) -> m.TaskOutcome:
        """Return the job's outcome. Raises `WorkerError` after a second loss, or if no worker is left."""
        avoided: dict[str, str] = {}
        losses = 0
        while len(avoided) < _MAX_REFUSALS:
            directory, target = self.directory, self._choose_worker(pending, avoided)
            session = JobSession(
                run=self.run,
                account=self.account,
                git_dir=self.git_dir,
                folder=Path(tempfile.mkdtemp(dir=pending.folder)),
                commits=pending.task.commits,
                member=pending.billed_member,
            )
            try:
                return await self._send(pending, target, session)
            except Unclaimed:
                await self._rediscover(directory)
            except Declined as refusal:
                avoided[session.worker or ""] = f"{session.worker} declined: {refusal}"
                self.run.note(f"The worker {session.worker} declined {pending.title}: {refusal}")
            except Lost as loss:
                name = session.worker or target
                cause = f"{f'the worker {name}' if name else 'a worker'} was lost: {loss}"
                avoided[name or ""] = cause
                if name:
                    self.directory.exclude(name, f"it was lost: {loss}")
                if (losses := losses + 1) > 1:
                    raise WorkerError(f"on the second try too, {cause}") from None
                if not self._candidates(pending, avoided):
                    await self._rediscover(self.directory)
                self._choose_worker(pending, avoided)
                self.run.note(
                    f"{pending.title[0].upper()}{pending.title[1:]} was retried elsewhere, as {cause}."
                )
                pending.on_retry(cause)
        raise WorkerError("; ".join(avoided.values()))

    def _candidates(self, pending: PendingJob, avoided: Collection[str]) -> list[str]:
        return [name for name in self.directory.workers_for(pending.member) if name not in avoided]

    def _choose_worker(self, pending: PendingJob, avoided: dict[str, str]) -> str | None:
        """None leaves the choice to Temporal, which is right when any worker on the queue will do."""
        candidates, offers = self._candidates(pending, avoided), self.directory.offers
        if not candidates:
            gone = (f"{name}: {why}" for name, why in self.directory.excluded.items() if name not in avoided)
            causes = "; ".join([*avoided.values(), *gone]) or "none polls the queue"
            raise WorkerError(f"no worker is left for {pending.title} ({causes})")
        if len(candidates) == len(offers) and not self.directory.excluded and not avoided:
            return None
        return min(candidates, key=lambda name: self._assigned[name] / offers[name].slots)

    async def _send(self, pending: PendingJob, target: str | None, session: JobSession) -> m.TaskOutcome:
        queue = self.dispatcher.connection.settings.task_queue
        if target:
            queue = m.own_queue(queue, target)
        elif isinstance(pending.task, m.CheckTask):
            queue = m.check_queue(queue)

        def keep(outcome: m.TaskOutcome) -> None:
            pending.outcome, pending.snapshot_pack = outcome, session.folder / "snapshot"
            self.used.add(outcome.worker)

        self._assigned[target or ""] += 1
        try:
            outcome = await self.dispatcher.send(queue, pending.task, session, keep)
        finally:
            self._assigned[target or ""] -= 1
        keep(outcome)
        return outcome

    async def _rediscover(self, stale: WorkerDirectory) -> None:
        """Tell busy workers from those that are gone. Jobs that wait together share one discovery."""
        async with self._discovery_lock:
            if self.directory is stale:
                self.directory = await discover_workers(self.dispatcher, self.members)
