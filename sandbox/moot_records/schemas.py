"""Flatten a JSON schema for readers that cannot follow `$ref`, such as model providers and MCP clients."""

from collections.abc import Collection, Mapping
from typing import Any

Json = dict[str, Any]

MAX_NODES = 5_000
MAX_DEPTH = 30

# The keywords whose value is one schema, a list of schemas, or schemas by name.
_SCHEMA = ("items", "additionalProperties", "propertyNames", "contains", "not")
_SCHEMA_LIST = ("anyOf", "oneOf", "allOf", "prefixItems")
_SCHEMA_MAP = ("properties", "patternProperties")


class CannotFlatten(ValueError):
    """The schema is recursive, is too large, or refers to a definition that it does not have."""


def flatten(schema: Mapping[str, Any], *, drop: Collection[str] = ("title",), nullable: bool = True) -> Json:
    """Return a copy of the schema with every `$ref` replaced by its definition.

    Args:
        schema: A schema as pydantic generates it, with its definitions under `$defs`.
        drop: Keywords to remove at every level. A property that has such a name is kept.
        nullable: If false, `X | None` becomes `X`, and a default of null is removed.

    Raises:
        CannotFlatten: If the schema has no flat form.
    """
    definitions = schema.get("$defs", {})
    # A discriminator maps values to references, which no longer exist afterwards.
    dropped = {"$defs", "discriminator", *drop}
    nodes = 0

    def visit(node: Any, depth: int) -> Any:
        nonlocal nodes
        nodes += 1
        if depth > MAX_DEPTH or nodes > MAX_NODES:
            raise CannotFlatten("the schema is recursive, or too large")
        if not isinstance(node, Mapping):  # `true` and `false` are schemas too.
            return node
        if not nullable:
            node = _without_null(node)
        if "$ref" in node:
            return visit(_resolve(node, definitions), depth + 1)
        flat = {keyword: value for keyword, value in node.items() if keyword not in dropped}
        for keyword, value in flat.items():
            if keyword in _SCHEMA:
                flat[keyword] = visit(value, depth + 1)
            elif keyword in _SCHEMA_LIST:
                flat[keyword] = [visit(option, depth + 1) for option in value]
            elif keyword in _SCHEMA_MAP:
                flat[keyword] = {name: visit(field, depth + 1) for name, field in value.items()}
        return flat

    return dict(visit(schema, 0))


def _resolve(node: Mapping[str, Any], definitions: Mapping[str, Any]) -> Json:
    """Return the definition that the node refers to. The node's own keywords, such as a description, win."""
    own = dict(node)
    reference = own.pop("$ref")
    definition = definitions.get(reference.removeprefix("#/$defs/"))
    if not isinstance(definition, Mapping):
        raise CannotFlatten(f"the schema does not define {reference}")
    return {**definition, **own}


def _without_null(node: Mapping[str, Any]) -> Json:
    own = dict(node)
    if own.get("default") is None:
        own.pop("default", None)
    if "anyOf" not in own:
        return own
    options = [option for option in own.pop("anyOf") if option != {"type": "null"}]
    if len(options) == 1:
        return {**options[0], **own}
    return {"anyOf": options, **own}
