"""Gives each Python runtime a method for every operation.

The methods are made here when they are first used. Type checkers and editors read `methods.pyi` instead,
which `scripts/schemas` writes from the same entries.
"""

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from types import UnionType
from typing import Annotated, Any, Generic, TypeVar, Union, get_args, get_origin

from moot.operations import AnyOperation, load
from moot.registry import offered_by
from moot.state.stored_run import StoredRun
from moot_actors.kernel.events import OnEvent

Handle = TypeVar("Handle")
"""The runtime's own kind of `RunHandle`."""


class AsyncMethods(Generic[Handle]):
    async def _perform(self, operation: AnyOperation, given: dict[str, Any]) -> Any:
        raise NotImplementedError


class BlockingMethods(Generic[Handle]):
    def _perform(self, operation: AnyOperation, given: dict[str, Any]) -> Any:
        raise NotImplementedError


def signature_of(operation: AnyOperation) -> inspect.Signature:
    """Return the signature of an operation's method, with `self`."""
    make = inspect.Parameter
    positional, keywords = [make("self", make.POSITIONAL_ONLY)], []
    for each in operation.parameters("python"):
        default = make.empty if each.is_required else each.default
        annotation = _without_constraints(each.annotation)
        if each.option.argument or each.option.positional_in_python:
            positional.append(
                make(each.name, make.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation)
            )
        else:
            keywords.append(make(each.name, make.KEYWORD_ONLY, default=default, annotation=annotation))
    if operation.interactive:
        keywords.append(make("on_event", make.KEYWORD_ONLY, default=None, annotation=OnEvent | None))
    returned = Handle if operation.result is StoredRun else operation.python_result or operation.result
    return inspect.Signature([*positional, *keywords], return_annotation=returned)


def docstring_of(operation: AnyOperation) -> str:
    arguments = [f"    {each.name}: {each.help}" for each in operation.parameters("python")]
    return "\n".join([operation.help, "", "Args:", *arguments]) if arguments else operation.help


def _without_constraints(annotation: Any) -> Any:
    """A request keeps a tuple, and its caller may give any sequence."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _without_constraints(arguments[0])
    if origin in (Union, UnionType):
        return reduce(operator.or_, map(_without_constraints, arguments))
    if origin is tuple and arguments[-1] is ...:
        return Sequence[_without_constraints(arguments[0])]
    return annotation


class _Method:
    """Stands for an operation's method, and loads the operation when the method is first looked up."""

    def __init__(self, name: str, *, is_async: bool) -> None:
        self._name = name
        self._is_async = is_async

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self._function.__get__(instance, owner)

    @cached_property
    def _function(self) -> Any:
        operation = load(self._name)
        signature = signature_of(operation)
        parameters = list(signature.parameters.values())[1:]

        def by_name(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
            # An unknown keyword is left to the request's validation, which raises `UsageError`.
            known = {name: value for name, value in kwargs.items() if name in signature.parameters}
            bound = signature.replace(parameters=parameters).bind(*args, **known)
            return {**kwargs, **bound.arguments}

        async def awaitable(self: AsyncMethods[Any], /, *args: Any, **kwargs: Any) -> Any:
            return await self._perform(operation, by_name(args, kwargs))

        def blocking(self: BlockingMethods[Any], /, *args: Any, **kwargs: Any) -> Any:
            return self._perform(operation, by_name(args, kwargs))

        function: Any = awaitable if self._is_async else blocking
        function.__name__ = function.__qualname__ = self._name
        function.__doc__ = docstring_of(operation)
        function.__signature__ = signature
        function.__annotations__ = {each.name: each.annotation for each in parameters}
        function.__annotations__["return"] = signature.return_annotation
        return function


for _name in offered_by("python"):
    setattr(AsyncMethods, _name, _Method(_name, is_async=True))
    setattr(BlockingMethods, _name, _Method(_name, is_async=False))
