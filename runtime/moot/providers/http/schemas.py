"""Rewrites a JSON schema into the subset that vendors can hold a model to.

What the subset cannot say moves into descriptions. The caller still validates the reply in full.
"""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from moot.providers.http.framing import Json
from moot_actors.calls.model import ReplySchema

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
_MAX_NODES = 5_000
_MAX_DEPTH = 30


class _NotPortable(Exception):
    pass


@lru_cache(maxsize=256)
def portable_schema(schema: ReplySchema, enforced: frozenset[str]) -> Json | None:
    """References inlined, every property required and no others allowed, titled with the schema's name.

    None if that would forbid valid replies: recursion, a free-form object, a tuple, a value of any type,
    or a root that is not an object. The result is shared, so do not change it.
    """
    try:
        root = _Rewriter(schema.json_schema, enforced).rewrite(schema.json_schema, 0)
    except _NotPortable:
        return None
    return {"title": schema.name, **root} if root.get("type") == "object" else None


class _Rewriter:
    def __init__(self, root: Mapping[str, Any], enforced: frozenset[str]) -> None:
        self._definitions = root.get("$defs", {})
        self._enforced = enforced
        self._nodes = 0

    def rewrite(self, node: Any, depth: int) -> Json:
        self._nodes += 1
        # Recursion shows as depth.
        if not isinstance(node, Mapping) or depth > _MAX_DEPTH or self._nodes > _MAX_NODES:
            raise _NotPortable
        if "$ref" in node:
            return self.rewrite(self._inline(node), depth + 1)
        result = self._shape(node, depth + 1)
        notes = [node["description"]] if node.get("description") else []
        for name, value in node.items():
            if name in self._enforced:
                result[name] = value
            elif name in _CONSTRAINTS and value not in (None, "", []):
                notes.append(f"({name}: {json.dumps(value)})")
        if notes:
            result["description"] = " ".join(notes)
        return result

    def _inline(self, node: Mapping[str, Any]) -> Json:
        target = self._definitions.get(node["$ref"].removeprefix("#/$defs/"))
        if not isinstance(target, Mapping):
            raise _NotPortable
        return {**target, **{name: value for name, value in node.items() if name != "$ref"}}

    def _shape(self, node: Mapping[str, Any], depth: int) -> Json:
        if options := node.get("anyOf") or node.get("oneOf"):
            return {"anyOf": [self.rewrite(option, depth) for option in options]}
        shape = {name: node[name] for name in ("type", "enum") if name in node}
        if "const" in node:
            shape["enum"] = [node["const"]]
        if not shape or "prefixItems" in node:
            raise _NotPortable
        if shape.get("type") == "array":
            shape["items"] = self.rewrite(node.get("items"), depth)
        elif shape.get("type") == "object":
            if "properties" not in node:
                raise _NotPortable
            properties = {name: self.rewrite(value, depth) for name, value in node["properties"].items()}
            # An optional field is not made nullable, as the caller's model may not take null for it.
            shape |= {"properties": properties, "required": list(properties), "additionalProperties": False}
        return shape
