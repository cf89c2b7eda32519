"""This module serves what a worker asks of the coordinator during a task: packs, uploads and spend."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import trio

from moot.providers.charges import is_free
from moot.providers.spend import RunSpend
from moot.state.spending import Charge, Reservation
from moot.workers import messages as m
from moot.workers.messages import WorkerError
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Member
from moot_actors.calls.model import ModelError
from moot_sandbox.git.program import GitError
from moot_sandbox.git.transfer import pack_commit

_UPLOAD_LIMITS = {"snapshot": m.MAX_SNAPSHOT_BYTES, "outcome": m.MAX_OUTCOME_BYTES}


@dataclass(kw_only=True)
class JobSession:
    """Holds the coordinator's state for one try of one job. Close it when the try ends."""

    run: RunContext
    account: RunSpend
    git_dir: Path
    folder: Path
    """The folder for this task's packs and uploads."""
    commits: Collection[str] = ()
    """The commits that the worker may ask for."""
    member: Member | None = None
    """The member whose calls the worker may pay for."""
    worker: str | None = None
    """The worker that took the task, once that is known."""
    _events_seen: int = 0
    _closed: bool = False
    _in_flight: dict[int, tuple[Reservation | None, m.ReserveRequest]] = field(default_factory=dict)
    _waiting: set[trio.CancelScope] = field(default_factory=set)

    async def answer(self, request: m.WorkerRequest) -> m.CoordinatorResponse:
        """Carry out a worker's request. A failure is returned as a refusal, not raised."""
        self.worker = request.worker
        with trio.CancelScope() as scope:
            self._waiting.add(scope)
            try:
                return await self._answer(request.question)
            except ModelError as error:
                return m.CoordinatorResponse(refusal=str(error), error_kind=error.kind)
            except (WorkerError, GitError, OSError) as error:
                return m.CoordinatorResponse(refusal=str(error))
            finally:
                self._waiting.discard(scope)
        return m.CoordinatorResponse(refusal="the job is over")

    def chunk(self, get: m.ChunkRequest) -> bytes:
        """Return a chunk of a pack that was asked for earlier. Temporal's thread calls this."""
        with self._pack(get.commit).open("rb") as pack:
            return os.pread(pack.fileno(), m.CHUNK_BYTES, get.offset)

    def forward_events(self, progress: m.TaskProgress) -> None:
        """Pass on the events that are new, on this run's clock."""
        self.worker = progress.worker
        if (unseen := progress.count - self._events_seen) > 0:
            self._events_seen = progress.count
            for event in progress.latest[-unseen:]:
                self.run.emit(event.model_copy(update={"run_id": self.run.id, "at_ms": self.run.now_ms}))

    def read(self, reply: bytes) -> m.TaskOutcome:
        """Parse the worker's reply, pass on its events and notes, and settle what it spent."""
        outcome = m.TaskOutcome.model_validate_json(reply)
        if outcome.uploaded:
            outcome = m.TaskOutcome.model_validate_json((self.folder / "outcome").read_bytes())
        self.forward_events(outcome.progress or m.TaskProgress(worker=outcome.worker))
        for note in outcome.notes:
            self.run.note(note)
        self._settle_all({number: outcome.charges.get(number) for number in self._in_flight})
        return outcome

    def close(self) -> None:
        """End waiting requests, and count each call in flight at its worst case, as it may be billed."""
        self._closed = True
        for scope in self._waiting:
            scope.cancel()
        if member := self.member:
            usd = Decimal(0) if is_free(member) else None
            self._settle_all(
                {
                    number: Charge(member=member.id, usd=usd, counted_usd=asked.usd)
                    for number, (_, asked) in self._in_flight.items()
                }
            )

    async def _answer(self, question: m.Question) -> m.CoordinatorResponse:
        match question:
            case m.PackRequest(commit=commit, haves=haves):
                await pack_commit(self.git_dir, commit, haves, self._pack(commit))
                return m.CoordinatorResponse(size=self._pack(commit).stat().st_size)
            case m.UploadRequest():
                self._store(question)
            case m.ReserveRequest():
                await self._reserve(question)
            case m.SettleRequest(number=number, charge=charge):
                self._settle_all({number: charge})
        return m.CoordinatorResponse()

    def _pack(self, commit: str) -> Path:
        if commit not in self.commits:
            raise WorkerError(f"the commit {commit[:12]} is not part of this job")
        return self.folder / f"{commit}.pack"

    def _store(self, put: m.UploadRequest) -> None:
        if put.offset + len(put.data) > (limit := _UPLOAD_LIMITS[put.file]):
            raise WorkerError(f"the {put.file} is over the limit of {limit >> 20} MB")
        path = self.folder / put.file
        path.touch()
        with path.open("r+b") as file:
            os.pwrite(file.fileno(), put.data, put.offset)

    async def _reserve(self, asked: m.ReserveRequest) -> None:
        if self.member is None:
            raise WorkerError("this job calls no model")
        self._settle_all({asked.number: None})  # It asks again if the answer was lost.
        self._in_flight[asked.number] = await self.account.reserve_usd(self.member, asked.usd), asked
        if self._closed:  # The reservation was granted just as the job ended.
            self._settle_all({asked.number: None})

    def _settle_all(self, charges: Mapping[int, Charge | None]) -> None:
        for number, charge in charges.items():
            if number in self._in_flight:
                self.account.settle(self._in_flight.pop(number)[0], charge)
