"""This module lets a worker ask a task's coordinator for commits, uploads and permission to spend."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import Literal

from moot._util.nurseries import open_background
from moot.providers.charges import charge_for, worst_case_usd
from moot.state.spending import Charge
from moot.workers import messages as m
from moot.workers.messages import WorkerError
from moot.workers.temporal.connection import TemporalConnection
from moot_actors.calls.members import Member
from moot_actors.calls.metering import Generation, Meter
from moot_actors.calls.model import ModelError
from moot_actors.kernel.deadline import Deadline

CHUNKS_AT_ONCE = 2
TRIES = 3


@dataclass(frozen=True)
class CoordinatorClient:
    """Makes requests of the coordinator on behalf of one task."""

    connection: TemporalConnection
    call_id: str
    message: m.TaskMessage
    worker: str

    async def ask(self, question: m.Question) -> m.CoordinatorResponse:
        """Make a request. Raises `WorkerError`, or `ModelError` if a spend cap refuses it."""
        request = m.WorkerRequest(session_id=self.message.session_id, worker=self.worker, question=question)
        queue = self.message.coordinator_queue
        encoded = request.model_dump_json().encode()
        reply = await _with_retries(lambda: self.connection.call(queue, queue, encoded, question.kind))
        response = m.CoordinatorResponse.model_validate_json(reply)
        if response.refusal and response.error_kind:
            raise ModelError(response.error_kind, response.refusal)
        if response.refusal:
            raise WorkerError(response.refusal)
        return response

    async def download(self, commit: str, haves: list[str], target: Path) -> None:
        """Write a pack of `commit`, less what `haves` hold, to `target`. Raises `WorkerError`."""
        size = (await self.ask(m.PackRequest(commit=commit, haves=haves))).size
        if size > m.MAX_BASE_BYTES:
            raise WorkerError(f"the commit's files are over the limit of {m.MAX_BASE_BYTES >> 20} MB")
        with target.open("wb") as file:

            async def get(offset: int) -> None:
                request = (
                    m.ChunkRequest(session_id=self.message.session_id, commit=commit, offset=offset)
                    .model_dump_json()
                    .encode()
                )
                os.pwrite(
                    file.fileno(),
                    await _with_retries(lambda: self.connection.read(self.call_id, request)),
                    offset,
                )

            await _each_chunk(size, get)

    async def upload(self, name: Literal["snapshot", "outcome"], source: Path, limit: int) -> None:
        """Send a file in chunks. Raises `WorkerError`, at once if it has more than `limit` bytes."""
        if (size := source.stat().st_size) > limit:
            raise WorkerError(f"the {name} is over the limit of {limit >> 20} MB")
        with source.open("rb") as file:

            async def put(offset: int) -> None:
                await self.ask(
                    m.UploadRequest(
                        file=name, offset=offset, data=os.pread(file.fileno(), m.CHUNK_BYTES, offset)
                    )
                )

            await _each_chunk(size, put)


async def _with_retries(request: Callable[[], Awaitable[bytes]]) -> bytes:
    """Any request can be made twice, and one that an overloaded server drops must not cost the job."""
    for _ in range(TRIES - 1):
        with suppress(WorkerError):
            return await request()
    return await request()


async def _each_chunk(size: int, transfer: Callable[[int], Awaitable[None]]) -> None:
    offsets = iter(range(0, size, m.CHUNK_BYTES))

    async def transfer_remaining() -> None:
        for offset in offsets:
            await transfer(offset)

    async with open_background() as nursery:
        for _ in range(CHUNKS_AT_ONCE):
            nursery.start_soon(transfer_remaining)


@dataclass
class SharedMeter:
    """Implements `Meter`. A generation must fit the coordinator's caps as well as the worker's own."""

    own: Meter
    coordinator: CoordinatorClient
    charges: dict[int, Charge | None] = field(default_factory=dict)
    _numbers: "count[int]" = field(default_factory=count)

    def turn(self, member: Member, deadline: Deadline) -> AbstractAsyncContextManager[None]:
        return self.own.turn(member, deadline)

    async def first_outputs(self, generation: Generation) -> Sequence[float]:
        return await self.own.first_outputs(generation)

    @asynccontextmanager
    async def metered(self, generation: Generation) -> AsyncIterator[None]:
        number, price = next(self._numbers), generation.member.price
        worst = worst_case_usd(price, generation.request) if price else Decimal(0)
        with generation.deadline.paused():
            try:
                await self.coordinator.ask(m.ReserveRequest(number=number, usd=worst))
            except WorkerError as error:
                raise ModelError(
                    "failed", f"the coordinator could not be asked about spend: {error}"
                ) from None
        interrupted = False
        try:
            async with self.own.metered(generation):
                try:
                    yield
                except BaseException as error:  # A cancel may come inside a group.
                    interrupted = not isinstance(error, Exception)
                    raise
        finally:
            charge = self.charges[number] = charge_for(generation, interrupted=interrupted)
            # The outcome repeats every charge, so an interrupted job need not stay for this.
            if not interrupted:
                with generation.deadline.paused(), suppress(WorkerError):
                    await self.coordinator.ask(m.SettleRequest(number=number, charge=charge))
