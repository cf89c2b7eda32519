"""What a caller can ask for. A request is a plain value, so it can be stored and run again.

Each field of a request is an option of its operation. The field's docstring is its help, and an `Option`
in its annotation says how each face offers it. Each mode's own request is in a module of this package.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError

from moot.errors import UsageError
from moot.evidence.summary import EvidenceSummary
from moot.own_code import CheckFunction, OwnModel, OwnNames, OwnTool
from moot_actors.calls.members import Member
from moot_actors.calls.model import Effort
from moot_actors.kernel.results import Tool
from moot_records import Record
from moot_sandbox.confinement.policy import SandboxMode

MAX_SEATS = 16
MAX_PARTS = 64
MAX_NAMED = 4 * MAX_SEATS

Caller = Literal["cli", "python", "remote"]
"""`remote` is a caller over HTTP or MCP."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Option:
    """Says how the faces offer a field. Without one, the field is a flag and a Python keyword only.

    `cli`, `python` and `remote` are each False, True, or the type that this caller gives in place of the
    field's own.
    """

    cli: Any = True
    python: Any = True
    remote: Any = False
    """Never allow a value that names a command, an address or a path outside the project, or that loosens a
    check, a spend cap or the sandbox."""
    argument: str | None = None
    """Makes it positional, under this name. With `NAME...`, the command runs once for each value."""
    positional_in_python: bool = False
    """For a field that is a flag on the command line."""
    keyword: str | None = None
    """Its name in Python, if pydantic does not allow a field to have that."""
    flags: tuple[str, ...] = ()
    """Its flags, if not the field's name with dashes."""
    metavar: str | None = None
    """What the help calls the flag's value."""
    bare_value: str | None = None
    """What the flag means when no value follows it."""
    completes: Literal["runs", "members"] | None = None
    """What a shell offers after Tab."""
    defaults: Mapping[Caller, Any] = field(default_factory=dict)
    """For the callers whose default is not the field's."""
    for_agents: str | None = None
    """What MCP tells a model about it, if not its help."""


REMOTE = Option(remote=True)
INTERNAL = Option(cli=False, python=False)


def _encodable(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"is not valid Unicode at character {error.start}") from None
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


def _refuse_own_code(given: object) -> object:
    if callable(given) or hasattr(given, "generate") or isinstance(given, Member):
        raise ValueError("is your own code, which a request cannot hold. Pass it to `start` as a keyword")
    return given


def _as_revision(given: object) -> object:
    if isinstance(given, bool):
        return "" if given else None
    return given


Text = Annotated[str, AfterValidator(_encodable)]
Words = Annotated[Text, AfterValidator(_not_blank), Field(json_schema_extra={"pattern": r"\S"})]
IdOrCommand = Annotated[Words, BeforeValidator(_refuse_own_code)]
Diff = Annotated[Text | None, BeforeValidator(_as_revision)]
# A remote caller's names and lists of names are bounded.
Name = Annotated[str, Field(min_length=1, max_length=300)]
Names = Annotated[list[Name], Field(max_length=MAX_NAMED)]
Paths = Annotated[list[Name], Field(max_length=1_000)]
RunId = Annotated[str, Option(argument="RUN", completes="runs", remote=True)]
Members = Iterable[str | OwnModel] | None
Tools = Iterable[OwnTool] | None
Checks = Iterable[str | CheckFunction] | None


class Arguments(Record):
    """The base of every operation's request."""

    model_config = ConfigDict(extra="forbid")


class ToolsOption(Record):
    tools: Annotated[Any, Option(cli=False, python=Tools)] = None
    """Your own functions for the built-in agent to call. Their signatures and docstrings are the schemas."""


