"""A handle on a run in the background."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import trio

from moot._util.nurseries import open_background
from moot.errors import MootError, UsageError
from moot.runs.run import Run
from moot_actors.kernel.events import Event, Noted
from moot_actors.kernel.results import RunResult
from moot_records.wording import count

if TYPE_CHECKING:
    from moot.requests.campaign import GivenTask

MAX_EVENTS_KEPT = 10_000

T = TypeVar("T")


class EventPage(NamedTuple):
    events: list[Event]
    seen: int
    """What to pass to `events_after` next."""


class RunHandle:
    """A run that continues even if the task that started it is cancelled."""

    def __init__(self, run: Run, nursery: trio.Nursery) -> None:
        self.run_id = run.id
        self._run: Run | None = run
        self._done = trio.Event()
        self._events: deque[Event] = deque(maxlen=MAX_EVENTS_KEPT)
        self._count = 0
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

    def send(self, text: str) -> None:
        """Tell a running agent something. It reads it at its next step. Raises `UsageError` if it cannot."""
        self._running().job.send(text)

    async def add(self, task: "GivenTask") -> str:
        """Give a running campaign one more task. Return its id once it is stored, or raise `UsageError`."""
        return await self._while_running(partial(self._running().job.add, task))

    async def answer(self, task_id: str, text: str) -> None:
        """Add the text to a campaign's task that has not landed, and run it again. Raises `UsageError`."""
        await self._while_running(partial(self._running().job.answer, task_id, text))

    def close(self) -> None:
        """Let a campaign that is kept open end, once it has done the tasks that it has."""
        if self._run:
            self._run.job.close()

    async def _while_running(self, act: Callable[[], Awaitable[T]]) -> T:
        """A run that is refused never begins, so `act` must not wait for that any longer."""

        async def cancel_at_end() -> None:
            await self.wait()
            nursery.cancel_scope.cancel()

        async with open_background() as nursery:
            nursery.start_soon(cancel_at_end)
            value = await act()
            nursery.cancel_scope.cancel()
            return value
        raise self._has_ended()

    def _has_ended(self) -> UsageError:
        how = self._outcome if isinstance(self._outcome, MootError) else self._outcome.message
        return UsageError(f"Run {self.run_id} has ended. {how}")

    def _running(self) -> Run:
        if self._run is None:
            raise self._has_ended()
        return self._run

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
        while (page := await self.events_after(seen)).events:
            seen = page.seen
            for event in page.events:
                yield event

    def __aiter__(self) -> AsyncIterator[Event]:
        return self.events()

    async def events_after(self, seen: int) -> EventPage:
        """Wait for events beyond the first `seen`, and return them. Once the run has ended there are none."""
        while self._count <= seen and not self.done:
            await self._changed.wait()
        events = list(islice(reversed(self._events), self._count - seen))[::-1]
        if missed := self._count - seen - len(events):
            text = f"This reader missed {count(missed, 'event')}. A handle keeps the last {len(events):,}."
            events.insert(0, Noted(run_id=self.run_id, at_ms=events[0].at_ms, text=text))
        return EventPage(events, self._count)

    def _keep(self, event: Event) -> None:
        self._events.append(event)
        self._count += 1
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
