"""Validate documents as a `Config`. An error is one message that names the file, the key and the cause."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from moot.config.documents import (
    Document,
    KeyPath,
    depth_held,
    expand,
    overlay,
    references,
    show_key,
    strings,
    without,
)
from moot.config.files import ConfigFile
from moot.config.schema import Config
from moot.errors import ConfigError

_CAUSES = {
    "missing": "is required",
    "model_type": "should be an object, in braces",
    "dict_type": "should be an object, in braces",
    "tuple_type": "should be a list, in square brackets",
    "bool_type": "should be true or false",
    "bool_parsing": "should be true or false",
    "int_type": "should be a whole number",
    "int_parsing": "should be a whole number",
    "int_from_float": "should be a whole number",
    "float_type": "should be a number",
    "float_parsing": "should be a number",
    "decimal_type": "should be a number",
    "decimal_parsing": "should be a number",
    "path_type": "should be a path",
    "string_too_short": "should not be empty",
}


def validate(files: Sequence[ConfigFile], variables: Mapping[str, str]) -> Config:
    """Overlay the files in order, expand their variables and check the outcome."""
    nothing: Document = {}
    document = functools.reduce(overlay, (file.document for file in files), nothing)
    unconnected = _providers_with_unset_variables(document, files, variables)
    document = expand(without(document, [("provider", name) for name in unconnected]), variables)
    _anchor_paths(document, files)
    try:
        return Config.model_validate({**document, "unconnected": unconnected}, by_alias=True, by_name=False)
    except ValidationError as error:
        # Not chained: pydantic's own message quotes the value, which may be a secret.
        raise ConfigError(_describe(error.errors()[0], files)) from None


def _providers_with_unset_variables(
    document: Document, files: Sequence[ConfigFile], variables: Mapping[str, str]
) -> dict[str, str]:
    """Return why each cannot be used. Only a provider may lack a variable, since a run can do without it."""
    reasons: dict[str, str] = {}
    for path, name in references(document):
        if variables.get(name):
            continue
        reason = f"{_locate(path, files)}: reads ${{{name}}}, which is not set"
        if path[0] != "provider" or len(path) < 3:
            raise ConfigError(f"{reason}; set it, or write $${{{name}}} for the literal text")
        reasons.setdefault(str(path[1]), reason)
    return reasons


def _anchor_paths(document: Any, files: Sequence[ConfigFile]) -> None:
    """Make paths absolute, in place, so that they mean the same wherever Moot is started."""
    for path, text in list(strings(document)):
        match path:
            case ("provider", _, "command", 0) if "/" in text:
                pass
            case ("provider", _, "mounts", int()):
                pass
            case ("modes", "arena", "workers", "tls", "caFile" | "certFile" | "keyFile"):
                pass
            case _:
                continue
        holder = functools.reduce(lambda value, key: value[key], path[:-1], document)
        # Unlike `Path.expanduser`, this leaves an unknown user's name as it is.
        holder[path[-1]] = str(_origin(path, files).parent / os.path.expanduser(text))  # noqa: PTH111


def _describe(error: ErrorDetails, files: Sequence[ConfigFile]) -> str:
    cause = _CAUSES.get(error["type"]) or error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{_locate(tuple(step for step in error['loc'] if step != '[key]'), files)}: {cause}"


def _locate(path: KeyPath, files: Sequence[ConfigFile]) -> str:
    return f"{_origin(path, files)}: {show_key(path)}"


def _origin(path: KeyPath, files: Sequence[ConfigFile]) -> Path:
    """The last file that sets the key, or that comes closest to it."""
    return max(reversed(files), key=lambda file: depth_held(file.document, path)).path
