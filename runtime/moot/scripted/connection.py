"""One HTTP/1.1 connection, with byte-level control for simulating faults."""

import socket
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import h11
import trio

from moot.scripted.wire import encode


@dataclass(frozen=True)
class HttpRequest:
    """A whole request, with header names in lower case."""

    target: str
    headers: Mapping[str, str]
    body: bytes


class HttpConnection:
    """Reads requests and writes responses. With `piece_size`, a body goes out in pieces of that size."""

    def __init__(self, stream: trio.SocketStream, piece_size: Callable[[], int] | None) -> None:
        self._stream = stream
        self._piece_size = piece_size
        self._http = h11.Connection(h11.SERVER)
        self._unsent = bytearray()

    async def receive(self) -> HttpRequest | None:
        """Return the next request, or None if this connection will carry no more."""
        if self._http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            self._http.start_next_cycle()
        if self._http.our_state is not h11.IDLE:
            return None
        head = await self._next_event()
        if not isinstance(head, h11.Request):
            return None
        body = bytearray()
        while isinstance(event := await self._next_event(), h11.Data):
            body += event.data
        headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        return HttpRequest(head.target.decode(), headers, bytes(body))

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self._stream.receive_some())
        return event

    def start(self, status: int, content_type: str, headers: Mapping[str, str] | None = None) -> None:
        """Begin a response. Its head goes out with the first write."""
        fields = {"content-type": content_type, **(headers or {})}
        self._unsent += self._http.send(h11.Response(status_code=status, headers=list(fields.items())))

    async def write(self, data: bytes, *, last: bool = False) -> None:
        """Each piece is an HTTP chunk, so the client reads it separately even if TCP joins them."""
        start = 0
        while start < len(data):
            end = start + self._piece_size() if self._piece_size else len(data)
            self._unsent += self._http.send(h11.Data(data=data[start:end]))
            start = end
        if last:
            self._unsent += self._http.send(h11.EndOfMessage())
        unsent, self._unsent = self._unsent, bytearray()
        await self._stream.send_all(unsent)

    async def respond(self, status: int, body: object, headers: Mapping[str, str] | None = None) -> None:
        self.start(status, "application/json", headers)
        await self.write(body if isinstance(body, bytes) else encode(body), last=True)

    async def wait_for_hang_up(self) -> None:
        while await self._stream.receive_some():
            pass

    def reset_on_close(self) -> None:
        self._stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
