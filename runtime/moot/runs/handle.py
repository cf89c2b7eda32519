"""A handle on a run in the background."""

from collections.abc import AsyncIterator

import trio

from moot.errors import MootError
from moot.runs.run import Run
from moot_actors.kernel.events import Event
from moot_actors.kernel.results import RunResult


class RunHandle:
    """A run that continues even if the task that started it is cancelled."""

    def __init__(self, run: Run, nursery: trio.Nursery) -> None:
        self.run_id = run.id
        self._run: Run | None = run
        self._done = trio.Event()
        self._events: list[Event] = []
        self._changed = trio.Event()
        run.listeners.append(self._keep)
        self._outcome: RunResult | MootError = MootError("the runtime was cancelled before the run ended")
        nursery.start_soon(self._conduct, run, name=f"run {run.id}")

    @property
    def done(self) -> bool:
        return self._done.is_set()

    def cancel(self) -> None:
        """Cancel the run. Its result is `cancelled`, and includes the work so far."""
        if self._run:
            self._run.cancel_scope.cancel()

    async def wait(self) -> None:
        """Cancelling the wait leaves the run going."""
        await self._done.wait()

    async def result(self) -> RunResult:
        """Wait for the result. Raises `UsageError` if preflight found a wrong argument."""
        await self.wait()
        return self.outcome()

    def outcome(self) -> RunResult:
        """Like `result`, for a run that has finished."""
        if isinstance(self._outcome, MootError):
            raise self._outcome
        return self._outcome

    async def events(self) -> AsyncIterator[Event]:
        """Yield each event of the run, from the first, until it has ended. The run waits for no reader."""
        seen = 0
        while more := await self.events_after(seen):
            seen += len(more)
            for event in more:
                yield event

    def __aiter__(self) -> AsyncIterator[Event]:
        return self.events()

    async def events_after(self, seen: int) -> list[Event]:
        """Wait for events beyond the first `seen`, and return them. Once the run has ended there are none."""
        while len(self._events) <= seen and not self.done:
            await self._changed.wait()
        return self._events[seen:]

    def _keep(self, event: Event) -> None:
        self._events.append(event)
        self._changed.set()
        self._changed = trio.Event()

    async def _conduct(self, run: Run) -> None:
        try:
            self._outcome = await run.conduct()
        except MootError as error:
            self._outcome = error
        finally:
            self._run = None
            self._done.set()
            self._changed.set()
