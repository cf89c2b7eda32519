"""MCP over standard input and output."""

import signal
import sys
from collections.abc import AsyncIterator
from typing import Any, cast

import trio
from mcp.server.stdio import stdio_server

from moot.faces.host.host import Host
from moot.faces.mcp.server import make_server


async def serve_stdio(host: Host) -> None:
    """Returns when the client closes standard input or stops reading, or at SIGINT or SIGTERM."""
    server = make_server(host)

    async def converse() -> None:
        try:
            async with stdio_server(cast(Any, _lines())) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
        except* BrokenPipeError:
            pass
        nursery.cancel_scope.cancel()

    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(converse)
            await anext(signals)
            nursery.cancel_scope.cancel()


async def _lines() -> AsyncIterator[str]:
    """The SDK's own reader cannot be cancelled, so a signal would wait for the client's next line."""
    # Not `sys.stdin`, whose lock the abandoned thread would still hold when Python shuts down.
    wire = open(sys.stdin.fileno(), encoding="utf-8", errors="replace", closefd=False)  # noqa: ASYNC230, SIM115
    while line := await trio.to_thread.run_sync(wire.readline, abandon_on_cancel=True):
        yield line
