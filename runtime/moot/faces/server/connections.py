"""Accepts connections, and gives each to hypercorn's handler of one connection.

`hypercorn.trio.serve` would let an exception in one connection (a malformed HTTP/2 upgrade is enough) end all
of them, and would wait for ever on a client that has stopped reading. So the accept loop is here. Hypercorn
does not document `TCPServer`, which is why its version is pinned.
"""

import functools
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, cast

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState
from starlette.types import ASGIApp

from moot.errors import UsageError

logger = logging.getLogger("moot.faces.server")

IDLE_SECONDS = 30
LAST_ANSWERS_SECONDS = 3


class _ClientStream:
    """The stream that hypercorn reads and writes. It has a context of its own, so it can be ended alone."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self.context = WorkerContext(None)
        self.socket, self.send_eof, self.aclose = stream.socket, stream.send_eof, stream.aclose
        self._stream = stream

    async def receive_some(self, max_bytes: int) -> bytes:
        data = b""
        try:
            data = await self._stream.receive_some(max_bytes)
        finally:
            if not data:  # The client has gone. Hypercorn would keep its socket until the idle timer ran out.
                await self.context.terminated.set()
        return data

    async def send_all(self, data: bytes) -> None:
        # Writes take turns, so the socket is busy only with being closed, after its client has left.
        with suppress(trio.BusyResourceError):
            await self._stream.send_all(data)


async def listen(address: str, port: int) -> list[trio.SocketListener]:
    """Bind the address and port. Raises `UsageError` if that fails."""
    try:
        return await trio.open_tcp_listeners(port, host=address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(
            f"Cannot listen on {address} port {port}: {cause}. Choose another --host or --port."
        ) from None


@asynccontextmanager
async def serve_connections(listeners: list[trio.SocketListener], app: ASGIApp) -> AsyncIterator[None]:
    """Serve `app` until the block ends, then let answers finish briefly and close every connection."""
    config = Config.from_mapping(
        keep_alive_timeout=IDLE_SECONDS, include_server_header=False, errorlog=logging.getLogger("hypercorn")
    )
    stopping = trio.Event()

    async def close_on_stop(client: _ClientStream) -> None:
        # Hypercorn shields its writes, so only closing the socket ends one that is stuck.
        async with aclosing(client):
            await stopping.wait()
            await client.context.terminated.set()
            await trio.sleep_forever()

    async def handle(stream: trio.SocketStream) -> None:
        client = _ClientStream(stream)
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(close_on_stop, client)
                await TCPServer(
                    ASGIWrapper(cast(Any, app)),
                    config,
                    client.context,
                    ConnectionState({}),
                    cast(Any, client),
                )
                nursery.cancel_scope.cancel()
        except* Exception:
            logger.warning("connection dropped", exc_info=True)

    async with trio.open_nursery() as connections:
        async with trio.open_nursery() as listening:
            serve = functools.partial(trio.serve_listeners, handler_nursery=connections)
            await listening.start(serve, handle, listeners)
            yield
            listening.cancel_scope.cancel()
        stopping.set()
        connections.cancel_scope.relative_deadline = LAST_ANSWERS_SECONDS
