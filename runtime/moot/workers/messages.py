"""These are the records that a coordinator and a worker exchange. Temporal's history stores them."""

from decimal import Decimal
from importlib.metadata import version
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from moot.errors import MootError
from moot.state.spending import Charge
from moot_actors.arena.implement.jobs import CheckJob, CommitChecks, ContestantJob, Work
from moot_actors.calls.context import CallPolicy
from moot_actors.calls.members import Limits, Price
from moot_actors.calls.model import ModelRequest, Reply
from moot_actors.calls.prompt_budget import PromptLimits
from moot_actors.kernel.events import Event
from moot_actors.kernel.results import ErrorKind
from moot_actors.kernel.supervision import Setback
from moot_records import Record
from moot_sandbox.confinement.policy import Isolation, Mechanism

VERSION = version("moot")

CHUNK_BYTES = 768 * 1024
MAX_BASE_BYTES = 2 << 30
MAX_SNAPSHOT_BYTES = 512 << 20
MAX_OUTCOME_BYTES = 64 << 20
MAX_HAVES = 200

OBJECT_ID = r"^[0-9a-f]{40}([0-9a-f]{24})?$"
ObjectId = Annotated[str, Field(pattern=OBJECT_ID)]
Amount = Annotated[Decimal, Field(ge=0)]


def check_queue(queue: str) -> str:
    """Return the queue for checks, which have their own slots so as never to wait behind a contestant."""
    return f"{queue}/checks"


def own_queue(queue: str, worker: str) -> str:
    """Return the queue that only the named worker polls."""
    return f"{queue}/worker/{worker}"


class MemberSpec(Record):
    """A member as a worker defines it.

    A program's arguments may hold a key, so only its name is sent, as `host`.
    """

    id: str
    family: str
    host: str
    is_program: bool
    local: bool
    reasoning: bool
    limits: Limits
    price: Price | None


class Offer(Record):
    """A worker's answer to a `HelloTask`, which says what it can do for the run."""

    mechanism: Mechanism
    memory_mb: int
    slots: int
    members: list[MemberSpec] = []
    names: dict[str, str] = {}
    """The id of the member that each name asked for stands for."""
    lacks: dict[str, str] = {}
    """Why each of the other names has none."""


class ProjectRef(Record):
    """Identifies the repository and the base commit that a task works on."""

    key: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    """Names the objects that a worker keeps for it."""
    base: ObjectId
    prefix: str
    own_dependencies: bool


class HelloTask(Record):
    """Asks a worker for its `Offer`."""

    kind: Literal["hello"] = "hello"
    members: list[str]
    """An empty list asks for all that are selectable."""


class ImplementTask(Record):
    """Asks a worker to run one contestant."""

    kind: Literal["implement"] = "implement"
    project: ProjectRef
    member: MemberSpec = Field(alias="card")
    """The member as it was approved."""
    job: ContestantJob

    @property
    def commits(self) -> list[str]:
        return [self.project.base, self.job.base, *filter(None, [self.job.start])]


class CheckTask(Record):
    """Asks a worker to run the checks on one commit."""

    kind: Literal["check"] = "check"
    project: ProjectRef
    job: CheckJob

    @property
    def commits(self) -> list[str]:
        return [self.project.base, self.job.commit, *(overlay.source for overlay in self.job.all_overlays)]


class GenerateTask(Record):
    """Asks a worker to make one model call, for the patch judge."""

    kind: Literal["generate"] = "generate"
    member: MemberSpec = Field(alias="card")
    request: ModelRequest
    timeout_ms: int

    @property
    def commits(self) -> list[str]:
        return []


JobTask = ImplementTask | CheckTask | GenerateTask
Task = HelloTask | JobTask


def title_of(task: Task) -> str:
    """Return the phrase by which notes and logs name a task."""
    match task:
        case ImplementTask(job=job):
            return f"the job of {job.seat}"
        case CheckTask(job=job):
            return f"the check of {job.commit[:12]}"
        case GenerateTask(member=member):
            return f"a call to {member.id}"
        case HelloTask():
            return "the availability check"


