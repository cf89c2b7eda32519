"""The one module that uses httpx.

Each client serves one request at a time, and is dropped if that does not end cleanly. A shared client
costs time quadratic in its open requests, and loses pool slots when they are cancelled.
"""

import logging
import math
import re
import ssl
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, lru_cache
from ipaddress import ip_address, ip_network
from typing import Self
from urllib.request import getproxies, proxy_bypass_environment  # type: ignore[attr-defined]

import httpx
import trio

from moot.providers.http.endpoint import Endpoint
from moot.providers.http.failures import MAX_ERROR_BYTES, failure_from_response, quoted
from moot_actors.calls.model import ModelError

_CONNECT_SECONDS = 15
_CLOSE_SECONDS = 1
_LEAVING_SECONDS = 0.25
_ERROR_BODY_SECONDS = 5
_TIMEOUT = httpx.Timeout(None, connect=_CONNECT_SECONDS)
# Uncompressed, so that a bound on the bytes read is a bound on memory.
_HEADERS = {"user-agent": "moot", "accept-encoding": "identity", "content-type": "application/json"}
_HEADER_TEXT = re.compile(r"[\t -~]*")

Receiver = Callable[[bytes], float | None]
"""Takes a chunk of a body. Once it has enough, it returns how many seconds to wait for the rest."""

_calling: ContextVar[Endpoint | None] = ContextVar("calling", default=None)


def _redact_record(record: logging.LogRecord) -> bool:
    if endpoint := _calling.get():
        record.msg, record.args = endpoint.redact(record.getMessage()), None
    return True


# These log whole URLs and response headers. Records of the host program's own requests are left alone.
for _name in ("httpx", "httpcore.http11", "httpcore.proxy"):
    logging.getLogger(_name).addFilter(_redact_record)


class ClientPool:
    """Connections for one runtime, and the features that each server has refused."""

    def __init__(self) -> None:
        self._idle: defaultdict[tuple[str, bool], list[httpx.AsyncClient]] = defaultdict(list)
        self.refused_features: dict[tuple[str, str, str], frozenset[str]] = {}
        """By wire format, base URL and model."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for clients in list(self._idle.values()):
            while clients:
                await _close(clients.pop())

    async def exchange(
        self, endpoint: Endpoint, url: str, auth: Mapping[str, str], body: bytes | None, receive: Receiver
    ) -> None:
        """POST `body`, or GET, and pass a successful response to `receive`. Raises `ModelError`.

        Redirects are not followed and cookies are not sent, so credentials reach only `endpoint`.
        """
        request = _build_request(endpoint, url, auth, body)
        idle = self._idle[endpoint.base_url, endpoint.local]
        client = idle.pop() if idle else self._new_client(endpoint, request.url)
        calling = _calling.set(endpoint)
        try:
            response = await client.send(request, stream=True)
            if not response.is_success:
                said = await _read_error(response)
                raise failure_from_response(endpoint, response.status_code, response.headers, said)
            await _read(response, receive)
            del response.stream  # It refers back to the response, which would wait for the garbage collector.
        except BaseException as error:
            await _close(client)
            if isinstance(error, httpx.HTTPError | httpx.InvalidURL | OSError):
                raise _connection_failure(endpoint, error) from None
            raise
        else:
            # llama.cpp offers to keep a connection, then closes it just as the next request goes out.
            if response.headers.get("server") == "llama.cpp":
                await _close(client)
            else:
                idle.append(client)
        finally:
            _calling.reset(calling)

    def _new_client(self, endpoint: Endpoint, url: httpx.URL) -> httpx.AsyncClient:
        try:
            return httpx.AsyncClient(
                verify=self._tls if url.scheme == "https" else self._unused_tls,
                timeout=_TIMEOUT,
                # Text for a local model must not leave through a proxy.
                proxy=None if endpoint.local else proxy_for(url.scheme, url.host, url.port),
                trust_env=False,
            )
        except OSError as error:
            message = f"cannot load certificates ({error}); check SSL_CERT_FILE and SSL_CERT_DIR"
        except (ImportError, ValueError, httpx.InvalidURL):
            # Their messages quote the proxy's URL.
            message = (
                "the proxy settings cannot be used; check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY "
                "(a SOCKS proxy needs `pip install httpx[socks]`)"
            )
        raise ModelError("failed", message)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()

    @cached_property
    def _unused_tls(self) -> ssl.SSLContext:
        """Spares plain HTTP the cost of loading certificates."""
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


_parsed = lru_cache(maxsize=256)(httpx.URL)


def _build_request(
    endpoint: Endpoint, url: str, auth: Mapping[str, str], body: bytes | None
) -> httpx.Request:
    headers = {
        name.lower(): value.strip() for name, value in {**_HEADERS, **auth, **endpoint.headers}.items()
    }
    for name, value in headers.items():
        if not _HEADER_TEXT.fullmatch(name + value):
            raise ModelError(
                "auth",
                f"the {name!r} header for {endpoint.host} holds a line break or a character that is not "
                "ASCII; check the provider's apiKey and headers",
            )
    try:
        return httpx.Request("GET" if body is None else "POST", _parsed(url), headers=headers, content=body)
    except (httpx.InvalidURL, UnicodeError):
        raise ModelError("bad_request", "the provider's baseURL is not a valid URL") from None


async def _read(response: httpx.Response, receive: Receiver) -> None:
    """Leaves early by cancelling, as a `break` would strand httpx's nested async generators."""
    failure: Exception | None = None
    with trio.CancelScope() as reading:
        try:
            async for chunk in response.aiter_raw():
                try:
                    wait_seconds = 0 if failure else receive(chunk)
                except Exception as error:
                    failure, wait_seconds = error, 0
                if wait_seconds is not None:
                    # The reply is complete, so stop waiting for the rest before the member's deadline.
                    last_moment = trio.current_effective_deadline() - _LEAVING_SECONDS
                    if reading.deadline == math.inf:
                        reading.deadline = last_moment
                    reading.deadline = min(reading.deadline, trio.current_time() + wait_seconds)
        except httpx.TransportError:
            if reading.deadline == math.inf:
                raise
    if failure:
        raise failure


