"""The manual's reference page, made from the operations, the commands and the config's schema."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import click

from moot.faces.cli import moot as root
from moot.faces.host.submissions import submission_model
from moot.faces.server.api import route_of
from moot.operations import load
from moot.registry import OPERATIONS

_OPENING = """# Reference

`scripts/schemas` writes this page from the code. `moot COMMAND --help` says more about a command.
"""
_OTHER_FACES = """## Python, HTTP and MCP

A Python method and an MCP tool have the command's name. Each argument means what its flag does. Over HTTP,
a run's id is in the path, and `POST /v1/runs` takes the operation's name as `tool`.
"""
_KEYS = """## Config keys

Times are in milliseconds, up to a week, and money is in USD. See also [configuration](configuration.md).
"""
_MIN_COMMANDS_SHARING = 3


def page(config_schema: dict[str, Any]) -> str:
    keys = _sections(config_schema, config_schema["$defs"], "")
    return "\n".join([_OPENING, *_commands(), *_other_faces(), _KEYS, *keys])


def _commands() -> Iterator[str]:
    context = click.Context(root)
    commands = {
        name: each for name in root.list_commands(context) if (each := root.get_command(context, name))
    }
    flags = {name: list(_flags(command)) for name, command in commands.items()}
    holders = defaultdict(list)
    for name, lines in flags.items():
        for line in lines:
            holders[line].append(name)
    shared = defaultdict(list)
    for line, names in holders.items():
        if len(names) >= _MIN_COMMANDS_SHARING:
            shared[", ".join(f"`{name}`" for name in names)].append(line)
    yield "## Commands\n"
    for name, command in commands.items():
        usage = " ".join(["moot", name, *command.collect_usage_pieces(context)[1:]])
        yield f"**`{usage}`** {command.get_short_help_str(200)}\n"
        if own := [line for line in flags[name] if len(holders[line]) < _MIN_COMMANDS_SHARING]:
            yield "".join(own)
    yield "## Shared flags\n"
    for names, lines in shared.items():
        yield f"For {names}:\n\n{''.join(lines)}"


def _other_faces() -> Iterator[str]:
    yield _OTHER_FACES
    rows = ["| Operation | Python arguments | HTTP | MCP tool | HTTP and MCP arguments |", "| --- " * 5 + "|"]
    for name, faces in OPERATIONS.items():
        operation = load(name)
        python = [each.name for each in operation.parameters("python")] if "python" in faces else []
        remote = submission_model(name, "mcp").model_fields.values() if faces & {"http", "mcp"} else []
        cells = [
            f"`{name}`",
            _names(python) if "python" in faces else "no",
            f"`{' '.join(route_of(operation))}`" if "http" in faces else "no",
            "yes" if "mcp" in faces else "no",
            _names([str(field.alias) for field in remote]),
        ]
        rows.append(f"| {' | '.join(cells)} |")
    yield "\n".join(rows) + "\n"


def _names(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _flags(command: click.Command) -> Iterator[str]:
    for option in command.params:
        if isinstance(option, click.Option) and (
            record := option.get_help_record(click.Context(command, **root.context_settings))
        ):
            yield f"- `{record[0]}` {' '.join(record[1].split())}\n"


def _sections(schema: dict[str, Any], known: dict[str, Any], path: str) -> Iterator[str]:
    """Yield a list for this object's plain keys, and then the sections of those that hold objects."""
    lines, nested = [], []
    for name, field in schema["properties"].items():
        inner, suffix = _object_in(field, known)
        if inner:
            nested += _sections(inner, known, f"{path}.{name}{suffix}".lstrip("."))
        if not inner or field.get("description"):
            lines.append(_key(name, field))
    about = f"{schema['description']}\n\n" if "description" in schema else ""
    yield (f"### `{path}`\n\n{about}" if path else "") + "".join(lines)
    yield from nested


def _object_in(field: dict[str, Any], known: dict[str, Any]) -> tuple[dict[str, Any] | None, str]:
    by_id = [field.get("additionalProperties"), *field.get("patternProperties", {}).values()]
    places = [(each, "") for each in (field, *field.get("anyOf", ()))]
    for each, suffix in (*places, (field.get("items"), "[]"), *((each, ".ID") for each in by_id)):
        if isinstance(each, dict) and "properties" in (
            found := known.get(each.get("$ref", "").split("/")[-1], {})
        ):
            return found, suffix
    return None, ""


def _key(name: str, field: dict[str, Any]) -> str:
    default = f" (`{json.dumps(field['default'])}`)" if field.get("default") not in (None, [], {}) else ""
    choices = [value for each in (field, *field.get("anyOf", ())) for value in each.get("enum", ())]
    is_open = any(each.get("type") == "integer" for each in field.get("anyOf", ()))
    one_of = (
        f" One of {', '.join(f'`{json.dumps(value)}`' for value in choices)}."
        if choices and not is_open
        else ""
    )
    bounds = [each["maximum"] for each in (field, *field.get("anyOf", ())) if each.get("maximum", 100) < 100]
    at_most = f" At most {bounds[0]:g}." if bounds else ""
    return f"- `{name}`{default} {' '.join(field.get('description', '').split())}{one_of}{at_most}\n"