class RunSettings(Record):
    """These settings hold for every task of a run."""

    run_id: Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]
    isolation: Isolation
    local_only: bool
    policy: CallPolicy
    prompt_limits: PromptLimits
    mechanisms: list[str] | None = None
    """The sandbox mechanisms that were approved, or None before the approval."""


class VersionHeader(Record):
    """Every version of Moot can read this part of a `TaskMessage`."""

    version: str


class TaskMessage(VersionHeader):
    """Carries a task from the coordinator to a worker, with all that is needed to run it."""

    coordinator_queue: str = Field(alias="home")
    session_id: str = Field(alias="ticket")
    """The worker repeats this in each request that it makes for the task."""
    timeout_ms: int
    settings: RunSettings = Field(alias="terms")
    task: Task = Field(discriminator="kind")


class TaskProgress(Record):
    """Carries a task's latest events in each heartbeat."""

    worker: str
    count: int = 0
    """The number of events so far, of which `latest` holds the last ones."""
    latest: list[Event] = []


class TaskOutcome(Record):
    """Carries a worker's reply to a task. Its first two fields are the same in every version."""

    worker: str
    declined: str | None = None
    failure: str | None = None
    error_kind: ErrorKind | None = None
    uploaded: bool = False
    """Whether the real outcome was too large for a reply, and has been sent as a file."""
    offer: Offer | None = None
    work: Work | None = None
    snapshot: ObjectId | None = None
    """The work's commit, which has been sent as a file unless it is the base."""
    report: CommitChecks | None = None
    reply: Reply | None = None
    charges: dict[int, Charge | None] = {}
    """What each reserved generation cost, in case a `SettleRequest` did not arrive."""
    notes: list[str] = []
    progress: TaskProgress | None = None


class PackRequest(Record):
    """Asks the coordinator to pack a commit, less what `haves` hold, and to answer with the size."""

    kind: Literal["want"] = "want"
    commit: ObjectId
    haves: list[ObjectId] = Field(max_length=MAX_HAVES)


class ChunkRequest(Record):
    """Asks the coordinator for one chunk of a pack, which comes back as raw bytes."""

    session_id: str = Field(alias="ticket")
    commit: ObjectId
    offset: int = Field(ge=0)


class UploadRequest(Record):
    """Asks the coordinator to store one chunk of a file."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    kind: Literal["put"] = "put"
    file: Literal["snapshot", "outcome"]
    offset: int = Field(ge=0)
    data: bytes


class ReserveRequest(Record):
    """Asks the coordinator to reserve a generation's worst-case cost under its spend caps."""

    kind: Literal["reserve"] = "reserve"
    number: int
    usd: Amount


class SettleRequest(Record):
    """Tells the coordinator what a reserved generation cost."""

    kind: Literal["settle"] = "settle"
    number: int
    charge: Charge | None


Question = PackRequest | UploadRequest | ReserveRequest | SettleRequest


class WorkerRequest(Record):
    """Carries a request from a worker to the `JobSession` of its task."""

    session_id: str = Field(alias="ticket")
    worker: str
    question: Question = Field(discriminator="kind")


class CoordinatorResponse(Record):
    """Answers a `WorkerRequest`. The request succeeded unless `refusal` is set."""

    refusal: str | None = None
    error_kind: ErrorKind | None = None
    size: int = 0


class WorkerError(MootError, Setback):
    """A job could not be done on the workers."""


class Unreachable(WorkerError):
    """The Temporal server cannot be used."""


class Unclaimed(WorkerError):
    """No one took a message from its queue in time."""


class Lost(WorkerError):
    """A message was taken from its queue, but no usable reply came."""


class Declined(WorkerError):
    """A worker will not do what it was asked. Another may."""
