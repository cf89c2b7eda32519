"""What a caller can ask for. A request is a plain value, so it can be stored and run again."""

from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from moot.errors import UsageError
from moot.evidence.summary import EvidenceSummary
from moot_actors.agent.results import Complexity, Specialist
from moot_actors.arena.policy import VerificationOptions, overrides_in, with_overrides
from moot_actors.arena.results import ArenaMode, Strategy
from moot_actors.calls.model import Effort
from moot_actors.council.results import CouncilKind
from moot_records import Record
from moot_sandbox.confinement.policy import SandboxMode

MAX_SEATS = 16
MAX_PARTS = 64
MAX_TASKS = 1_000
MAX_PARALLEL = 16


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


Text = Annotated[str, AfterValidator(_encodable)]
Words = Annotated[Text, AfterValidator(_not_blank), Field(json_schema_extra={"pattern": r"\S"})]
Diff = Annotated[
    Text | None, BeforeValidator(lambda given: "" if given is True else None if given is False else given)
]


class BaseRequest(Record):
    """A field that is null takes its value from the config."""

    model_config = ConfigDict(extra="forbid")

    local_only: bool = False
    """Send text to local members alone."""
    effort: Effort | None = None
    sandbox: SandboxMode | None = None
    remote: bool = False
    """Set by Moot for a caller over HTTP or MCP, whose paths must lie within the project."""


class EnsembleRequest(BaseRequest):
    context: Text = ""
    """All that members see beside the question or task."""
    members: tuple[Words, ...] = ()
    """Each `provider/model`. With none, Moot chooses."""
    max_context: int | None = Field(default=None, gt=0)
    dry_run: bool = False
    """Stop after preflight, with the plan and its estimate."""
    diff: Diff = None
    """Add the changes since the merge base with this revision; with "" or true, the uncommitted ones."""
    files: tuple[Words, ...] = ()
    """Add these files, which are relative to the project."""
    exclude: tuple[Words, ...] = ()
    """Leave out the files that these globs name, which are written as in a .gitignore."""
    evidence: EvidenceSummary | None = None
    """Set by Moot, where it has added files or a diff to the context."""

    @property
    def lacks_evidence(self) -> bool:
        """Tell whether it names evidence that is still to be gathered."""
        return self.evidence is None and bool(
            self.files or self.diff is not None or getattr(self, "since", None)
        )


class CouncilRequest(EnsembleRequest):
    tool: Literal["council"] = "council"
    question: Words
    kind: CouncilKind = "review"
    debate_rounds: int | None = Field(default=None, ge=0, le=3)
    split: bool = False
    """Divide the context into parts of at most `max_context` characters, even if it would fit whole."""
    fact_check: bool | None = None
    """Have each finding checked against the repository."""
    explore: bool = False
    """Let the members read and search the repository."""
    since: Words | None = None
    """An earlier council. Only what is new is reviewed, and its findings are followed up."""

    @property
    def title(self) -> str:
        return self.question


class AcceptanceFile(Record):
    """A test that a patch must pass, and that no contestant sees."""

    path: Words
    """Where it is laid, from the repository's root."""
    content: Text


if TYPE_CHECKING:

    class _WithOptions(EnsembleRequest, VerificationOptions): ...

    class _TaskOptions(Record): ...


else:
    _WithOptions = with_overrides(EnsembleRequest)
    _TaskOptions = with_overrides(Record)


class StartOptions(Record):
    """These say what is checked, and from where."""

    verify: tuple[Words, ...] | None = None
    """Shell commands that a patch must pass."""
    base: Words | None = None
    """The commit to start from, whatever state the checkout is in."""
    include_uncommitted: bool = False
    """Start from the working tree as it is, untracked files included."""

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if self.base and self.include_uncommitted:
            raise ValueError("--base and --include-uncommitted are two starting points. Give one.")
        return self


class CheckRequest(BaseRequest, StartOptions):
    tool: Literal["check"] = "check"
    dry_run: bool = False

    @property
    def title(self) -> str:
        return "The checks on the base commit"


