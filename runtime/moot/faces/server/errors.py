"""Turns an error into an HTTP response. A run that is refused or fails is a result instead."""

import json
from typing import Literal

from starlette.responses import Response

from moot.errors import ConfigError, MootError, StateError
from moot.faces.host.host import Draining
from moot.faces.host.queue import QueueFull
from moot.state.store import RunConflict, UnknownRun
from moot_records import Record

Code = Literal[
    "malformed",
    "unauthorized",
    "foreign",
    "not_found",
    "method_not_allowed",
    "too_slow",
    "conflict",
    "too_large",
    "invalid",
    "queue_full",
    "internal",
    "draining",
    "config",
    "storage",
]
STATUSES: dict[Code, int] = {
    "malformed": 400,
    "unauthorized": 401,
    "foreign": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "too_slow": 408,
    "conflict": 409,
    "too_large": 413,
    "invalid": 422,
    "queue_full": 429,
    "internal": 500,
    "draining": 503,
    "config": 503,
    "storage": 507,
}
_HEADERS: dict[Code, dict[str, str]] = {
    "unauthorized": {"WWW-Authenticate": "Bearer"},
    "queue_full": {"Retry-After": "5"},
    "draining": {"Retry-After": "5"},
}
_CODES: dict[type[MootError], Code] = {
    UnknownRun: "not_found",
    RunConflict: "conflict",
    QueueFull: "queue_full",
    Draining: "draining",
    ConfigError: "config",
    StateError: "storage",
}


class Cause(Record):
    """Says what went wrong, as a code for programs and a message for people."""

    code: Code
    message: str


class ErrorBody(Record):
    """Every error response has this body."""

    error: Cause


class HttpError(MootError):
    """A request is wrong at the level of HTTP. `code` decides the status."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code: Code = code


def response_for(error: MootError) -> Response:
    """Return the response for an error. One without a code of its own is `invalid`."""
    code = error.code if isinstance(error, HttpError) else _CODES.get(type(error), "invalid")
    # ASCII escapes, since a message may quote a path or an argument that is not valid Unicode.
    body = json.dumps(ErrorBody(error=Cause(code=code, message=str(error))).model_dump())
    return Response(body, STATUSES[code], _HEADERS.get(code), "application/json")
