"""Accepting connections for hypercorn's trio worker.

`hypercorn.trio.serve` would let an exception in one connection (a malformed HTTP/2 upgrade is enough) end all
of them, and would wait for ever on a client that has stopped reading. So the accept loop is here.
"""

import functools
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.events import Event
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState
from starlette.types import ASGIApp

from moot.errors import UsageError

logger = logging.getLogger("moot.server")

IDLE_SECONDS = 30
LAST_ANSWERS_SECONDS = 3


class _Connection(TCPServer):
    async def _read_data(self) -> None:
        await super()._read_data()
        # The client has gone. Hypercorn would keep its socket open until the idle timer ran out.
        await self.idle_task.stop()

    async def protocol_send(self, event: Event) -> None:
        # Writes take turns, so the socket is busy only with being closed, after its client has left.
        with suppress(trio.BusyResourceError):
            await super().protocol_send(event)


async def listen(address: str, port: int) -> list[trio.SocketListener]:
    try:
        return await trio.open_tcp_listeners(port, host=address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(
            f"Cannot listen on {address} port {port}: {cause}. Choose another --host or --port."
        ) from None


@asynccontextmanager
async def accepting(listeners: list[trio.SocketListener], app: ASGIApp) -> AsyncIterator[None]:
    """Leaving stops listening, lets answers that are under way finish, and then closes every connection."""
    config = Config.from_mapping(
        keep_alive_timeout=IDLE_SECONDS, include_server_header=False, errorlog=logging.getLogger("hypercorn")
    )
    context = WorkerContext(None)

    async def converse(stream: trio.SocketStream) -> None:
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_close_when_cancelled, stream)
                await _Connection(
                    ASGIWrapper(cast(Any, app)), config, context, ConnectionState({}), cast(Any, stream)
                )
                nursery.cancel_scope.cancel()
        except* Exception:
            logger.warning("connection dropped", exc_info=True)

    async with trio.open_nursery() as connections:
        async with trio.open_nursery() as listening:
            serve = functools.partial(trio.serve_listeners, handler_nursery=connections)
            await listening.start(serve, converse, listeners)
            yield
            listening.cancel_scope.cancel()
        await context.terminated.set()
        connections.cancel_scope.relative_deadline = LAST_ANSWERS_SECONDS


async def _close_when_cancelled(stream: trio.SocketStream) -> None:
    """Hypercorn shields its writes, so only closing the socket ends one that is stuck."""
    async with stream:
        await trio.sleep_forever()
