"""This module puts the API, the page and MCP into one ASGI application, behind the guards."""

import functools
import logging
from collections.abc import Iterable
from typing import Literal, cast

import trio
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moot.errors import MootError, StateError
from moot.faces.host.host import Draining, Host
from moot.faces.server.api import JSON, Api
from moot.faces.server.endpoints import Endpoint, json_response
from moot.faces.server.errors import HttpError, response_for
from moot.faces.server.guards import Guards
from moot.faces.server.metrics import MEDIA_TYPE, Metrics
from moot.faces.server.openapi import Json, openapi_document
from moot.faces.server.page import page_routes
from moot_records import Record

logger = logging.getLogger("moot.faces.server")

_EVERY_RESPONSE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_POLLED = ("/healthz", "/metrics")


class Health(Record):
    """The server accepts runs."""

    status: Literal["ok"] = "ok"


def make_app(host: Host, mcp: ASGIApp, metrics: Metrics, token: str, names: Iterable[str]) -> ASGIApp:
    """Return the application. Clients must send `token`, and may reach it by `names` beside loopback."""

    async def get_health(request: Request) -> Response:
        """Whether the server accepts runs."""
        if host.draining:
            raise Draining
        return json_response(Health())

    async def get_metrics(request: Request) -> Response:
        """Counters and gauges for Prometheus."""
        return Response(metrics.exposition(), media_type=MEDIA_TYPE)

    async def get_openapi(request: Request) -> Response:
        """This document."""
        return JSONResponse(document())

    @functools.cache
    def document() -> Json:
        return openapi_document(endpoints)

    endpoints = [
        *Api(host).endpoints(),
        Endpoint("GET", "/healthz", get_health, {JSON: Health}, errors=("draining",), needs_token=False),
        Endpoint("GET", "/metrics", get_metrics, {"text/plain": str}),
        Endpoint("GET", "/openapi.json", get_openapi, {JSON: dict}),
    ]
    app = Starlette(
        routes=[*_routes(endpoints), *page_routes(), Route("/mcp", mcp, methods=["GET", "POST", "DELETE"])],
        exception_handlers={MootError: _on_moot_error, HTTPException: _on_no_route, Exception: _on_crash},
    )
    app.router.redirect_slashes = False
    return _RequestLog(Guards(app, token, names), metrics)


def _routes(endpoints: list[Endpoint]) -> list[Route]:
    """One a path, so that a 405 names all of its methods."""

    def route(path: str) -> Route:
        handlers = {endpoint.method: endpoint.handler for endpoint in endpoints if endpoint.path == path}

        async def dispatch(request: Request) -> Response:
            return await handlers["GET" if request.method == "HEAD" else request.method](request)

        return Route(path, dispatch, methods=list(handlers))

    return [route(path) for path in dict.fromkeys(endpoint.path for endpoint in endpoints)]


async def _on_moot_error(request: Request, error: Exception) -> Response:
    if isinstance(error, StateError):
        logger.error("%s", error)
    return response_for(cast(MootError, error))


async def _on_no_route(request: Request, error: Exception) -> Response:
    if allowed := (cast(HTTPException, error).headers or {}).get("Allow"):
        response = response_for(HttpError("method_not_allowed", f"This route takes {allowed}."))
        response.headers["Allow"] = allowed
        return response
    return response_for(HttpError("not_found", "There is no such route. /openapi.json lists them."))


async def _on_crash(request: Request, error: Exception) -> Response:
    return response_for(HttpError("internal", "This is a fault in Moot. The server's log says where."))


class _RequestLog:
    """Logs and counts each request by its route's pattern, since a path or a query can hold anything."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        began = trio.current_time()

        async def observe(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _EVERY_RESPONSE.items():
                    headers.setdefault(name, value)
                self._record(scope, message["status"], trio.current_time() - began)
            await send(message)

        try:
            await self._app(scope, receive, observe)
        except Exception:
            logger.exception("request failed")

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        route = scope["route"].path if "route" in scope else "none"
        self._metrics.count_request(route, status)
        if route in _POLLED and status == 200:
            return
        fields = {
            "route": route,
            "status": status,
            "durationMs": round(seconds * 1_000),
            "peer": scope["client"][0],
        }
        if "route" in scope and status != 405:
            fields["method"] = scope["method"]
        if status < 400 and (run_id := scope["path_params"].get("id")):
            fields["runId"] = run_id
        logger.info("request", extra={"fields": fields})
