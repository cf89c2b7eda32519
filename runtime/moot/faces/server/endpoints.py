"""Keeps a route with its description, so that the OpenAPI document cannot drift from it."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_origin

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response

from moot.errors import UsageError
from moot.faces.server.errors import Code, HttpError
from moot.state.results import to_json
from moot_records import Record

EVENT_STREAM = "text/event-stream"

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Endpoint:
    """Describes one method of one path: its handler, its inputs, its answers and its errors."""

    method: str
    path: str
    handler: Callable[[Request], Awaitable[Response]]
    """Its name is its `operationId`, and its docstring the description."""
    returns: Mapping[str, Any]
    """The type of the answer, by media type. For an event stream, that of each event's data."""
    status: int = 200
    body: Any = None
    body_is_required: bool = True
    query: type[Record] | None = None
    headers: type[Record] | None = None
    errors: tuple[Code, ...] = ()
    needs_token: bool = True


def json_response(record: Record, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Return a response whose body is the record as JSON."""
    return Response(to_json(record), status, headers, "application/json")


def parameters(kind: type[R], given: Mapping[str, str]) -> R:
    """Parse a query or headers, ignoring empty and unknown ones. Raises `UsageError`."""
    names = [field.alias or name for name, field in kind.model_fields.items()]
    try:
        return kind.model_validate({name: given[name] for name in names if given.get(name)})
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{first['loc'][0]}: {first['msg']}.") from None


def query_values(kind: type[Record], request: Request) -> dict[str, object]:
    """Return the query's values for a model, ignoring empty and unknown ones. A list's name is repeated."""
    values: dict[str, object] = {}
    for name, field in kind.model_fields.items():
        if given := [value for value in request.query_params.getlist(field.alias or name) if value]:
            values[field.alias or name] = given if get_origin(field.annotation) is list else given[-1]
    return values


async def json_body(request: Request) -> object:
    """Parse the body whatever its Content-Type, and an empty one as `{}`. Raises `HttpError`."""
    try:
        return json.loads(await request.body() or b"{}")
    except ValueError as error:
        raise HttpError("malformed", f"The body is not JSON in UTF-8: {error}.") from None
    except RecursionError:
        raise HttpError("malformed", "The body is nested too deeply.") from None
