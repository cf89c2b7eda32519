"""Checks each request's Host, Origin, token and size before a route sees it."""

import hashlib
import hmac
import re
from collections.abc import Iterable

import trio
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moot.faces.server.errors import HttpError, response_for

MAX_BODY_BYTES = 2 * 1024 * 1024
BODY_SECONDS = 30
LINGER_SECONDS = 5

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d{1,5})?")
_WITHOUT_TOKEN = re.compile(r"/|/healthz|/page/[^/]+")


class Guards:
    """This ASGI middleware refuses foreign, unauthorized and oversized requests.

    `names` are those by which clients may reach the server, beside loopback and the address itself.
    """

    def __init__(self, app: ASGIApp, token: str, names: Iterable[str]) -> None:
        self._app = app
        self._token_digest = _digest(token)
        self._names = {name.lower() for name in names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        try:
            self._check_origin(headers, *scope["server"])
            if not _WITHOUT_TOKEN.fullmatch(scope["path"]):
                self._check_token(headers)
            body = await _read_body(headers, receive)
        except HttpError as error:
            await _refuse(error, receive, send)
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, replay, send)

    def _check_origin(self, headers: Headers, own_address: str, own_port: int) -> None:
        """A web page elsewhere must not reach the server, even by making its own name resolve to loopback."""
        host = headers.get("host", "").lower()
        if _name_in(host) not in {*_LOOPBACK_NAMES, own_address, *self._names}:
            raise HttpError("foreign", "That Host is not served. Start moot serve with --allow-host NAME.")
        own = {host, *(f"{name}:{own_port}" for name in ("localhost", own_address))}
        for origin in headers.getlist("origin"):
            scheme, _, authority = origin.lower().partition("://")
            # A proxy may have replaced the Host, but the browser still gives the proxy's name as the Origin.
            is_ours = authority in own or _name_in(authority) in self._names - {*_LOOPBACK_NAMES}
            if scheme not in ("http", "https") or not is_ours:
                raise HttpError("foreign", "Requests from pages of another Origin are refused.")

    def _check_token(self, headers: Headers) -> None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if not (
            hmac.compare_digest(_digest(token.strip()), self._token_digest) and scheme.lower() == "bearer"
        ):
            raise HttpError("unauthorized", "Send the server's token as `Authorization: Bearer TOKEN`.")


def _digest(token: str) -> bytes:
    """Compared in place of the token, so that not even its length shows in the time taken."""
    return hashlib.sha256(token.encode()).digest()


def _name_in(authority: str) -> str | None:
    match = _AUTHORITY.fullmatch(authority)
    return (match[1] or match[2]) if match else None


async def _read_body(headers: Headers, receive: Receive) -> bytes:
    too_large = HttpError(
        "too_large", f"The body is larger than {MAX_BODY_BYTES:,} bytes. Send less context."
    )
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    with trio.move_on_after(BODY_SECONDS):
        while (message := await receive())["type"] == "http.request":
            body += message["body"]
            if len(body) > MAX_BODY_BYTES:
                raise too_large
            if not message["more_body"]:
                return bytes(body)
    raise HttpError("too_slow", f"The whole body did not arrive within {BODY_SECONDS} s.")


async def _refuse(error: HttpError, receive: Receive, send: Send) -> None:
    """Answer at once, and throw away what the client still sends.

    Closing on unread bytes resets the connection, and a client that reads only after it has sent would lose
    the answer. Hypercorn also cannot close a connection while its queue of unread chunks is full.
    """
    response = response_for(error)
    all_sent = trio.Event()

    async def discard() -> None:
        while (await receive()).get("more_body"):
            pass
        all_sent.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(discard)
        await send(
            {"type": "http.response.start", "status": response.status_code, "headers": response.raw_headers}
        )
        await send({"type": "http.response.body", "body": response.body, "more_body": True})
        with trio.move_on_after(LINGER_SECONDS):
            await all_sent.wait()
        await send({"type": "http.response.body"})
        nursery.cancel_scope.cancel()