class ArenaRequest(_WithOptions, StartOptions):
    tool: Literal["arena"] = "arena"
    task: Words
    mode: ArenaMode = "plan"
    strategy: Strategy | None = None
    attempts: int = Field(default=1, ge=1, le=MAX_SEATS)
    """Seats for each model."""
    acceptance: tuple[Words, ...] = ()
    """Files or folders of tests that no contestant sees, each as `PATH` or `PATH:PLACE`."""
    acceptance_files: tuple[AcceptanceFile, ...] = ()
    """More such tests, given by their text."""
    from_run: Words | None = None
    """A council, whose confirmed findings are added to the task."""
    enable_if_disabled: bool = False

    @model_validator(mode="after")
    def _plans_are_not_checked(self) -> Self:
        about_checks = (
            self.verify,
            self.base,
            self.include_uncommitted,
            self.acceptance,
            self.acceptance_files,
            *overrides_in(self).values(),
        )
        if self.mode == "plan" and any(about_checks):
            raise ValueError(
                "A plan arena runs no checks, so it takes no option about them. Add --mode implement."
            )
        return self

    @property
    def title(self) -> str:
        return self.task


class CampaignTask(_TaskOptions):
    """One task. An option that it leaves out is the campaign's."""

    model_config = ConfigDict(extra="forbid")

    task: Words
    """Its first line becomes the subject of its commit."""
    id: Words | None = None
    """What other tasks call it. Without one, its place in the list, from 1."""
    after: tuple[Words, ...] = ()
    """The tasks that must have landed first."""
    context: Text = ""
    members: tuple[Words, ...] = ()
    verify: tuple[Words, ...] | None = None
    acceptance: tuple[Words, ...] = ()
    acceptance_files: tuple[AcceptanceFile, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _as_people_write_it(cls, given: Any) -> Any:
        """A task may be just its text, an id a number, and a list of one just its entry."""
        if not isinstance(given, dict):
            return {"task": given} if isinstance(given, str) else given

        def text(value: Any) -> Any:
            return str(value) if type(value) is int else value

        mended = {name: text(value) if name == "id" else value for name, value in given.items()}
        for name in {"after", "members", "verify", "acceptance"} & given.keys():
            if (value := given[name]) is not None:
                mended[name] = [
                    text(each) for each in (value if isinstance(value, list | tuple) else [value])
                ]
        return mended

    @property
    def title(self) -> str:
        return self.task.strip().partition("\n")[0].strip()


class CampaignRequest(_WithOptions):
    tool: Literal["campaign"] = "campaign"
    tasks: tuple[CampaignTask, ...] = Field(min_length=1, max_length=MAX_TASKS)
    name: Text = ""
    branch: Words | None = None
    """A new branch to land on. Without one, it is named for the run."""
    base: Words | None = None
    """The commit to start from, if not HEAD."""
    verify: tuple[Words, ...] | None = None
    strategy: Strategy | None = None
    attempts: int = Field(default=1, ge=1, le=MAX_SEATS)
    parallel: int = Field(default=1, ge=1, le=MAX_PARALLEL)
    """How many tasks are worked on at once."""
    review: bool = False
    """Have a council review each winner, and send its confirmed findings back for repair."""
    enable_if_disabled: bool = False

    @model_validator(mode="after")
    def _tasks_can_be_ordered(self) -> Self:
        ids = self.ids
        if len(set(ids)) < len(ids):
            twice = next(each for each in ids if ids.count(each) > 1)
            raise ValueError(f"Two tasks have the id {twice!r}. A task without one has its number.")
        waits = {id: task.after for id, task in zip(ids, self.tasks, strict=True)}
        for id, others in waits.items():
            if unknown := [other for other in others if other not in waits]:
                raise ValueError(f"Task {id} waits for {unknown[0]!r}, and no task has that id.")
        try:
            TopologicalSorter(waits).prepare()
        except CycleError as error:
            raise ValueError(f"Tasks wait for each other: {' → '.join(error.args[1][:10])}.") from None
        return self

    @property
    def ids(self) -> list[str]:
        return [task.id or str(number) for number, task in enumerate(self.tasks, 1)]

    @property
    def title(self) -> str:
        more = len(self.tasks) - 1
        return self.name or self.tasks[0].title + (f" (and {more} more)" if more else "")


class AgentRequest(BaseRequest):
    tool: Literal["run"] = "run"
    text: Words
    model: Words | None = None
    """Pins the model, whatever the placement."""
    complexity: Complexity | None = None
    specialist: Specialist | None = None
    verify: bool = False
    """Run the project's checks afterwards, and give the agent its failures."""

    @property
    def title(self) -> str:
        return self.text


class FanOutRequest(EnsembleRequest):
    """Its schema is a Python class, so it is neither stored nor served."""

    tool: Literal["fan_out", "probe"] = "fan_out"
    prompt: Words
    instructions: Text = ""
    quorum: int | None = Field(default=None, ge=1)
    timeout_ms: int | None = Field(default=None, gt=0)


Request = CouncilRequest | ArenaRequest | AgentRequest | CheckRequest | CampaignRequest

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
