"""`${NAME}` in a string reads the environment, and `$${NAME}` is that text itself."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from moot.config.documents import KeyPath, strings

_REFERENCE = re.compile(r"\$(?P<escaped>\$?)\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)\}")


def references(value: Any) -> Iterator[tuple[KeyPath, str]]:
    """The name of each variable that is read anywhere in the value, with the path that reads it."""
    for path, text in strings(value):
        yield from ((path, match["name"]) for match in _REFERENCE.finditer(text) if not match["escaped"])


def expand(value: Any, variables: Mapping[str, str]) -> Any:
    """A copy with every reference replaced. What a variable holds is not expanded again."""
    if isinstance(value, str):
        return _REFERENCE.sub(lambda m: m[0][1:] if m["escaped"] else variables[m["name"]], value)
    if isinstance(value, list):
        return [expand(item, variables) for item in value]
    if isinstance(value, dict):
        return {key: expand(item, variables) for key, item in value.items()}
    return value
