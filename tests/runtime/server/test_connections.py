import httpx
import psutil
from starlette.responses import Response

from moot.server import connections
from support.sandboxes import until


async def test_a_socket_is_closed_when_its_client_leaves_and_not_by_the_idle_timer(monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 3_600)
    listeners = await connections.listen("127.0.0.1", 0)
    port = listeners[0].socket.getsockname()[1]

    def sockets():
        return [each.status for each in psutil.Process().net_connections() if each.laddr.port == port]

    async with connections.accepting(listeners, Response("hello")):
        async with httpx.AsyncClient() as client:
            assert (await client.get(f"http://127.0.0.1:{port}/")).text == "hello"
            assert sorted(sockets()) == ["ESTABLISHED", "LISTEN"]
        await until(lambda: sockets() == ["LISTEN"])
