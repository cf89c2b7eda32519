from unittest.mock import AsyncMock

import httpx
import psutil
import trio
from hypercorn.events import Closed, RawData
from hypercorn.trio.tcp_server import TCPServer
from starlette.responses import Response

from moot.faces.server import connections
from support.sandboxes import until


async def test_a_socket_is_closed_when_its_client_leaves_and_not_by_the_idle_timer(monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 3_600)
    listeners = await connections.listen("127.0.0.1", 0)
    port = listeners[0].socket.getsockname()[1]

    def sockets():
        return [each.status for each in psutil.Process().net_connections() if each.laddr.port == port]

    async with connections.serve_connections(listeners, Response("hello")):
        async with httpx.AsyncClient() as client:
            assert (await client.get(f"http://127.0.0.1:{port}/")).text == "hello"
            assert sorted(sockets()) == ["ESTABLISHED", "LISTEN"]
        await until(lambda: sockets() == ["LISTEN"])


async def test_a_write_that_meets_the_closing_of_its_connection_is_no_error():
    for _ in range(20):  # Trio picks the order at random.
        ours, theirs = map(trio.SocketStream, trio.socket.socketpair())
        connection = TCPServer(None, None, None, None, connections._ClientStream(ours))
        connection.protocol = AsyncMock()
        async with theirs:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(connection.protocol_send, RawData(b""))
                nursery.start_soon(connection.protocol_send, Closed())
            assert await theirs.receive_some() == b""
