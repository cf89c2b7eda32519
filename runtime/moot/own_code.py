"""The models, tools and checks that a Python caller brings to a run.

They are live objects, so a stored request holds only their names, and a resume must be given them again.
"""

import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any

import trio
from pydantic import BaseModel, PydanticUserError

from moot.errors import Refused, UsageError
from moot.providers.model_names import family_of
from moot_actors.calls.members import Member
from moot_actors.calls.model import Model
from moot_actors.kernel.results import Status
from moot_records import Record
from moot_records.wording import listed
from moot_sandbox.check_records import numbered


@dataclass(frozen=True)
class Tool:
    """A function that a model may call, with settings. A bare function is a tool too."""

    function: Callable[..., Any]
    _: KW_ONLY
    name: str | None = None
    """By default, the function's name."""
    requires_approval: bool | Callable[[dict[str, Any]], bool] = False
    """Whether the runtime's `approve` is asked before a call. A function decides from its arguments."""


@dataclass(frozen=True)
class Patch:
    """The change that a check function rules on. Secrets in it are not hidden."""

    diff: str
    """The whole unified diff. A binary file is only named."""
    files: list[str]
    """The paths that it adds, changes or deletes."""
    deleted: list[str]
    _content: Callable[[str], bytes | None] = field(repr=False)

    def read(self, path: str) -> str:
        """Return any file of the project as the patch leaves it, as UTF-8. See `read_bytes`."""
        return self.read_bytes(path).decode(errors="replace")

    def read_bytes(self, path: str) -> bytes:
        """A file that the patch deletes is empty. Any other missing file raises `FileNotFoundError`."""
        content = self._content(path)
        if content is None and path not in self.files:
            raise FileNotFoundError(f"the project has no file {path}")
        return content or b""


OwnModel = Model | Member
OwnTool = Tool | Callable[..., Any]
CheckFunction = Callable[[Patch], Awaitable[str | None] | str | None]
"""Returns None to pass, or the reason to fail."""


class OwnNames(Record):
    models: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()


@dataclass(frozen=True)
class OwnCode:
    """Each by the name that stands for it in a request."""

    models: Mapping[str, Member] = field(default_factory=dict)
    tools: Mapping[str, Tool] = field(default_factory=dict)
    checks: Mapping[str, CheckFunction] = field(default_factory=dict)
    schema: type[BaseModel] | None = None
    """Of the answer. Neither a fan-out nor an agent is resumed, so it needs no name."""
    tasks: AsyncIterable[object] | None = None
    """A campaign's. Those that it has read are stored, so a resume can do without it."""

    @property
    def names(self) -> OwnNames | None:
        if not (self.models or self.tools or self.checks):
            return None
        return OwnNames(models=tuple(self.models), tools=tuple(self.tools), checks=tuple(self.checks))

    def require(self, needed: OwnNames | None) -> None:
        """Raise `Refused` unless everything that a stored run was started with has been given again."""
        if needed is None:
            return
        lacking: dict[Status, str] = {}
        if names := [name for name in needed.checks if name not in self.checks]:
            lacking["checks_unavailable"] = f"{listed(names, len(names))} in `verify=`"
        if names := [name for name in needed.models if name not in self.models]:
            lacking["insufficient_members"] = f"{listed(names, len(names))} in `members=` or `judges=`"
        if names := [name for name in needed.tools if name not in self.tools]:
            lacking["failed"] = f"{listed(names, len(names))} in `tools=`"
        if lacking:
            raise Refused(
                next(iter(lacking)),
                "The run was started from Python with its own code, which Moot cannot store. "
                f"Make this call from Python, and pass it again: {'; '.join(lacking.values())}.",
            )


def take_own_code(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], OwnCode]:
    """Split a call's arguments into plain values for the request, and live objects. Raises `UsageError`."""
    given = {name: value for name, value in arguments.items() if value is not None}
    models: dict[str, Member] = {}

    def id_of(model: str | OwnModel) -> str:
        if isinstance(model, str):
            return model
        member = _as_member(model)
        models[member.id] = member
        return member.id

    for name in ("members", "judges"):
        if name in given:
            given[name] = [id_of(each) for each in _as_list(name, given[name])]
    if "model" in given:
        given["model"] = id_of(given["model"])
    tools = _tools_by_name(_as_list("tools", given.pop("tools", ())))
    if (schema := given.pop("schema", None)) is not None:
        _require_json_object(schema)
    if callable(given.get("tasks")) and not isinstance(given["tasks"], AsyncIterable):
        raise UsageError(f"tasks is a function. Pass what it returns: {_name_of(given['tasks'])}().")
    tasks = given.pop("tasks") if isinstance(given.get("tasks"), AsyncIterable) else None
    functions = []
    if not isinstance(given.get("verify", False), bool):
        entries = _as_list("verify", given.pop("verify"))
        functions = [each for each in entries if callable(each)]
        commands = [each for each in entries if not callable(each)]
        if commands or not functions:
            given["verify"] = commands
    return given, OwnCode(models, tools, _checks_by_name(functions), schema, tasks)


