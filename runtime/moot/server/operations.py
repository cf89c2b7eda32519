"""A route together with what describes it, so that the OpenAPI document cannot drift from the server."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response

from moot.errors import UsageError
from moot.server.problems import Code, Problem
from moot.state.results import to_json
from moot_sandbox.record import Record

EVENT_STREAM = "text/event-stream"

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Callable[[Request], Awaitable[Response]]
    """Its name is the operation's id, and its docstring the description."""
    returns: Mapping[str, Any]
    """The type of the answer, by media type. For an event stream, that of each event's data."""
    status: int = 200
    body: Any = None
    body_is_required: bool = True
    query: type[Record] | None = None
    headers: type[Record] | None = None
    problems: tuple[Code, ...] = ()
    needs_token: bool = True


def answer(record: Record, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(record), status, headers, "application/json")


def parameters(kind: type[R], given: Mapping[str, str]) -> R:
    """A query or headers, of which those that are empty or that `kind` does not name are ignored."""
    names = [field.alias or name for name, field in kind.model_fields.items()]
    try:
        return kind.model_validate({name: given[name] for name in names if given.get(name)})
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{first['loc'][0]}: {first['msg']}.") from None


async def json_body(request: Request) -> object:
    """Whatever its Content-Type says. An empty body is an empty object."""
    try:
        return json.loads(await request.body() or b"{}")
    except ValueError as error:
        raise Problem("malformed", f"The body is not JSON in UTF-8: {error}.") from None
    except RecursionError:
        raise Problem("malformed", "The body is nested too deeply.") from None
