"""Locks on folders. They write nothing, and the system drops them when their process dies."""

import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import trio


@contextmanager
def try_lock(folder: Path) -> Iterator[bool]:
    """Yield whether the lock was free. If it was, it is held until the block ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            was_free = True
        except OSError as error:
            # Any other error means a file system without locks, such as NFS, where nobody holds one.
            was_free = not isinstance(error, BlockingIOError)
        yield was_free
    finally:
        os.close(descriptor)


def is_known_to_be_free(folder: Path) -> bool:
    """Return whether nobody holds the lock. On a file system without locks, that cannot be known."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    finally:
        os.close(descriptor)
    return True


@asynccontextmanager
async def lock(folder: Path) -> AsyncIterator[None]:
    while True:
        with try_lock(folder) as was_free:
            if was_free:
                yield
                return
        await trio.sleep(0.05)
