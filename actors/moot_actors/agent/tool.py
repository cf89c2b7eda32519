"""What a tool is, and how a model's call of one is read."""

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from moot_actors.agent.assignment import TurnContext
from moot_actors.calls.model import ToolCall, ToolSpec
from moot_records import Record
from moot_records.schemas import flatten

TOOL_NAME = r"[A-Za-z0-9_-]{1,64}"
"""What every provider accepts."""


class ToolError(Exception):
    """The tool did not do what was asked. The message goes to the model, which may try something else."""


class MalformedCall(Exception):
    """The call names no tool, or its arguments do not fit."""


class Arguments(Record):
    """One tool's arguments. The docstrings of a subclass and its fields describe the tool to the model."""

    @property
    def summary(self) -> str:
        """One line about the call, for progress displays."""
        return " ".join(str(value) for _, value in self)


class RawArguments(Arguments):
    """The arguments of a tool that has a schema of its own, and checks them itself."""

    values: dict[str, Any]

    @property
    def summary(self) -> str:
        return json.dumps(self.values, ensure_ascii=False)


Given = TypeVar("Given", bound=Arguments)
Context = TypeVar("Context", bound=TurnContext)


@dataclass(frozen=True)
class Tool(Generic[Given, Context]):
    """A function that a model can call."""

    name: str
    arguments: type[Given]
    use: Callable[[Given, Context], Awaitable[str]]
    """Returns the text for the model, or raises `ToolError`. The loop hides secrets in it and shortens it."""
    own_spec: ToolSpec | None = None
    """For a tool that takes `RawArguments`."""

    @property
    def spec(self) -> ToolSpec:
        if self.own_spec:
            return self.own_spec
        parameters = plain_schema(self.arguments.model_json_schema())
        description = inspect.cleandoc(parameters.pop("description", ""))
        parameters.pop("additionalProperties", None)
        return ToolSpec(self.name, description, parameters)


AnyTool = Tool[Any, Any]


def plain_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Several providers refuse a reference or a default in a tool's parameters."""
    return flatten(schema, drop=("title", "default"))


def read_call(call: ToolCall, tools: Sequence[AnyTool]) -> tuple[AnyTool, Arguments]:
    """Raises `MalformedCall`, with a message that says how to fix the call."""
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None:
        raise MalformedCall(f"There is no tool {call.name!r}. Use: {', '.join(tool.name for tool in tools)}.")
    try:
        given = json.loads(call.arguments or "{}")
        json.dumps(given, ensure_ascii=False).encode()  # Half of a surrogate pair can be written nowhere.
    except (ValueError, RecursionError) as error:
        raise MalformedCall(f"The arguments of {tool.name} are not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise MalformedCall(f"The arguments of {tool.name} must be a JSON object.")
    if tool.own_spec:
        return tool, RawArguments(values=given)
    try:
        return tool, tool.arguments.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        raise wrong_arguments(tool.name, error) from None


def wrong_arguments(tool: str, error: ValidationError) -> MalformedCall:
    problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
    return MalformedCall(f"Wrong arguments for {tool}. {problems}")


def clip(text: str, limit: int, dropped: int = 0) -> str:
    """Cut the middle out of a long text and say how much is missing. `dropped` was cut out earlier."""
    if len(text) <= limit and not dropped:
        return text
    half = min(limit, len(text)) // 2
    return (
        f"{text[:half]}\n[{len(text) - 2 * half + dropped:,} characters left out]\n{text[len(text) - half :]}"
    )
