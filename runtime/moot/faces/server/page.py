"""This module serves the web page's static files. They hold nothing of the project, so they need no token."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_FOLDER = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'"
# Trusted types with no policy: the browser refuses to turn any string into markup.
_PAGE_POLICY = (
    f"{_NOTHING}; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-src 'self'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
# A report carries its own styles, which `srcdoc` would put under the page's policy. So it is written into
# an empty document that has a policy of its own, where no script runs and nothing loads.
_FRAME_POLICY = f"{_NOTHING}; style-src 'unsafe-inline'; frame-ancestors 'self'; sandbox allow-same-origin"


def page_routes() -> list[Route]:
    """Return a route for each of the page's files, which are read now."""
    files = (file for file in sorted(_FOLDER.iterdir()) if file.suffix in _TYPES)
    return [_route("/" if file.name == "index.html" else f"/page/{file.name}", file) for file in files]


def _route(path: str, file: Path) -> Route:
    content = file.read_bytes()
    headers = {
        "Content-Security-Policy": _FRAME_POLICY if file.name == "frame.html" else _PAGE_POLICY,
        "Cache-Control": "no-cache",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    }

    async def send(request: Request) -> Response:
        return Response(content, headers=headers, media_type=_TYPES[file.suffix])

    return Route(path, send)
