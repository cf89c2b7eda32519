"""An operation is one thing that a user can ask of Moot. Each module of this package declares one.

The command line, the Python runtimes, HTTP, MCP and the reference are all built from these entries.
`moot/registry.py` lists them.
"""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Generic, NamedTuple, TypeVar

import trio
from pydantic.fields import FieldInfo

from moot.registry import load_entry
from moot.reports.document import Block
from moot.reports.markdown import to_markdown
from moot.requests import Caller, Option, Request, make_request
from moot_records import Record, field_docstrings

if TYPE_CHECKING:
    from moot.runs.attachments import Attachments
    from moot.runs.job import Job
    from moot.runs.services import Services
    from moot.state.folder import State
    from moot_actors.kernel.events import OnEvent

Q = TypeVar("Q", bound=Record)
T = TypeVar("T")

Given = Mapping[str, Any]
"""The arguments that a caller gave, by name, before they are validated."""


@dataclass(kw_only=True)
class Call:
    """What a handler gets beside its request."""

    caller: Caller
    project: Path
    environ: Mapping[str, str]
    state: State
    runtime_services: Services | None = None
    on_event: OnEvent | None = None
    """Where an `interactive` operation sends its progress."""
    if_cancelled: Record | None = None
    """A handler may set this to the result that the command line prints after Ctrl-C."""

    @classmethod
    def within(cls, services: Services, caller: Caller, on_event: OnEvent | None = None) -> Call:
        return cls(
            caller=caller,
            project=services.project,
            environ=services.environ,
            state=services.state,
            runtime_services=services,
            on_event=on_event,
        )

    @property
    def services(self) -> Services:
        """The config, the providers and the approver."""
        assert self.runtime_services, "an operation that is `state_only` has no services"
        return self.runtime_services


class Exit(NamedTuple):
    """How a command ends: its exit code, and a line for standard error."""

    code: int
    message: str = ""


@dataclass(frozen=True)
class Parameter:
    """One field of a request, as one kind of caller sees it."""

    name: str
    field_name: str
    owner: type[Record]
    field: FieldInfo
    option: Option
    caller: Caller

    @property
    def annotation(self) -> Any:
        """The type that this caller gives, with its constraints."""
        own = getattr(self.option, self.caller)
        if own is not True:
            return own
        return Annotated[(self.field.annotation, *self.field.metadata, self.option)]

    @property
    def is_required(self) -> bool:
        return self.field.is_required() and self.caller not in self.option.defaults

    @property
    def default(self) -> Any:
        if self.caller in self.option.defaults:
            return self.option.defaults[self.caller]
        return self.field.get_default(call_default_factory=True)

    @property
    def help(self) -> str:
        """This reads the request's source, so ask for it only when it is shown."""
        text = self.field.description or field_docstrings(self.owner).get(self.field_name, "")
        return " ".join(text.split())


@cache
def parameters_of(model: type[Record], caller: Caller) -> list[Parameter]:
    """Return the fields that this caller may set: the model's own first, and then those that it inherits."""
    declared = [name for owner in model.__mro__ for name in inspect.get_annotations(owner)]
    parameters = []
    for name in dict.fromkeys(declared):
        field = model.model_fields.get(name)
        if field is None or name == "tool":
            continue
        marks = [mark for mark in field.metadata if isinstance(mark, Option)]
        option = marks[-1] if marks else Option()
        if getattr(option, caller) is not False:
            parameters.append(Parameter(option.keyword or name, name, model, field, option, caller))
    return parameters


