"""What a caller over HTTP or MCP may send.

Its models are built from the operations' requests, and have only the fields whose `Option` says `remote`.
"""

import operator
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import ConfigDict, Field, ValidationError, create_model, model_validator

from moot.errors import UsageError
from moot.operations import AnyOperation, Parameter, load, parameters_of
from moot.registry import offered_by
from moot.requests import MAX_NAMED, Arguments, Name, R
from moot.state.stored_run import StoredRun
from moot_records import Record

MAX_WAIT_SECONDS = 3_600
MAX_PROBLEMS_SHOWN = 5
MCP_WAIT_SECONDS = 45

_SET_BY_MOOT = {"remote", "evidence", "list_notes", "list_context"}

Channel = Literal["body", "query", "mcp"]
"""How the arguments come: as an HTTP request's JSON body, in its query, or in an MCP tool call."""


class RemoteRecord(Record):
    """Refuses unknown fields, and ignores nulls."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _null_is_left_out(cls, given: object) -> object:
        """Many clients write every field of their own request type."""
        return {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given


class StrictRecord(RemoteRecord):
    """Also refuses a value of the wrong type. That suits a program's JSON, not a query or a model."""

    model_config = ConfigDict(strict=True, validate_by_name=False)


class ProviderChoice(RemoteRecord):
    """Names one member."""

    provider_id: Name = Field(alias="providerID")
    model_id: str = Field(default="", max_length=300, alias="modelID")
    """Without it, the provider's first model."""

    @property
    def member(self) -> str:
        return f"{self.provider_id}/{self.model_id}" if self.model_id else self.provider_id


@dataclass(frozen=True)
class Submission:
    """A remote call whose arguments are valid."""

    operation: AnyOperation
    request: Any
    wait_seconds: float
    """How long the caller will wait for a run's result."""


@cache
def submission_model(name: str, channel: Channel) -> type[Record]:
    """Return the model of an operation's arguments. Over HTTP, a run's id is in the path instead."""
    operation = load(name)
    parameters = [
        each for each in operation.parameters("remote") if channel == "mcp" or each.name != "run_id"
    ]
    fields = {each.name: _field(each, channel) for each in parameters}
    if operation.starts_run and channel == "body":
        fields = {"tool": (Literal[name], ...), **fields}
    if "members" in fields:
        about = "The same as `members`, in parts. Leave both out unless the user named models."
        fields["providers"] = list[ProviderChoice], Field(default=[], max_length=MAX_NAMED, description=about)
    if operation.starts_run or operation.result is StoredRun:
        fields["wait_seconds"] = float, wait_field(channel)
    return _model(operation.request, fields, channel)


def wait_field(channel: Channel) -> Any:
    default, about = 0, "Hold the answer until the run has ended, for up to this long."
    if channel == "mcp":
        default = MCP_WAIT_SECONDS
        about = (
            "How long to wait for the result. Keep it below your own time limit for a tool call. After it, "
            "the status is `running` and the run continues."
        )
    return Field(default=default, ge=0, le=MAX_WAIT_SECONDS, description=about)


def run_tools() -> list[str]:
    """Return the values of `tool` in a request to start a run over HTTP."""
    return [name for name in offered_by("http") if load(name).starts_run]


def read_run_submission(arguments: object) -> Submission:
    """Validate a request to start a run, whose `tool` names the operation. Raises `UsageError`."""
    if not isinstance(arguments, dict):
        raise UsageError("the request must be an object.")
    if (tool := arguments.get("tool")) not in (tools := run_tools()):
        raise UsageError(f"tool must be {', '.join(tools[:-1])} or {tools[-1]}.")
    return read_submission(str(tool), arguments, "body")


def as_run_submission(tool: str, stored: dict[str, Any]) -> dict[str, Any] | None:
    """Return the body that would start a stored request again, or None if no body can say all of it."""
    if tool not in run_tools():
        return None
    try:
        request = load(tool).request.model_validate(stored)
        body: dict[str, Any] = request.model_dump(mode="json", exclude_defaults=True, exclude=_SET_BY_MOOT)
        body["tool"] = tool
        if evidence := getattr(request, "evidence", None):  # The next run reads its files and diff anew.
            if evidence.own_length is None:  # Release 0.1.0 did not record where they begin.
                return None
            body["context"] = request.context[: evidence.own_length]
        submission_model(tool, "body").model_validate(body)
    except ValidationError:
        return None
    return body


def read_submission(name: str, arguments: object, channel: Channel, run_id: str | None = None) -> Submission:
    """Validate a remote caller's arguments, and make the operation's request. Raises `UsageError`."""
    operation = load(name)
    valid = read_arguments(submission_model(name, channel), arguments)
    given = valid.model_dump(by_alias=False, exclude_unset=True, exclude={"providers", "wait_seconds"})
    if providers := getattr(valid, "providers", None):
        if given.get("members"):
            raise UsageError("the request has both providers and members; give one of them.")
        given["members"] = [choice.member for choice in providers]
    if run_id is not None:
        given["run_id"] = run_id
    # No remote argument is a path for `prepare` to read, so the folder does not matter.
    request = operation.make_request(given, "remote", Path())
    return Submission(operation, request, getattr(valid, "wait_seconds", 0))


def read_arguments(kind: type[R], arguments: object) -> R:
    """Validate parsed JSON. Raises `UsageError`, which never repeats a value: it may be long or private."""
    try:
        return kind.model_validate(arguments)
    except ValidationError as error:
        problems = error.errors(include_input=False, include_url=False)[:MAX_PROBLEMS_SHOWN]
        raise UsageError(f"{'; '.join(map(_describe, problems))}.") from None


def _describe(problem: Any) -> str:
    name = ".".join(str(part)[:60] for part in problem["loc"]) or "the request"
    match problem["type"]:
        case "model_attributes_type" | "model_type":
            return f"{name} must be an object"
        case "extra_forbidden":
            return f"{name} is not an argument that a remote request may carry"
        case "missing":
            return f"{name} is required"
        case "value_error":
            return f"{name} {problem['ctx']['error']}"
    return f"{name}: {problem['msg']}"


def _model(source: type[Record], fields: dict[str, Any], channel: Channel) -> type[Record]:
    name = source.__name__.removesuffix("Request") + "Submission"
    base = StrictRecord if channel == "body" else RemoteRecord
    return create_model(name, __base__=base, __doc__=source.__doc__, **fields)


def _field(parameter: Parameter, channel: Channel) -> tuple[Any, Any]:
    about = parameter.option.for_agents if channel == "mcp" else None
    default = ... if parameter.is_required else parameter.default
    kind = _json_type(parameter.annotation, channel)
    if default is None and parameter.option.remote is not True:
        kind = kind | None
    extra = parameter.field.json_schema_extra
    return kind, Field(default=default, description=about or parameter.help or None, json_schema_extra=extra)


def _json_type(annotation: Any, channel: Channel) -> Any:
    """Return the type with lists for tuples, and with only the remote fields of any request inside it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return Annotated[(_json_type(arguments[0], channel), *arguments[1:])]
    if origin in (Union, UnionType):
        return reduce(operator.or_, [_json_type(each, channel) for each in arguments])
    if origin in (tuple, list):
        return list[_json_type(arguments[0], channel)]  # type: ignore[misc]
    if isinstance(annotation, type) and issubclass(annotation, Arguments):
        return _nested_model(annotation, channel)
    return annotation


@cache
def _nested_model(source: type[Arguments], channel: Channel) -> type[Record]:
    fields = {each.name: _field(each, channel) for each in parameters_of(source, "remote")}
    return _model(source, fields, channel)
