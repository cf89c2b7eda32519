"""MCP over Streamable HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.types import ASGIApp

from moot.faces.host.host import Host
from moot.faces.mcp.server import make_server


@asynccontextmanager
async def open_mcp_app(host: Host) -> AsyncIterator[ASGIApp]:
    """An app for one route. It checks no token, `Host` or `Origin`: whoever mounts it must."""
    sessions = StreamableHTTPSessionManager(make_server(host))
    async with sessions.run():
        yield StreamableHTTPASGIApp(sessions)