@dataclass(frozen=True, kw_only=True)
class Operation(Generic[Q, T]):
    """What `Action` and `RunOperation` share. Only the first four fields are usually needed."""

    name: str
    request: type[Q]
    """Its docstring is the operation's help, and its fields are the options."""
    result: type[T]
    view: Callable[[T], Iterable[Block]] | None = None
    """Turns the result into a report."""

    extras: type[Record] | None = None
    """Declares further options, which are not stored with the request. The functions below read them."""
    prepare: Callable[[Given, Caller, Path], Given] | None = None
    """Rewrites the arguments before they are validated. It gets the project's folder."""
    reads_files: bool = False
    """Whether `prepare` does."""
    text: Callable[[T, Given], str | bytes | None] | None = None
    """Returns output to print as it is, or None for the view's report."""
    exit: Callable[[T, Given], Exit | None] | None = None
    """Returns how the command ends, or None if the result's status decides that."""
    formats: tuple[str, ...] = ()
    """What `--format` takes beside `markdown` and `json`."""
    to_python: Callable[[T], object] | None = None
    """Converts the result for Python callers."""
    python_result: Any = None
    """The type that Python callers get, if it is not `result`."""
    example: str | None = None
    """A command line for the help."""
    for_agents: str | None = None
    """What MCP tells a model about the operation, if not its help."""
    read_only: bool = False
    """It changes nothing, so HTTP serves it with GET."""
    interactive: bool = False
    """It reports progress and may ask for approval, so it takes `--yes`, `--config` and `on_event`."""

    @property
    def starts_run(self) -> bool:
        return isinstance(self, RunOperation)

    @property
    def help(self) -> str:
        return inspect.cleandoc(self.request.__doc__ or "")

    def parameters(self, caller: Caller) -> list[Parameter]:
        extras = parameters_of(self.extras, caller) if self.extras else []
        return [*parameters_of(self.request, caller), *extras]

    def make_request(self, given: Given, caller: Caller, project: Path) -> Q:
        """Raises `UsageError`, naming the first argument that is wrong."""
        parameters = self.parameters(caller)
        defaults = {each.name: each.default for each in parameters if caller in each.option.defaults}
        fields = {**defaults, **given}
        if self.prepare:
            fields = dict(self.prepare(fields, caller, project))
        for parameter in parameters:
            if parameter.owner is self.extras:
                fields.pop(parameter.name, None)
        if caller == "remote" and issubclass(self.request, Request):
            fields["remote"] = True
        return make_request(self.request, **fields)

    async def read_request(self, given: Given, call: Call) -> Q:
        """As `make_request`, without holding up other runs while a file is read."""
        if self.reads_files:
            return await trio.to_thread.run_sync(self.make_request, given, call.caller, call.project)
        return self.make_request(given, call.caller, call.project)

    def report(self, result: T, given: Given) -> str | bytes:
        """Return the result for people to read."""
        if self.text and (text := self.text(result, given)) is not None:
            return text
        assert self.view, f"{self.name} needs a view or a text"
        return to_markdown(self.view(result))


@dataclass(frozen=True, kw_only=True)
class Action(Operation[Q, T]):
    """An operation whose handler does the work, and returns the result."""

    handler: Callable[[Q, Call], Awaitable[T]]
    """It raises `UsageError` for a wrong argument."""
    state_only: bool = False
    """It does not use `call.services`, so its command starts without loading the providers."""


async def _attach_nothing(given: Given, call: Call) -> Attachments:
    from moot.runs.attachments import Attachments

    return Attachments()


@dataclass(frozen=True, kw_only=True)
class RunOperation(Operation[Q, T]):
    """An operation that starts a run, which is approved, stored, and can be queued and resumed."""

    handler: Callable[[Q, Services], type[Job[Any]]]
    """Returns the class of the job that does the run."""
    attach: Callable[[Given, Call], Awaitable[Attachments]] = _attach_nothing
    """Returns the live objects that go with the request."""
    formats: tuple[str, ...] = ("html",)
    interactive: bool = True


AnyOperation = Action[Any, Any] | RunOperation[Any, Any]


def load(name: str) -> AnyOperation:
    operation: AnyOperation = load_entry(name)
    return operation


def job_type(request: Request, services: Services) -> type[Job[Any]]:
    """Return the class of the job that does this request."""
    # These two are plain methods of `Runtime`, since they take and return the caller's own classes.
    if request.tool in ("fan_out", "probe"):
        from moot.modes.fan_out.job import FanOutJob, ProbeJob

        return ProbeJob if request.tool == "probe" else FanOutJob
    operation: RunOperation[Request, Any] = load_entry(request.tool)
    return operation.handler(request, services)
