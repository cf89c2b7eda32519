"""What all runs of one runtime share about a provider: its slots, its rate-limit pause and its breakers."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable

import trio

from moot.providers.breaker import Breaker
from moot.providers.first_outputs import FirstOutputs
from moot_actors.calls.members import Member
from moot_actors.calls.model import ModelError
from moot_actors.kernel.deadline import Deadline

PAUSE_WITHOUT_HINT_SECONDS = 0.5
# One wrong header must not shut a provider out of a long-lived host.
MAX_PAUSE_SECONDS = 600.0
# Under way beyond those that have a slot: enough that slots never idle and a small run passes big ones.
SPARE_RUNS = 128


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
        """Wait on the member's clock, or raise `ModelError` at once if that would be in vain."""
        while (left := self._until - trio.current_time()) > 0:
            if left >= deadline.remaining:
                raise ModelError(
                    "rate_limit",
                    f"{provider} is rate limited for another {left:.1f} s, which is past the deadline: "
                    f"{self._cause}",
                    retry_after=left,
                )
            await trio.sleep_until(self._until)


class Gates:
    """One for each runtime. A provider whose address is edited starts with no pause and fresh breakers."""

    def __init__(self) -> None:
        self._slots: defaultdict[str, Slots] = defaultdict(Slots)
        self._pauses: defaultdict[tuple[str, str], Pause] = defaultdict(Pause)
        self._breakers: defaultdict[tuple[str, str], Breaker] = defaultdict(Breaker)
        self.first_outputs = FirstOutputs()
        self._backlogs: dict[frozenset[tuple[str, int]], trio.Semaphore] = {}

    def backlog_slot(self, members: Iterable[Member]) -> trio.Semaphore:
        """Bounds the runs under way with just these providers.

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
