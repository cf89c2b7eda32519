"""What a tool is, and how a model's call of one is read."""

import inspect
import json
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from pydantic import ValidationError

from moot_actors.agent.assignment import TurnContext
from moot_actors.calls.model import ToolCall, ToolSpec
from moot_records import Record


class ToolError(Exception):
    """The tool did not do what was asked. The message goes to the model, which may try something else."""


class MalformedCall(ToolError):
    """The call names no tool, or its arguments do not fit."""


class Arguments(Record):
    """One tool's arguments. The docstrings of a subclass and its fields are what the model is told."""

    @property
    def summary(self) -> str:
        """What the call is about, for someone who is watching."""
        raise NotImplementedError


Given = TypeVar("Given", bound=Arguments)
Context = TypeVar("Context", bound=TurnContext, contravariant=True)


class Tool(Protocol[Given, Context]):
    name: str
    arguments: type[Given]

    async def use(self, arguments: Given, assignment: Context, /) -> str:
        """Return what the model is to read, or raise `ToolError`."""


AnyTool = Tool[Any, Any]


def spec_of(tool: AnyTool) -> ToolSpec:
    schema = tool.arguments.model_json_schema()
    # Titles say nothing new, and some providers refuse a default.
    properties = {
        name: {key: value for key, value in field.items() if key not in ("title", "default")}
        for name, field in schema["properties"].items()
    }
    parameters = {"type": "object", "properties": properties, "required": schema["required"]}
    return ToolSpec(tool.name, inspect.cleandoc(schema["description"]), parameters)


def read_call(call: ToolCall, tools: Sequence[AnyTool]) -> tuple[AnyTool, Arguments]:
    """Raises `MalformedCall`, saying how to put it right."""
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
    try:
        return tool, tool.arguments.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
        raise MalformedCall(f"Wrong arguments for {tool.name}. {problems}") from None


def clip(text: str, limit: int, dropped: int = 0) -> str:
    """The start and the end of a long text, with word of what is missing, `dropped` earlier or now."""
    if len(text) <= limit and not dropped:
        return text
    half = min(limit, len(text)) // 2
    return (
        f"{text[:half]}\n[{len(text) - 2 * half + dropped:,} characters left out]\n{text[len(text) - half :]}"
    )
