"""The tools as a client sees them: one for each operation, and two that follow a run."""

import inspect
from collections.abc import Mapping
from typing import Any

from mcp.types import Tool, ToolAnnotations

from moot.errors import UsageError
from moot.faces.host.submissions import (
    RemoteRecord,
    Submission,
    read_arguments,
    read_submission,
    submission_model,
    wait_field,
)
from moot.operations import load
from moot.registry import offered_by
from moot.requests import Words
from moot_records import Record
from moot_records.schemas import flatten


class ResultCall(RemoteRecord):
    """Get the result of a run, waiting for it if it is still running. This costs nothing, can
    be repeated, and works after Moot has restarted. Call it again for as long as the status is `running`."""

    run_id: Words
    """As an earlier call returned it."""
    wait_seconds: float = wait_field("mcp")


class CancelCall(RemoteRecord):
    """Stop a run, and get what it had so far. What it has spent stays spent. Giving up on a
    call does not stop its run: only this does. A run that has finished is left as it is."""

    run_id: Words
    """As an earlier call returned it."""


_RUN_TOOLS: dict[str, tuple[type[ResultCall | CancelCall], ToolAnnotations]] = {
    "run_result": (
        ResultCall,
        ToolAnnotations(title="Get a run's result", read_only_hint=True, open_world_hint=False),
    ),
    "run_cancel": (
        CancelCall,
        ToolAnnotations(title="Cancel a run", idempotent_hint=True, open_world_hint=False),
    ),
}


def tool_names() -> list[str]:
    return [*offered_by("mcp"), *_RUN_TOOLS]


def describe_tools() -> list[Tool]:
    return [_describe(name) for name in tool_names()]


def read_call(name: str, arguments: Mapping[str, Any]) -> Submission | ResultCall | CancelCall:
    """Raises `UsageError`, saying what is wrong and which arguments the tool takes."""
    try:
        if name in _RUN_TOOLS:
            return read_arguments(_RUN_TOOLS[name][0], dict(arguments))
        return read_submission(name, dict(arguments), "mcp")
    except UsageError as error:
        known = ", ".join(_describe(name).input_schema["properties"])
        raise UsageError(f"Wrong arguments for {name}: {error} It takes: {known}.") from None


def _describe(name: str) -> Tool:
    model: type[Record]
    if name in _RUN_TOOLS:
        model, annotations = _RUN_TOOLS[name]
        description = inspect.cleandoc(model.__doc__ or "")
    else:
        operation, model = load(name), submission_model(name, "mcp")
        description = operation.for_agents or operation.help
        annotations = ToolAnnotations(
            title=operation.help.partition("\n")[0].rstrip("."),
            read_only_hint=operation.read_only,
            destructive_hint=not (operation.read_only or operation.starts_run),
        )
    schema = flatten(model.model_json_schema(), nullable=False)
    del schema["description"]
    for field in schema["properties"].values():
        # Several clients cannot pass a union on to their models, so they get only the simplest form.
        if "anyOf" in field.get("items", {}):
            field["items"] = field["items"]["anyOf"][0]
    paragraphs = [" ".join(paragraph.split()) for paragraph in description.split("\n\n")]
    return Tool(name=name, description="\n\n".join(paragraphs), input_schema=schema, annotations=annotations)
