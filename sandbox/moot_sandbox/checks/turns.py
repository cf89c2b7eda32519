"""How many checks run at once. An overloaded machine would fail correct patches by timing them out."""

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

import psutil
import trio

from moot_sandbox.confinement.policy import Mechanism

_MEMORY_A_CHECK = 1024**3

_limiters = trio.lowlevel.RunVar[dict[str, trio.CapacityLimiter]]("check turns")
_at_work = trio.lowlevel.RunVar[frozenset[trio.Event]]("contestants at work", frozenset())


def bearable_checks() -> int:
    """One a core, as far as the free memory goes."""
    return max(1, min(psutil.cpu_count() or 1, psutil.virtual_memory().available // _MEMORY_A_CHECK))


@asynccontextmanager
async def check_turn(mechanism: Mechanism, host_ports: Iterable[int] = ()) -> AsyncIterator[None]:
    """Hold this while checking. All runs share it, and checks that share loopback or a port go one by one."""
    if not (limiters := _limiters.get({})):
        limiters = {"cores": trio.CapacityLimiter(bearable_checks())}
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
    """For those of any run that are at work now. Later ones could keep a busy host waiting for ever."""
    for ended in _at_work.get():
        await ended.wait()
