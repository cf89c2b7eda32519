"""What a remote caller may ask for.

These list what is allowed, so a field that is added to a request is not served until it is added here. None
names a path outside the project, an address or a command, loosens a check, or weakens the sandbox.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from moot.errors import UsageError
from moot.modes.campaign.task_file import markdown_tasks
from moot.requests import (
    MAX_PARALLEL,
    MAX_SEATS,
    MAX_TASKS,
    AcceptanceFile,
    AgentRequest,
    ArenaRequest,
    CampaignRequest,
    CouncilRequest,
    Diff,
    R,
    Text,
    Words,
    make_request,
)
from moot_actors.agent.results import Complexity, Specialist
from moot_actors.arena.policy import with_overrides
from moot_actors.arena.results import ArenaMode, Strategy
from moot_actors.calls.model import Effort
from moot_actors.council.results import CouncilKind
from moot_records import Record

MAX_NAMED = 4 * MAX_SEATS
MAX_WAIT_SECONDS = 3_600
PROBLEMS_SHOWN = 5

Name = Annotated[str, Field(min_length=1, max_length=300)]


class StrictRecord(Record):
    """A record from a remote caller refuses unknown fields and wrong types, and ignores nulls."""

    model_config = ConfigDict(extra="forbid", strict=True, validate_by_name=False)

    @model_validator(mode="before")
    @classmethod
    def _null_is_left_out(cls, given: object) -> object:
        """Many clients write every field of their own request type."""
        return {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given


class ProviderChoice(StrictRecord):
    """Names one member."""

    provider_id: Name = Field(alias="providerID")
    model_id: str = Field(default="", max_length=300, alias="modelID")
    """Without it, the provider's first model."""

    @property
    def member(self) -> str:
        return f"{self.provider_id}/{self.model_id}" if self.model_id else self.provider_id


class _Submission(StrictRecord):
    effort: Effort | None = None
    """How hard models think."""
    local_only: bool = False
    """Send text to local models alone. False does not turn off the host's or the config's setting."""
    sandbox: Literal["read-only"] | None = None
    """A request can tighten the sandbox, and not loosen it."""
    wait_seconds: float = Field(default=0, ge=0, le=MAX_WAIT_SECONDS)
    """Hold the answer until the run has ended, for up to this long."""

    def _arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self if name != "wait_seconds"} | {"remote": True}


class _EnsembleSubmission(_Submission):
    context: Text = ""
    """All that members see beside the question or task."""
    diff: Diff = None
    """Add the project's changes since the merge base with this revision; with "", the uncommitted ones."""
    files: list[Name] = Field(default=[], max_length=1_000)
    """Add these files of the project."""
    exclude: list[Name] = Field(default=[], max_length=1_000)
    providers: list[ProviderChoice] = Field(default=[], max_length=MAX_NAMED)
    """Who takes part. With neither this nor `members`, Moot chooses."""
    members: list[Name] = Field(default=[], max_length=MAX_NAMED)
    """The same as `providers`, each written `provider/model`."""
    dry_run: bool = False
    """Stop after preflight, with the plan and its estimate."""

    @model_validator(mode="after")
    def _named_one_way(self) -> Self:
        if self.providers and self.members:
            raise ValueError("has both providers and members; give one of them")
        return self

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments()
        arguments["members"] = self.members or [choice.member for choice in self.providers]
        del arguments["providers"]
        return arguments


class CouncilSubmission(_EnsembleSubmission):
    """Several models review a question, and their findings are tiered by agreement."""

    tool: Literal["council"]
    question: Words
    kind: CouncilKind = "review"
    debate_rounds: int | None = Field(default=None, ge=0, le=3)
    """Rounds in which members answer each other's findings. Without it, the config's."""
    split: bool = False
    """Divide a diff that is too large among several councils."""
    fact_check: bool | None = None
    """Have each finding checked against the repository. Without it, the config's."""
    explore: bool = False
    since: Name | None = None
    """An earlier council. Only what is new is reviewed, and its findings are followed up."""

    def request(self) -> CouncilRequest:
        return make_request(CouncilRequest, **self._arguments())


