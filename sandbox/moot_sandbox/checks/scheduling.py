"""How many checks run at once, and for how long. Getting either wrong would time out correct patches."""

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

import psutil
import trio

from moot_sandbox.check_records import CheckRun, TimeLimit
from moot_sandbox.confinement.policy import Mechanism

MINUTE_MS = 60_000
BASELINE_LIMIT = TimeLimit(total_ms=60 * MINUTE_MS, idle_ms=10 * MINUTE_MS)
MIN_PATCH_LIMIT = TimeLimit(total_ms=5 * MINUTE_MS, idle_ms=2 * MINUTE_MS)
# A patch may add tests, and may be checked on a busier machine than the base was.
MAX_SLOWDOWN = 3

_MEMORY_PER_CHECK = 1024**3

_limiters = trio.lowlevel.RunVar[dict[str, trio.CapacityLimiter]]("check turns")
_at_work = trio.lowlevel.RunVar[frozenset[trio.Event]]("contestants at work", frozenset())


def limit_for_patch(base: CheckRun) -> TimeLimit:
    """Derive a check's limits on a patch from its run on the base."""
    if base.status == "timeout":  # The task may be to fix a hang, and nothing says how long the rest takes.
        return BASELINE_LIMIT
    total_ms = max(MIN_PATCH_LIMIT.total_ms, MAX_SLOWDOWN * base.duration_ms + MINUTE_MS)
    ran_every_test = base.tests is not None and base.tests.executed > 0 and not base.tests.unloaded
    if base.spec.essential and base.status != "pass" and not ran_every_test:
        # It may have stopped early, as on a compile error, where a correct patch goes on.
        total_ms = max(total_ms, BASELINE_LIMIT.total_ms // 2)
    idle_ms = max(MIN_PATCH_LIMIT.idle_ms or 0, MAX_SLOWDOWN * base.longest_idle_ms)
    return TimeLimit(total_ms=total_ms, idle_ms=idle_ms)


def limit_for_new_tests(passed_in_ms: int) -> TimeLimit:
    """Limit a patch's new tests on another tree. If the task is to fix a hang, they hang there."""
    return TimeLimit(total_ms=MAX_SLOWDOWN * passed_in_ms + MINUTE_MS // 2)


def contestant_allowance(baseline_seconds: float) -> float:
    """Return the seconds to add to a contestant's deadline, so that it can run a slow suite twice."""
    return 2 * baseline_seconds if baseline_seconds * 1000 > MINUTE_MS else 0


def max_parallel_checks() -> int:
    """Return one for each core, or fewer if memory is short."""
    return max(1, min(psutil.cpu_count() or 1, psutil.virtual_memory().available // _MEMORY_PER_CHECK))


@asynccontextmanager
async def check_turn(mechanism: Mechanism, host_ports: Iterable[int] = ()) -> AsyncIterator[None]:
    """Hold this while checking. All runs share it, and checks that share loopback or a port take turns."""
    if not (limiters := _limiters.get({})):
        limiters = {"cores": trio.CapacityLimiter(max_parallel_checks())}
        _limiters.set(limiters)
    async with AsyncExitStack() as held:
        for shared in (
            *map(str, sorted(set(host_ports))),
            "cores" if mechanism.has_namespaces else "loopback",
        ):
            await held.enter_async_context(limiters.setdefault(shared, trio.CapacityLimiter(1)))
        yield


@contextmanager
def at_work() -> Iterator[None]:
    """Hold this while a contestant works. It takes no turns, and may run the tests at any time."""
    ended = trio.Event()
    _at_work.set(_at_work.get() | {ended})
    try:
        yield
    finally:
        _at_work.set(_at_work.get() - {ended})
        ended.set()


async def wait_for_contestants() -> None:
    """Wait for those that are working now, in any run. Later ones could keep a busy host waiting for ever."""
    for ended in _at_work.get():
        await ended.wait()
