"""A nursery around a caller's own code."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio


@asynccontextmanager
async def open_background() -> AsyncIterator[trio.Nursery]:
    """The first error, of the block or of a task, comes out as it is and not in a group."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
    except BaseExceptionGroup as group:
        error = next((each for each in group.exceptions if isinstance(each, Exception)), group.exceptions[0])
        raise error from error.__cause__