async def _read_error(response: httpx.Response) -> bytes:
    body = bytearray()

    def receive(chunk: bytes) -> float | None:
        body.extend(chunk)
        return 0 if len(body) >= MAX_ERROR_BYTES else None

    # The status stands even if its body is cut or never ends.
    with trio.move_on_after(_ERROR_BODY_SECONDS), suppress(httpx.TransportError):
        await _read(response, receive)
    return bytes(body[:MAX_ERROR_BYTES])


async def _close(client: httpx.AsyncClient) -> None:
    with trio.move_on_after(_CLOSE_SECONDS, shield=True):
        await client.aclose()


def _connection_failure(endpoint: Endpoint, error: Exception) -> ModelError:
    cause: BaseException = error
    while not isinstance(cause, ssl.SSLError) and (earlier := cause.__cause__ or cause.__context__):
        cause = earlier
    host = endpoint.host
    if isinstance(cause, ssl.SSLCertVerificationError):
        return ModelError(
            "failed",
            f"the certificate of {host} is not trusted ({cause.verify_message}); "
            "if it comes from your own certificate authority, set SSL_CERT_FILE",
        )
    if isinstance(cause, ssl.SSLError) and cause.reason == "WRONG_VERSION_NUMBER":
        return ModelError("failed", f"{host} does not speak TLS; try http:// in the provider's baseURL")
    if isinstance(error, httpx.UnsupportedProtocol | httpx.InvalidURL | httpx.LocalProtocolError):
        return ModelError("bad_request", f"no request can be made to {host}; check its baseURL and headers")
    if isinstance(error, httpx.ConnectTimeout):
        detail = f"no answer in {_CONNECT_SECONDS} s"
    else:
        detail = quoted(endpoint, str(error) or str(cause) or type(error).__name__)
    if isinstance(error, httpx.ProxyError):
        return ModelError("unavailable", f"the proxy did not connect to {host} ({detail}); check HTTPS_PROXY")
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        remedy = "start the server" if endpoint.local else "check the network"
        return ModelError("unavailable", f"cannot connect to {host} ({detail}); {remedy}, or correct baseURL")
    return ModelError("unavailable", f"the connection to {host} was lost ({detail})")


def proxy_for(scheme: str, host: str, port: int | None) -> str | None:
    """Return the proxy that the environment names. httpx's own lookup fails on IPv6 ranges in NO_PROXY."""
    proxies = getproxies()
    if not (proxy := proxies.get(scheme) or proxies.get("all")):
        return None
    entries = [entry.strip().rpartition("://")[2] for entry in proxies.get("no", "").split(",")]
    for entry in entries:
        with suppress(ValueError):
            if entry == "*" or ip_address(host) in ip_network(entry.strip("[]"), strict=False):
                return None
    name = f"[{host}]" if ":" in host else host
    if proxy_bypass_environment(f"{name}:{port}" if port else name, {"no": ",".join(entries)}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
