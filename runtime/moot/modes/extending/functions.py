"""Turn a caller's typed function into a tool. Its signature and its docstring are the schema."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import docstring_parser
import pydantic_core
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from moot.errors import UsageError
from moot.own_code import Tool, call_own, unwrapped
from moot_actors.agent.external import AskUser, ExternalTool
from moot_actors.agent.tool import TOOL_NAME, MalformedCall, plain_schema, wrong_arguments
from moot_actors.calls.model import ToolSpec
from moot_records.schemas import CannotFlatten


def function_tool(name: str, tool: Tool, ask: AskUser) -> ExternalTool:
    """Raises `UsageError` for a function that a model could not call."""
    if not re.fullmatch(TOOL_NAME, name):
        raise UsageError(
            f"{name!r} cannot be a tool's name, which is 1 to 64 ASCII letters, digits, _ or -. "
            "Name it with moot.Tool(function, name=...)."
        )
    docstring = docstring_parser.parse(inspect.getdoc(unwrapped(tool.function)) or "")
    about = {each.arg_name: each.description for each in docstring.params}
    parameters = _parameters(name, tool.function)
    try:
        model = _arguments_model(parameters, about)
        schema = plain_schema(model.model_json_schema())
    except (PydanticUserError, CannotFlatten) as error:
        cause = str(error).partition(". Set `")[0].splitlines()[0]
        raise UsageError(f"The arguments of the tool {name} cannot be described as JSON: {cause}") from None
    schema.pop("additionalProperties", None)
    description = (docstring.description or name).strip()
    if docstring.returns and docstring.returns.description:
        description += f"\n\nReturns: {docstring.returns.description}"
    rule = tool.requires_approval
    return ExternalTool(
        spec=ToolSpec(name, description, schema),
        parse=partial(_parse, name, model, parameters),
        call=partial(_call, tool.function),
        requires_approval=rule if callable(rule) else lambda _: bool(rule),
        ask=ask,
    )


def _parameters(name: str, function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        signature = inspect.signature(function, eval_str=True)
    except (NameError, TypeError, ValueError) as error:
        raise UsageError(f"The signature of the tool {name} cannot be read: {error}") from None
    innermost = inspect.unwrap(function)
    if inspect.isgeneratorfunction(innermost) or inspect.isasyncgenfunction(innermost):
        raise UsageError(f"The tool {name} is a generator. It must return its result.")
    # The model must not be able to replace what the caller has bound.
    bound = innermost.keywords if isinstance(innermost, partial) else {}
    parameters = [each for each in signature.parameters.values() if each.name not in bound]
    for each in parameters:
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise UsageError(
                f"The tool {name} has the {each.kind.description} parameter {each.name}. "
                "A model passes each argument by its name."
            )
        if each.annotation is each.empty:
            raise UsageError(f"The parameter {each.name} of the tool {name} needs a type annotation.")
    return parameters


def _arguments_model(parameters: list[inspect.Parameter], about: dict[str, str | None]) -> type[BaseModel]:
    # The fields are numbered, since a parameter may have a name that pydantic reserves, such as `schema`.
    fields: dict[str, Any] = {}
    for number, each in enumerate(parameters):
        described: dict[str, Any] = {"description": about[each.name]} if about.get(each.name) else {}
        kind = Annotated[each.annotation, Field(alias=each.name, **described)]  # type: ignore[name-defined]
        fields[f"argument_{number}"] = (kind, ... if each.default is each.empty else each.default)
    return create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)


def _parse(
    name: str, model: type[BaseModel], parameters: list[inspect.Parameter], given: dict[str, Any]
) -> dict[str, Any]:
    # Some models send null for each optional argument that they do not use.
    optional = {each.name for each in parameters if each.default is not each.empty}
    meant = {key: value for key, value in given.items() if value is not None or key not in optional}
    try:
        parsed = model.model_validate_json(pydantic_core.to_json(meant))
    except ValidationError as error:
        raise wrong_arguments(name, error) from None
    except Exception as error:  # From one of the caller's validators.
        raise MalformedCall(f"Wrong arguments for {name}. {type(error).__name__}: {error}") from None
    return {each.name: value for each, (_, value) in zip(parameters, parsed, strict=True)}


async def _call(function: Callable[..., Any], arguments: dict[str, Any]) -> str:
    result = await call_own(function, **arguments)
    if result is None or (isinstance(result, str) and not result):
        return "[Done. It returned nothing.]"
    if isinstance(result, str):
        return result
    return pydantic_core.to_json(result, fallback=str, bytes_mode="base64").decode()
