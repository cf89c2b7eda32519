"""What all runs of one runtime share about a provider: its slots, its rate-limit pause and its breakers."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

import trio

from moot.errors import StateError
from moot.providers.breaker import Breaker
from moot.state.ledger import Ledger
from moot_actors.calls.members import Member
from moot_actors.calls.model import ModelError
from moot_actors.kernel.deadline import Deadline

PAUSE_WITHOUT_HINT_SECONDS = 0.5
# One wrong header must not shut a provider out of a long-lived host.
MAX_PAUSE_SECONDS = 600.0
# Active runs beyond those with a slot: enough to keep slots busy and let a small run overtake big ones.
SPARE_RUNS = 128
MAX_TIMINGS = 200


class Slots:
    """A concurrency limit at which runs take turns, however many calls each has. Every step is O(1)."""

    def __init__(self) -> None:
        self._limit = 1
        self._taken = 0
        self._waiting: OrderedDict[str, OrderedDict[trio.Event, None]] = OrderedDict()

    def resize(self, limit: int) -> None:
        """Calls in flight keep their slots."""
        self._limit = limit
        self._hand_out()

    async def acquire(self, run_id: str, deadline: Deadline) -> None:
        """The deadline is paused while waiting."""
        await trio.lowlevel.checkpoint_if_cancelled()
        if self._taken < self._limit:
            self._taken += 1
            return
        granted = trio.Event()
        queue = self._waiting.setdefault(run_id, OrderedDict())
        queue[granted] = None
        try:
            with deadline.paused():
                await granted.wait()
        except BaseException:
            if granted.is_set():
                self.release()
            else:
                del queue[granted]
                if not queue:
                    del self._waiting[run_id]
            raise

    def release(self) -> None:
        self._taken -= 1
        self._hand_out()

    def _hand_out(self) -> None:
        while self._waiting and self._taken < self._limit:
            run_id, queue = self._waiting.popitem(last=False)
            granted, _ = queue.popitem(last=False)
            if queue:
                self._waiting[run_id] = queue
            self._taken += 1
            granted.set()


class Pause:
    """One call's rate limit holds back the provider's other calls."""

    def __init__(self) -> None:
        self._until = -float("inf")
        self._cause = ""

    def extend(self, rate_limit: ModelError) -> None:
        hint, self._cause = rate_limit.retry_after, str(rate_limit)
        seconds = PAUSE_WITHOUT_HINT_SECONDS if hint is None else min(hint, MAX_PAUSE_SECONDS)
        self._until = max(self._until, trio.current_time() + seconds)

    async def wait(self, provider: str, deadline: Deadline) -> None:
        """Wait on the member's clock, or raise `ModelError` at once if the pause outlasts the deadline."""
        while (left := self._until - trio.current_time()) > 0:
            if left >= deadline.remaining:
                raise ModelError(
                    "rate_limit",
                    f"{provider} is rate limited for another {left:.1f} s, which is past the deadline: "
                    f"{self._cause}",
                    retry_after=left,
                )
            await trio.sleep_until(self._until)


class FirstOutputs:
    """Recent times to first output, which decide when to hedge. Each member and phase has its own."""

    def __init__(self) -> None:
        self._seconds: defaultdict[tuple[str, str], deque[float]] = defaultdict(
            partial(deque, maxlen=MAX_TIMINGS)
        )
        self._has_read = False
        self._reading = trio.Lock()

    def add(self, member: str, phase: str, ms: int) -> None:
        self._seconds[member, phase].append(ms / 1000)

    async def of(self, member: str, phase: str, ledger: Ledger | None) -> Sequence[float]:
        """Earlier processes' times are in the ledger, which is first read when a request is slow."""
        if ledger and not self._has_read:
            async with self._reading:
                if not self._has_read:
                    await self._read(ledger)
        return self._seconds[member, phase]

    async def _read(self, ledger: Ledger) -> None:
        with suppress(StateError):
            lines = await ledger.read()
            self._seconds.clear()  # The ledger has this process's too.
            for line in lines:
                if line.first_output_ms is not None:
                    self.add(line.member, line.phase, line.first_output_ms)
        self._has_read = True


class Gates:
    """One for each runtime. A provider whose address is edited starts with no pause and fresh breakers."""

    def __init__(self) -> None:
        self._slots: defaultdict[str, Slots] = defaultdict(Slots)
        self._pauses: defaultdict[tuple[str, str], Pause] = defaultdict(Pause)
        self._breakers: defaultdict[tuple[str, str], Breaker] = defaultdict(Breaker)
        self.first_outputs = FirstOutputs()
        self._backlogs: dict[frozenset[tuple[str, int]], trio.Semaphore] = {}

    def backlog_slot(self, members: Iterable[Member]) -> trio.Semaphore:
        """Return the semaphore that limits how many runs with exactly these providers are active.

        More would only wait for slots, and a run that has begun holds several times the memory.
        """
        limits = frozenset((member.provider, member.max_concurrent) for member in members)
        if limits not in self._backlogs:
            self._backlogs[limits] = trio.Semaphore(sum(limit for _, limit in limits) + SPARE_RUNS)
        return self._backlogs[limits]

    def slots(self, member: Member) -> Slots:
        return self._slots[member.provider]

    def pause(self, member: Member) -> Pause:
        return self._pauses[member.provider, member.host]

    def breaker(self, member: Member) -> Breaker:
        return self._breakers[member.id, member.host]
