"""Runs a server: it listens, resumes interrupted runs, serves, and drains on a signal."""

import logging
import os
import re
import secrets
import signal
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from ipaddress import ip_address

import trio

from moot.errors import UsageError
from moot.faces.host.host import Host, open_host
from moot.faces.host.queue import QueueLimits
from moot.faces.mcp.server import open_mcp_app
from moot.faces.server.app import make_app
from moot.faces.server.connections import listen, serve_connections
from moot.faces.server.monitoring import Metrics
from moot.runtime import Runtime, services_of

logger = logging.getLogger("moot.faces.server")


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    """Holds the flags of `moot serve`. `names` are those of `--allow-host`."""

    address: str
    port: int
    names: tuple[str, ...]
    limits: QueueLimits
    drain_seconds: float


async def serve_http(runtime: Runtime, settings: ServerSettings, announce: Callable[[str], None]) -> None:
    """Serve until SIGTERM or SIGINT.

    `announce` gets the page's URL, with the token if it was made up here.
    """
    services_of(runtime).load_config()  # A wrong config is better found now than by the first caller.
    given = _given_token(services_of(runtime).environ)
    token = given or secrets.token_urlsafe(32)
    metrics = Metrics()
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        # Before any run is resumed, since the port may be taken.
        listeners = await listen(settings.address, settings.port)
        async with (
            open_host(runtime, settings.limits, metrics.count_result) as host,
            open_mcp_app(host) as mcp,
        ):
            metrics.watch(host.queue)
            app = make_app(host, mcp, metrics, token, (settings.address, *settings.names))
            async with serve_connections(listeners, app):
                url = _url(listeners[0])
                logger.info("listening", extra={"fields": {"url": url, "pid": os.getpid()}})
                announce(url if given else f"{url}#token={token}")
                await anext(signals)
                await _drain(host, settings.drain_seconds, signals)
    logger.info("stopped")


async def _drain(host: Host, seconds: float, signals: AsyncIterator[int]) -> None:
    """Requests are still answered meanwhile. A second signal ends the wait."""

    async def end_on_second_signal() -> None:
        await anext(signals)
        await host.drain(0)

    logger.info("draining", extra={"fields": {"seconds": seconds}})
    async with trio.open_nursery() as nursery:
        nursery.start_soon(end_on_second_signal)
        await host.drain(seconds)
        nursery.cancel_scope.cancel()


def _given_token(environ: Mapping[str, str]) -> str:
    token = environ.get("MOOT_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise UsageError("MOOT_TOKEN must be printable ASCII without spaces, so that it fits in a header.")
    return token


def _url(listener: trio.SocketListener) -> str:
    name, port = listener.socket.getsockname()[:2]
    address = ip_address(name)
    if not address.is_loopback:
        logger.warning(
            "listening beyond loopback without TLS: the token and all text cross the network in clear"
        )
    if address.is_unspecified:
        name = "localhost"
    return f"http://[{name}]:{port}/" if ":" in name else f"http://{name}:{port}/"
