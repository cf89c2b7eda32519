"""A nursery around a caller's own code."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio


@asynccontextmanager
async def open_background() -> AsyncIterator[trio.Nursery]:
    """Open a nursery that raises the first error itself, not an exception group."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
    except BaseExceptionGroup as group:
        error = next((each for each in group.exceptions if isinstance(each, Exception)), group.exceptions[0])
        raise error from error.__cause__
