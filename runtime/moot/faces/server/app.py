"""Puts the API, the web page and MCP into one ASGI application, behind the guards."""

import functools
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, cast

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from moot.errors import MootError, StateError
from moot.faces.host.host import Draining, Host
from moot.faces.server.api import JSON, Api
from moot.faces.server.endpoints import Endpoint, json_response
from moot.faces.server.errors import HttpError, response_for
from moot.faces.server.guards import Guards
from moot.faces.server.monitoring import MEDIA_TYPE, Metrics, RequestLog
from moot.faces.server.openapi import Json, openapi_document
from moot_records import Record

logger = logging.getLogger("moot.faces.server")


_PAGE_FOLDER = Path(__file__).with_name("static")
_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'"
# Trusted types with no policy: the browser refuses to turn any string into markup.
_PAGE_POLICY = (
    f"{_NOTHING}; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-src 'self'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
# A report carries its own styles, which `srcdoc` would put under the page's policy. So it is written into
# an empty document that has a policy of its own, where no script runs and nothing loads.
_FRAME_POLICY = f"{_NOTHING}; style-src 'unsafe-inline'; frame-ancestors 'self'; sandbox allow-same-origin"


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
        routes=[*_routes(endpoints), *_page_routes(), Route("/mcp", mcp, methods=["GET", "POST", "DELETE"])],
        exception_handlers={MootError: _on_moot_error, HTTPException: _on_no_route, Exception: _on_crash},
    )
    app.router.redirect_slashes = False
    return RequestLog(Guards(app, token, names), metrics)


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
    return response_for(
        HttpError("internal", "Internal error in Moot. The server's log has the stack trace.")
    )


def _page_routes() -> list[Route]:
    """The page's files hold nothing of the project, so they need no token. They are read now."""
    files = (file for file in sorted(_PAGE_FOLDER.iterdir()) if file.suffix in _PAGE_TYPES)
    return [_file_route("/" if file.name == "index.html" else f"/page/{file.name}", file) for file in files]


def _file_route(path: str, file: Path) -> Route:
    content = file.read_bytes()
    headers = {
        "Content-Security-Policy": _FRAME_POLICY if file.name == "frame.html" else _PAGE_POLICY,
        "Cache-Control": "no-cache",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    }

    async def send(request: Request) -> Response:
        return Response(content, headers=headers, media_type=_PAGE_TYPES[file.suffix])

    return Route(path, send)