class Request(Arguments):
    """The base of the requests that start a run. A field that is null takes its value from the config."""

    tool: Annotated[Tool, INTERNAL]
    # On the command line, --local-only is an option of the whole runtime.
    local_only: Annotated[bool, Option(cli=False, remote=True)] = False
    """Send text to local models only. False does not turn off the host's or the config's setting."""
    effort: Annotated[Effort | None, REMOTE] = None
    """How hard models think."""
    sandbox: Annotated[
        SandboxMode | None,
        Option(remote=Literal["read-only"], for_agents="Keep agents and checks from writing any file."),
    ] = None
    """What agents and checks may write, if not as in the config."""
    remote: Annotated[bool, INTERNAL] = False
    """Set by Moot for a caller over HTTP or MCP, whose paths must be inside the project."""
    own: Annotated[OwnNames | None, INTERNAL] = None
    """Set by Moot: the Python caller's own code, without which the run must not be resumed."""

    @property
    def title(self) -> str:
        """What the list of runs calls it."""
        return self.tool


class EnsembleRequest(Request):
    """The base of the requests that go to several models."""

    members: Annotated[
        tuple[IdOrCommand, ...],
        Option(flags=("-m", "--member"), metavar="ID", completes="members", python=Members, remote=Names),
    ] = ()
    """Who takes part, each as `provider/model`. By default, Moot chooses."""
    context: Annotated[
        Text,
        Option(
            python=str | None,
            remote=True,
            for_agents="Code with paths and line numbers, requirements, constraints and error output. Too "
            "much is refused, never cut; the usual limit is 24,000 characters. Other vendors read it, so "
            "leave out secrets.",
        ),
    ] = ""
    """Text that every member gets unchanged."""
    files: Annotated[
        tuple[Words, ...],
        Option(
            flags=("--file",),
            metavar="PATH",
            remote=Paths,
            for_agents="Have Moot add these files of the project.",
        ),
    ] = ()
    """Files to add to the context. On the command line, `-` is standard input."""
    diff: Annotated[
        Diff,
        Option(
            metavar="[REV]",
            bare_value="",
            python=str | bool | None,
            remote=True,
            for_agents='Have Moot add the changes: "HEAD" for uncommitted ones, or a branch to compare with.',
        ),
    ] = None
    """Add the changes since the merge base with this revision. If it is empty, add the uncommitted ones."""
    exclude: Annotated[tuple[Words, ...], Option(metavar="GLOB", remote=Paths)] = ()
    """Files to leave out, written as in a .gitignore."""
    max_context: int | None = Field(default=None, gt=0)
    """The limit on the context in characters, if not the config's. A council counts only your own text."""
    dry_run: Annotated[bool, REMOTE] = False
    """Show the plan and its estimated cost, and call no model."""
    evidence: Annotated[EvidenceSummary | None, INTERNAL] = None
    """Set by Moot, where it has added files or a diff to the context."""

    @property
    def lacks_evidence(self) -> bool:
        """Whether it names files or a diff that have not been read yet."""
        return self.evidence is None and bool(
            self.files or self.diff is not None or getattr(self, "since", None)
        )


class FanOutRequest(EnsembleRequest):
    """Its schema is a Python class, so it is neither stored nor served."""

    tool: Literal["fan_out", "probe"] = "fan_out"
    prompt: Words
    instructions: Text = ""
    quorum: int | None = Field(default=None, ge=1)
    timeout_ms: int | None = Field(default=None, gt=0)


R = TypeVar("R", bound=Record)


def make_request(kind: type[R], /, **arguments: Any) -> R:
    """Raises `UsageError`, naming the first argument that is wrong."""
    try:
        return kind(**arguments)
    except ValidationError as error:
        first = error.errors()[0]
        match first["type"], first["loc"]:
            case "value_error", ():
                message = str(first["ctx"]["error"])
            case "value_error", (field,):
                message = f"The {field} {first['ctx']['error']}."
            case "value_error", (field, *_):
                message = f"An entry of {field} {first['ctx']['error']}."
            case _, path:
                message = f"{'.'.join(map(str, path))}: {first['msg']}."
        raise UsageError(message) from None
