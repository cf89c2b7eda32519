"""A config file's parsed JSON before it is validated: key paths, overlays and `${NAME}` variables."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Document = Mapping[str, Any]
KeyPath = tuple[str | int, ...]

# `${NAME}` in a string reads the environment, and `$${NAME}` is the literal text.
_REFERENCE = re.compile(r"\$(?P<escaped>\$?)\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)\}")


def show_key(path: KeyPath) -> str:
    """Format a path as `modes.arena.setup[0]`, quoting whatever is not a plain name."""
    steps = (
        f".{step}" if isinstance(step, str) and re.fullmatch(r"[\w$-]+", step) else f"[{json.dumps(step)}]"
        for step in path
    )
    return "".join(steps).removeprefix(".")


def overlay(below: Document, above: Document) -> Document:
    """Merge objects key by key. Any other value, a list or null too, replaces what is below it."""
    merged = dict(below)
    for key, value in above.items():
        mergeable = isinstance(value, dict) and isinstance(below.get(key), dict)
        merged[key] = overlay(below[key], value) if mergeable else value
    return merged


def without(document: Document, paths: Iterable[KeyPath]) -> Document:
    """A copy that lacks these keys."""
    paths = list(paths)
    kept = {}
    for key, value in document.items():
        inner = [path[1:] for path in paths if path[0] == key]
        if () not in inner:
            kept[key] = without(value, inner) if inner else value
    return kept


def depth_held(document: Document, path: KeyPath) -> int:
    """How many of the path's leading keys are in the document."""
    value: Any = document
    for depth, key in enumerate(path):
        if not isinstance(value, dict) or key not in value:
            return depth
        value = value[key]
    return len(path)


def strings(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Every string value, with its path."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(inner, (*path, key))


def references(value: Any) -> Iterator[tuple[KeyPath, str]]:
    """The name of each variable that is read anywhere in the value, with the path that reads it."""
    for path, text in strings(value):
        yield from ((path, match["name"]) for match in _REFERENCE.finditer(text) if not match["escaped"])


def expand(value: Any, variables: Mapping[str, str]) -> Any:
    """A copy with every reference replaced. A variable's value is not expanded again."""
    if isinstance(value, str):
        return _REFERENCE.sub(lambda m: m[0][1:] if m["escaped"] else variables[m["name"]], value)
    if isinstance(value, list):
        return [expand(item, variables) for item in value]
    if isinstance(value, dict):
        return {key: expand(item, variables) for key, item in value.items()}
    return value
