"""The base of every value that is stored, sent to a worker or shown to a user."""

import ast
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler
from pydantic.alias_generators import to_camel
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from moot_records.python_source import parse_python


class Record(BaseModel):
    """Frozen, with snake_case attributes and camelCase JSON."""

    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        # A command pays only for the validators that it uses.
        defer_build=True,
    )

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        """Describe each field by its docstring.

        Pydantic's `use_attribute_docstrings` would read the source of every class at every start.
        """
        schema = handler(core)
        properties = handler.resolve_ref_schema(schema).get("properties", {})
        for name, text in field_docstrings(cls).items():
            field = cls.model_fields.get(name)
            if field and (key := field.alias if field.alias in properties else name) in properties:
                properties[key]["description"] = text
        return schema


def field_docstrings(model: type[Record]) -> dict[str, str]:
    """Return the docstring of each field that has one, inherited fields included."""
    return {name: text for owner in reversed(model.__mro__) for name, text in _own_docstrings(owner)}


def _own_docstrings(owner: type) -> Iterator[tuple[str, str]]:
    if owner is Record or not issubclass(owner, Record):
        return
    # A class that was made at run time, as `Outcome[Review]` is, has no definition.
    if (definition := _definitions(owner.__module__).get(owner.__name__)) is None:
        return
    for statements in pairwise(ast.iter_child_nodes(definition)):
        match statements:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                yield name, inspect.cleandoc(text)


@cache
def _definitions(module: str) -> dict[str, ast.ClassDef]:
    try:
        tree = parse_python(inspect.getsource(sys.modules[module]))
    except (OSError, TypeError, KeyError):
        return {}
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}


def storable(text: str) -> str:
    """A model's JSON and a file's name can hold half of a surrogate pair, which a record's UTF-8 cannot."""
    return text.encode(errors="replace").decode()
