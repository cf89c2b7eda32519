"""What a coordinator and a worker say to each other. It all enters Temporal's history."""

from decimal import Decimal
from importlib.metadata import version
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from moot.state.spending import Charge
from moot_actors.arena.jobs import CheckJob, CheckReport, ContestantJob, Work
from moot_actors.context import CallPolicy
from moot_actors.events import Event
from moot_actors.members import Limits, Price
from moot_actors.model import ErrorKind, ModelRequest, Reply
from moot_actors.prompt_budget import PromptLimits
from moot_sandbox.confinement.policy import Isolation, Mechanism
from moot_sandbox.record import Record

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
    """Checks have their own queue and slots, so that they never wait behind a contestant."""
    return f"{queue}/checks"


def own_queue(queue: str, worker: str) -> str:
    return f"{queue}/worker/{worker}"


class Card(Record):
    """A worker's member. A program's arguments may hold a key, so only its name is here, as `host`."""

    id: str
    family: str
    host: str
    is_program: bool
    local: bool
    reasoning: bool
    limits: Limits
    price: Price | None


class Offer(Record):
    """What a worker can do for a run."""

    mechanism: Mechanism
    memory_mb: int
    slots: int
    members: list[Card] = []
    names: dict[str, str] = {}
    """The id of the member that each name asked for stands for."""
    lacks: dict[str, str] = {}
    """Why each of the other names has none."""


class Project(Record):
    key: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    """Names the objects that a worker keeps for it."""
    base: ObjectId
    prefix: str
    own_dependencies: bool


class Hello(Record):
    kind: Literal["hello"] = "hello"
    members: list[str]
    """An empty list asks for all that are selectable."""


class Implement(Record):
    kind: Literal["implement"] = "implement"
    project: Project
    card: Card
    """The member as it was approved."""
    job: ContestantJob

    @property
    def commits(self) -> list[str]:
        return [self.project.base, self.job.base]


class Check(Record):
    kind: Literal["check"] = "check"
    project: Project
    job: CheckJob

    @property
    def commits(self) -> list[str]:
        return [self.project.base, self.job.commit, *([self.job.overlay.source] if self.job.overlay else [])]


class Generate(Record):
    """One call, for the patch judge."""

    kind: Literal["generate"] = "generate"
    card: Card
    request: ModelRequest
    timeout_ms: int

    @property
    def commits(self) -> list[str]:
        return []


Job = Implement | Check | Generate
Task = Hello | Job


def title_of(task: Task) -> str:
    match task:
        case Implement(job=job):
            return f"the job of {job.seat}"
        case Check(job=job):
            return f"the check of {job.commit[:12]}"
        case Generate(card=card):
            return f"a call to {card.id}"
        case Hello():
            return "the roll call"


class Terms(Record):
    """What holds for all the jobs of a run."""

    run_id: Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]
    isolation: Isolation
    local_only: bool
    policy: CallPolicy
    prompt_limits: PromptLimits
    mechanisms: list[str] | None = None
    """The means of confinement that were approved. Null before the approval."""


class Envelope(Record):
    """The part of an order that every version can read."""

    version: str


class Order(Envelope):
    home: str
    """The coordinator's queue."""
    ticket: str
    """Names this order in what the worker asks of the coordinator."""
    timeout_ms: int
    terms: Terms
    task: Task = Field(discriminator="kind")


class Progress(Record):
    """What a heartbeat carries."""

    worker: str
    count: int = 0
    """Of all events so far."""
    latest: list[Event] = []


class Outcome(Record):
    """A worker's reply to an order. Its first two fields are the same in every version."""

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
    report: CheckReport | None = None
    reply: Reply | None = None
    charges: dict[int, Charge | None] = {}
    """What each reserved generation cost, in case a `Settle` did not arrive."""
    notes: list[str] = []
    progress: Progress | None = None


class Want(Record):
    """Pack this commit, and answer with the size."""

    kind: Literal["want"] = "want"
    commit: ObjectId
    haves: list[ObjectId] = Field(max_length=MAX_HAVES)


class Get(Record):
    """A chunk of a pack, which comes as raw bytes."""

    ticket: str
    commit: ObjectId
    offset: int = Field(ge=0)


class Put(Record):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    kind: Literal["put"] = "put"
    file: Literal["snapshot", "outcome"]
    offset: int = Field(ge=0)
    data: bytes


class Reserve(Record):
    """May a generation start, which costs this at worst?"""

    kind: Literal["reserve"] = "reserve"
    number: int
    usd: Amount


class Settle(Record):
    kind: Literal["settle"] = "settle"
    number: int
    charge: Charge | None


Question = Want | Put | Reserve | Settle


class Request(Record):
    """What a worker asks of the coordinator during an order."""

    ticket: str
    worker: str
    question: Question = Field(discriminator="kind")


class Response(Record):
    refusal: str | None = None
    error_kind: ErrorKind | None = None
    size: int = 0