def _require_json_object(schema: object) -> None:
    """Refuse a schema that no reply could match, before any call is paid for."""
    if not (isinstance(schema, type) and issubclass(schema, BaseModel)) or schema is BaseModel:
        raise UsageError("schema must be a subclass of pydantic.BaseModel.")
    try:
        kind = schema.model_json_schema().get("type", "object")
    except PydanticUserError as error:
        raise UsageError(f"schema {schema.__name__} has no JSON schema: {error.message}") from None
    if kind != "object":
        raise UsageError(f"schema {schema.__name__} is a JSON {kind}. Wrap it in a model with one field.")


def _as_list(name: str, given: object) -> list[Any]:
    if isinstance(given, str):
        raise UsageError(f"{name} must be a list{' of ids' if name == 'members' else ''}, not one string.")
    if not isinstance(given, Iterable):
        raise UsageError(f"{name} must be a list.")
    return list(given)


def model_problem(model: Any) -> str | None:
    """Return why this object cannot serve as a `Model`, or None if it can."""
    if not (isinstance(getattr(model, "id", None), str) and callable(getattr(model, "generate", None))):
        return f"{model!r} is neither a member id nor a Model, which has `id` and `generate`."
    try:
        inspect.signature(model.generate, follow_wrapped=False).bind("request", "on_output")
    except TypeError:
        if isinstance(model, type):
            return f"{model.__name__} is a class. Pass an instance of it."
        return f"The model {model.id} must have `async def generate(self, request, on_output)`."
    except ValueError:  # A compiled function may have no signature.
        pass
    return None


def _as_member(model: OwnModel) -> Member:
    if problem := model_problem(model.model if isinstance(model, Member) else model):
        raise UsageError(problem)
    if isinstance(model, Member):
        return model
    provider, _, name = model.id.partition("/")
    return Member(model=model, family=family_of(provider, name), host=f"{provider} (the caller's own object)")


def _tools_by_name(given: Sequence[Any]) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for each in given:
        tool = each if isinstance(each, Tool) else Tool(each)
        if not callable(tool.function):
            raise UsageError(f"A tool must be a function or a moot.Tool, and {each!r} is neither.")
        name = tool.name or _name_of(tool.function)
        if inspect.iscoroutinefunction(tool.requires_approval):
            raise UsageError(
                f"requires_approval of the tool {name} must not be async. It only decides whether to ask. "
                "Do the asking in the runtime's `approve`."
            )
        if name in tools:
            raise UsageError(f"Two tools are named {name}. Rename one with moot.Tool(function, name=...).")
        tools[name] = tool
    return tools


def _checks_by_name(functions: Sequence[CheckFunction]) -> dict[str, CheckFunction]:
    for function in functions:
        try:
            inspect.signature(function).bind("the patch")
        except (TypeError, ValueError):
            raise UsageError(
                f"The check {_name_of(function)} must take one argument, a moot.Patch."
            ) from None
    return dict(zip(numbered(map(_name_of, functions)), functions, strict=True))


def unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the function that has the name and the docstring."""
    function = inspect.unwrap(function)
    return unwrapped(function.func) if isinstance(function, partial) else function


def _name_of(function: Callable[..., Any]) -> str:
    function = unwrapped(function)
    return getattr(function, "__name__", type(function).__name__)


async def start_own(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Return an async function's coroutine. Run a plain one in a thread, so that it holds up no one else."""
    if inspect.iscoroutinefunction(function):
        return function(*args, **kwargs)
    return await trio.to_thread.run_sync(partial(function, *args, **kwargs), abandon_on_cancel=True)


async def call_own(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a tool or a check, and return its result."""
    return await finish_own(start_own(function, *args, **kwargs))


async def finish_own(result: Any) -> Any:
    try:
        while inspect.isawaitable(result):
            result = await result
    except SystemExit as exit:  # As argparse raises. It must not end the host.
        raise RuntimeError(f"it called sys.exit({exit.code!r})") from exit
    return result