class ArenaSubmission(with_overrides(_EnsembleSubmission, remote=True)):  # type: ignore[misc]
    """Several models plan or implement a task, and are ranked by verification first."""

    tool: Literal["arena"]
    task: Words
    mode: ArenaMode = "plan"
    strategy: Strategy | None = None
    attempts: int = Field(default=1, ge=1, le=MAX_SEATS)
    """Seats for each model, within the config's cap."""
    from_run: Name | None = None
    """A council, whose confirmed findings are added to the task."""
    base: Name | None = None
    """The commit to start from, whatever state the checkout is in."""
    include_uncommitted: bool = False
    """Start from the working tree as it is."""
    acceptance: list[Name] = Field(default=[], max_length=MAX_NAMED)
    """Ignored files or folders of the project that hold hidden tests, each as `PATH` or `PATH:PLACE`."""
    acceptance_files: list[AcceptanceFile] = []
    """Hidden tests, given by their text."""
    enable_if_disabled: bool = False
    """Switch arenas on in the config, once the run is approved."""

    def request(self) -> ArenaRequest:
        return make_request(ArenaRequest, **self._arguments())


class TaskSubmission(with_overrides(StrictRecord, remote=True)):  # type: ignore[misc]
    """One task of a campaign, with its own options."""

    task: Words
    id: Name | None = None
    after: list[Name] = []
    """The ids of the tasks that must have landed first. A task without an id has its number, from 1."""
    context: Text = ""
    acceptance: list[Name] = Field(default=[], max_length=MAX_NAMED)
    acceptance_files: list[AcceptanceFile] = []


class CampaignSubmission(with_overrides(_EnsembleSubmission, remote=True)):  # type: ignore[misc]
    """Each task is an implement arena, whose winner lands on a new branch."""

    tool: Literal["campaign"]
    tasks: list[Words | TaskSubmission] = Field(default=[], max_length=MAX_TASKS)
    markdown: Text = ""
    """The tasks as a Markdown list, in place of `tasks`."""
    name: Text = ""
    base: Name | None = None
    attempts: int = Field(default=1, ge=1, le=MAX_SEATS)
    parallel: int = Field(default=1, ge=1, le=MAX_PARALLEL)
    review: bool = False
    enable_if_disabled: bool = False

    def request(self) -> CampaignRequest:
        arguments = self._arguments()
        if bool(self.tasks) == bool(arguments.pop("markdown").strip()):
            raise UsageError("Give the tasks either as tasks or as markdown.")
        if self.tasks:
            arguments["tasks"] = [each if isinstance(each, str) else dict(each) for each in self.tasks]
        else:
            listed = markdown_tasks(self.markdown)
            arguments |= {"tasks": listed.tasks, "name": self.name or listed.name}
        return make_request(CampaignRequest, **arguments)


class AgentSubmission(_Submission):
    """One agent works in the served project."""

    tool: Literal["run"]
    text: Words
    model: Name | None = None
    """Pins the model, as `provider/model`."""
    complexity: Complexity | None = None
    specialist: Specialist | None = None
    verify: bool = False
    """Run the project's checks afterwards, and give the agent its failures."""

    def request(self) -> AgentRequest:
        return make_request(AgentRequest, **self._arguments())


class ApplySubmission(StrictRecord):
    """Says which patch of an implement arena to apply, and how."""

    contestant: Name | None = None
    """Without it, the winner."""
    commit: bool = False
    verify: bool = False
    """Run the arena's own checks again, on the combined tree."""


Submission = Annotated[
    CouncilSubmission | ArenaSubmission | CampaignSubmission | AgentSubmission, Field(discriminator="tool")
]

_SUBMISSION: TypeAdapter[Submission] = TypeAdapter(Submission)


def read_submission(arguments: object) -> Submission:
    """Validate parsed JSON that has `tool` and its arguments. Raises `UsageError`."""
    try:
        return _SUBMISSION.validate_python(arguments)
    except ValidationError as error:
        raise _usage_error(error, tagged=True) from None


def read_arguments(kind: type[R], arguments: object) -> R:
    """Validate parsed JSON. Raises `UsageError`."""
    try:
        return kind.model_validate(arguments)
    except ValidationError as error:
        raise _usage_error(error, tagged=False) from None


def _usage_error(error: ValidationError, *, tagged: bool) -> UsageError:
    """Names each wrong argument, and never repeats a value, which may be long or private."""
    problems = []
    for problem in error.errors(include_input=False, include_url=False)[:PROBLEMS_SHOWN]:
        name = ".".join(str(part)[:60] for part in problem["loc"][tagged:]) or "the request"
        match problem["type"]:
            case "union_tag_invalid" | "union_tag_not_found":
                problems.append("tool must be council, arena, campaign or run")
            case "model_attributes_type" | "model_type":
                problems.append(f"{name} must be an object")
            case "extra_forbidden":
                problems.append(f"{name} is not an argument that a remote request may carry")
            case "missing":
                problems.append(f"{name} is required")
            case "value_error":
                problems.append(f"{name} {problem['ctx']['error']}")
            case _:
                problems.append(f"{name}: {problem['msg']}")
    return UsageError(f"{'; '.join(problems)}.")
