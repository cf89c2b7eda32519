"""One run in the store, as its owner writes it."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import trio

from moot.state.database import Row
from moot.state.owners import this_process
from moot.state.results import to_json
from moot.state.tables import RunStatus, Write
from moot.state.writer import Batch, Outbox
from moot_actors.kernel.events import Event
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import RunResult, Tool
from moot_records import storable

MAX_TITLE_CHARACTERS = 200


@dataclass(frozen=True, kw_only=True)
class NewRun:
    id: str
    project: Path
    tool: Tool
    title: str
    """The question or task; its start is listed."""
    request: str
    """JSON from which the run can be made again."""
    queued: bool = False
    keep_days: float = 30
    """Each run has its own, so that one project's setting never expires another's runs."""
    created: float = field(default_factory=time.time)


class StoredRun:
    """The run's `Journal`. Nothing here raises: a store that fails sets `problem`, and the run goes on."""

    def __init__(
        self,
        run: NewRun,
        outbox: Outbox[Write],
        on_end: Callable[["StoredRun"], None],
        steps: dict[str, str] | None = None,
        last_event: int = 0,
        owner_died: bool = False,
    ) -> None:
        self.run = run
        self.owner_died = owner_died
        """Whether it was claimed from a process that died while running it."""
        self.problem: str | None = None
        """Why something could not be stored. It belongs in the result's notes."""
        self.unsaved_result: str | None = None
        """The result's JSON, until it is safely stored."""
        self._outbox = outbox
        self._on_end = on_end
        self._steps = steps or {}
        self._last_event = last_event
        self._status: RunStatus = "queued" if run.queued else "running"
        self._finished: float | None = None
        self._cost_usd: float | None = None
        self._owned = True
        self._head_batch: Batch[Write] | None = None
        self._retry: Batch[Write] | None = None

    @property
    def has_finished(self) -> bool:
        return self._finished is not None

    @property
    def step_count(self) -> int:
        return len(self._steps)

    def recall(self, step: Step) -> str | None:
        return self._steps.get(step.key)

    async def keep(self, step: Step, outcome: str) -> None:
        self._steps[step.key] = outcome
        await self._commit(("steps", (self.run.id, step.key, outcome)))

    def keep_soon(self, step: Step, outcome: str) -> None:
        """Store a step without waiting. It is written no later than any step that is kept after it."""
        self._steps[step.key] = outcome
        self._outbox.add(("steps", (self.run.id, step.key, outcome)))

    def forget(self, is_obsolete: Callable[[str], bool]) -> None:
        for key in list(filter(is_obsolete, self._steps)):
            del self._steps[key]
            self._outbox.add(("steps", (self.run.id, key, None)))

    def record(self, event: Event) -> int:
        """Store an event soon, and return its number. They count from 1, and go on after a resume."""
        self._last_event += 1
        self._outbox.add(("events", (self.run.id, self._last_event, to_json(event))))
        return self._last_event

    def mark(self, status: Literal["queued", "running"]) -> None:
        self._status = status
        self._outbox.add(("runs", self.row()))

    async def settle(self) -> None:
        """Wait until everything from `keep_soon` would survive a crash."""
        await self._commit(("runs", self.row()))

    async def finish(self, result: RunResult) -> bool:
        """Store the result, even under cancellation. If that fails, the store holds it and tries again."""
        self._status, self._finished, self._cost_usd = result.status, time.time(), result.cost.usd
        self._owned = False
        self.unsaved_result = to_json(result)
        with trio.CancelScope(shield=True):
            if await self._commit(("runs", self.row()), ("results", (self.run.id, self.unsaved_result))):
                self.unsaved_result = None
            else:
                self.unsaved_result = to_json(self.with_problem(result))
        self._on_end(self)
        return self.unsaved_result is None

    def with_problem(self, result: RunResult) -> RunResult:
        return result.model_copy(update={"notes": [*result.notes, self.problem]}) if self.problem else result

    def retry_result(self) -> bool:
        """Return whether an earlier retry has stored the held result. If none has, start one."""
        if self._retry is None or self._retry.problem:
            self._retry = self._outbox.add(*self.head(), ("results", (self.run.id, self.unsaved_result)))
        return self._retry.done.is_set() and not self._retry.problem

    def release(self) -> None:
        """Leave a run that has no result, so that it is `interrupted` and anyone can resume it."""
        if self._owned:
            self._owned = False
            self._outbox.add(("runs", self.row()))
            self._on_end(self)

    def row(self) -> Row:
        run = self.run
        title = storable(" ".join(run.title[:MAX_TITLE_CHARACTERS].split()))
        owner = this_process() if self._owned else None
        project = os.fsencode(run.project)
        return (
            run.id,
            project,
            run.tool,
            title,
            self._status,
            run.created,
            self._finished,
            self._cost_usd,
            run.keep_days,
            owner,
        )

    def head(self) -> list[Write]:
        """Return the rows that are needed to find and resume the run."""
        return [("runs", self.row()), ("requests", (self.run.id, self.run.request))]

    def announce(self) -> None:
        """Write the head soon. If that fails, it is written again with the next step or the result."""
        self._head_batch = self._outbox.add(*self.head())

    async def _commit(self, *writes: Write) -> bool:
        if self._head_batch and self._head_batch.problem:
            self.announce()
        batch = self._outbox.add(*writes)
        await self._outbox.flush()
        if problem := batch.problem or (self._head_batch and self._head_batch.problem):
            self.problem = f"the run could not be stored in full: {problem}"
        return not problem
