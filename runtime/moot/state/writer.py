"""Group commit: one task writes whatever has piled up, in one trip to a thread."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import trio

from moot.errors import StateError
from moot.state.files import unusable

logger = logging.getLogger("moot")

# How long writes that no one waits for may pile up.
LINGER_SECONDS = 0.2

Item = TypeVar("Item")


@dataclass
class Batch(Generic[Item]):
    items: list[Item] = field(default_factory=list)
    done: trio.Event = field(default_factory=trio.Event)
    problem: str | None = None


class Writer:
    """Files are written in the order in which their outboxes were made."""

    def __init__(self) -> None:
        self.outboxes: list[Outbox[Any]] = []
        self.stopped = False
        self._pending = trio.Event()
        self._awaited = trio.Event()
        self._closing = False
        # Not trio's shared limiter: slow threads elsewhere must not hold up a commit.
        self._thread = trio.CapacityLimiter(1)

    def wake(self, *, at_once: bool) -> None:
        self._pending.set()
        if at_once:
            self._awaited.set()

    def close(self) -> None:
        """Make `run` return once everything is written."""
        self._closing = True
        self.wake(at_once=True)

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        """Ends only through `close`, so that a cancelled run's final writes are not lost."""
        with trio.CancelScope(shield=True):
            while self._pending.is_set() or not self._closing:
                await self._pending.wait()
                with trio.move_on_after(LINGER_SECONDS):
                    await self._awaited.wait()
                self._pending, self._awaited = trio.Event(), trio.Event()
                await self._write_pending()
            self.stopped = True

    async def _write_pending(self) -> None:
        work = [(outbox, batch) for outbox in self.outboxes if (batch := outbox.take())]

        def write() -> None:
            for outbox, batch in work:
                outbox.write(batch)

        if work:
            await trio.to_thread.run_sync(write, limiter=self._thread)
        for _, batch in work:
            batch.items.clear()
            batch.done.set()


class Outbox(Generic[Item]):
    """What is waiting to be written to one file. `write_all` runs in the writer's thread."""

    def __init__(self, writer: Writer, path: Path, write_all: Callable[[list[Item]], None]) -> None:
        self.problem: str | None = None
        """Why the latest write failed, if it did."""
        self._writer = writer
        self._path = path
        self._write_all = write_all
        self._filling = Batch[Item]()
        self._latest: Batch[Item] | None = None
        writer.outboxes.append(self)

    def add(self, *items: Item) -> Batch[Item]:
        """Write these soon. Never blocks and never raises; the batch will tell how it went."""
        self._filling.items += items
        self._latest = self._filling
        self._writer.wake(at_once=False)
        return self._filling

    async def commit(self, *items: Item) -> None:
        """Write these, or raise `StateError`. If cancelled, they are still written."""
        batch = self.add(*items)
        await self.flush()
        if batch.problem:
            raise StateError(batch.problem)

    async def flush(self) -> None:
        """Wait until all that was added has been written, or has failed to be."""
        if self._latest and not self._latest.done.is_set():
            if self._writer.stopped:
                raise trio.ClosedResourceError("the state was written to after it was closed")
            self._writer.wake(at_once=True)
            await self._latest.done.wait()

    def take(self) -> Batch[Item] | None:
        if not self._filling.items:
            return None
        batch, self._filling = self._filling, Batch()
        return batch

    def write(self, batch: Batch[Item]) -> None:
        try:
            self._write_all(batch.items)
        except StateError as error:
            batch.problem = str(error)
        except Exception as error:  # The writer serves every run, so nothing may end it.
            batch.problem = str(unusable(self._path, error))
        if batch.problem and not self.problem:
            logger.warning("%s", batch.problem)
        self.problem = batch.problem
