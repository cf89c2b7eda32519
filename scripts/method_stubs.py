"""The type stubs of the Python runtimes' methods, made from the operations."""

import inspect
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from moot.methods import docstring_of, signature_of
from moot.operations import load
from moot.registry import offered_by
from moot_actors.kernel.events import OnEvent

_OPENING = "# `scripts/schemas` writes this file from moot/operations. Do not edit it."
_HELPERS = """
Handle = TypeVar("Handle")
Value = TypeVar("Value", bound=BaseModel)

def signature_of(operation: AnyOperation) -> Signature: ...
def docstring_of(operation: AnyOperation) -> str: ...
"""


def stubs() -> str:
    writer = _Writer()
    body = [*writer.methods("AsyncMethods", "async def"), *writer.methods("BlockingMethods", "def")]
    imports = [
        f"from {module} import {', '.join(sorted(names))}" for module, names in sorted(writer.imports.items())
    ]
    return "\n".join([_OPENING, "", *imports, _HELPERS, *body])


def _overloads(signature: inspect.Signature) -> list[inspect.Signature]:
    """With a schema, an agent's result has a `value` of that type."""
    if "schema" not in signature.parameters:
        return [signature]

    def variant(returned: Any, **schema: Any) -> inspect.Signature:
        parameters = {**signature.parameters, "schema": signature.parameters["schema"].replace(**schema)}
        return inspect.Signature(list(parameters.values()), return_annotation=returned)

    return [
        variant("AgentResult[Value]", annotation="type[Value]", default=inspect.Parameter.empty),
        variant(signature.return_annotation, annotation=NoneType),
    ]


class _Writer:
    """Writes types as source, and collects the imports that they need."""

    def __init__(self) -> None:
        self.imports: dict[str, set[str]] = defaultdict(set)
        self.imports["typing"] = {"Any", "Generic", "Literal", "TypeVar", "overload"}
        self.imports["pydantic"] = {"BaseModel"}
        self.imports["inspect"] = {"Signature"}
        self.imports["moot.operations"] = {"AnyOperation"}
        self.imports["moot_actors.kernel.events"] = {"OnEvent"}

    def methods(self, owner: str, keyword: str) -> Iterator[str]:
        yield f"class {owner}(Generic[Handle]):"
        yield f"    {keyword} _perform(self, operation: AnyOperation, given: dict[str, Any]) -> Any: ..."
        for name in offered_by("python"):
            operation = load(name)
            signature = signature_of(operation)
            docstring = docstring_of(operation).replace("\\", "\\\\")
            overloads = _overloads(signature)
            for each in overloads:
                if len(overloads) > 1:
                    yield "    @overload"
                yield f"    {keyword} {name}("
                yield from (f"        {parameter}," for parameter in self._parameters(each))
                yield f"    ) -> {self._type(each.return_annotation)}:"
                yield textwrap.indent(f'"""{docstring}\n"""', " " * 8)
        yield ""

    def _parameters(self, signature: inspect.Signature) -> Iterator[str]:
        yield "self"
        has_star = False
        for each in list(signature.parameters.values())[1:]:
            if each.kind is each.KEYWORD_ONLY and not has_star:
                has_star = True
                yield "*"
            default = "" if each.default is each.empty else f" = {each.default!r}"
            yield f"{each.name}: {self._type(each.annotation)}{default}"

    def _type(self, kind: Any) -> str:
        origin, arguments = get_origin(kind), get_args(kind)
        if kind is NoneType:
            return "None"
        if isinstance(kind, str):
            return kind
        if kind is ...:
            return "..."
        if isinstance(kind, list):
            return f"[{', '.join(map(self._type, kind))}]"
        if kind == OnEvent:
            return "OnEvent"
        if isinstance(kind, TypeVar):
            return kind.__name__
        if origin is Literal:
            return f"Literal[{', '.join(map(repr, arguments))}]"
        if origin in (Union, UnionType):
            return " | ".join(map(self._type, arguments))
        if origin:
            return f"{self._type(origin)}[{', '.join(map(self._type, arguments))}]"
        if kind.__module__ != "builtins":
            self.imports[kind.__module__].add(kind.__name__)
        return str(kind.__name__)
