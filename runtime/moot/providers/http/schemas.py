"""Rewrite a JSON schema into the subset that vendors support for structured output.

Constraints outside that subset move into descriptions. The caller still validates the whole reply.
"""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from moot.providers.http.framing import Json
from moot_actors.calls.model import ReplySchema
from moot_records.schemas import CannotFlatten, flatten

BOUNDS = frozenset({"minimum", "maximum", "minItems", "maxItems"})
"""Enforced by every vendor but Anthropic."""

_CONSTRAINTS = BOUNDS | {
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "format",
    "uniqueItems",
    "default",
}


class _NotPortable(Exception):
    pass


@lru_cache(maxsize=256)
def portable_schema(schema: ReplySchema, enforced: frozenset[str]) -> Json | None:
    """Return the schema flattened, with every property required and no other property allowed.

    Returns None if that would forbid valid replies: for recursion, a free-form object, a tuple, a value
    of any type, or a root that is not an object. The result is cached, so do not change it.
    """
    try:
        root = _strict(flatten(schema.json_schema), enforced)
    except (CannotFlatten, _NotPortable):
        return None
    return {"title": schema.name, **root} if root.get("type") == "object" else None


def _strict(node: Any, enforced: frozenset[str]) -> Json:
    if not isinstance(node, Mapping):
        raise _NotPortable
    result = _shape(node, enforced)
    notes = [node["description"]] if node.get("description") else []
    for name, value in node.items():
        if name in enforced:
            result[name] = value
        elif name in _CONSTRAINTS and value not in (None, "", []):
            notes.append(f"({name}: {json.dumps(value)})")
    if notes:
        result["description"] = " ".join(notes)
    return result


def _shape(node: Mapping[str, Any], enforced: frozenset[str]) -> Json:
    if options := node.get("anyOf") or node.get("oneOf"):
        return {"anyOf": [_strict(option, enforced) for option in options]}
    shape = {name: node[name] for name in ("type", "enum") if name in node}
    if "const" in node:
        shape["enum"] = [node["const"]]
    if not shape or "prefixItems" in node:
        raise _NotPortable
    if shape.get("type") == "array":
        shape["items"] = _strict(node.get("items"), enforced)
    elif shape.get("type") == "object":
        if "properties" not in node:
            raise _NotPortable
        properties = {name: _strict(value, enforced) for name, value in node["properties"].items()}
        # An optional field is not made nullable, since the caller's model may reject null for it.
        shape |= {"properties": properties, "required": list(properties), "additionalProperties": False}
    return shape
