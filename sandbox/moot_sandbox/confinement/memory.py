"""Watch the memory of a process tree. An rlimit counts each process alone, and breaks Node."""

from collections.abc import Callable
from contextlib import suppress

import psutil
import trio

# Looking is not free, so look again only when a fast allocator could have reached the limit.
FASTEST_GROWTH = 4 << 30  # bytes a second
SHORTEST_WAIT, LONGEST_WAIT = 0.1, 1.0


async def wait_until_over(root: int, limit: int) -> None:
    """Return once the descendants of process `root` hold more than `limit` bytes."""
    held = 0
    while held <= limit:
        await trio.sleep(min(LONGEST_WAIT, max(SHORTEST_WAIT, (limit - held) / FASTEST_GROWTH)))
        held = await trio.to_thread.run_sync(_held, root, limit, abandon_on_cancel=True)


def _held(root: int, limit: int) -> int:
    try:
        tree = psutil.Process(root).children(recursive=True)
    except psutil.NoSuchProcess:
        return 0
    resident = _total(tree, lambda process: process.memory_info().rss)
    # That counts a shared page once for each process. The exact figure is slow, so it only confirms.
    return resident if resident <= limit else _total(tree, _own_share)


def _own_share(process: psutil.Process) -> int:
    with suppress(psutil.AccessDenied, AttributeError):  # Only Linux has the figure.
        return process.memory_full_info().pss
    return process.memory_info().rss


def _total(tree: list[psutil.Process], measure: Callable[[psutil.Process], int]) -> int:
    total = 0
    for process in tree:
        with suppress(psutil.Error):
            total += measure(process)
    return total
