"""The progress events that every face and the run store receive."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from moot_actors.kernel.results import Cost, MemberStatus, Status, Tool
from moot_records import Record

MemberState = Literal["waiting", "running", "retrying", "verifying"] | MemberStatus


class BaseEvent(Record):
    run_id: str
    at_ms: int
    """Since the run began. A resumed run counts on from its last event."""
    parent_id: str | None = None
    """The campaign's id, in an event of one of its arenas or reviews. `run_id` is then that part's own."""


class RunStarted(BaseEvent):
    """Preflight and approval have passed."""

    type: Literal["run_started"] = "run_started"
    tool: Tool
    members: list[str]
    time: datetime | None = None
    """When it started or was resumed, from which the time of every later event follows."""


class MemberChanged(BaseEvent):
    type: Literal["member_changed"] = "member_changed"
    member: str
    phase: str
    """Such as `review`, `debate`, `clerk`, `chairman`, `proposal`, `judge`, `implement` or `examine`."""
    round: int = 0
    state: MemberState
    timeout_ms: int | None = None
    """The deadline for this phase, counted from the first `running`."""
    detail: str | None = None


class Noted(BaseEvent):
    """Something failed, was skipped or was assumed. It will be among the result's notes."""

    type: Literal["noted"] = "noted"
    text: str


class TextStreamed(BaseEvent):
    """A piece of an agent's reply."""

    type: Literal["text_streamed"] = "text_streamed"
    member: str
    text: str


class ToolUsed(BaseEvent):
    type: Literal["tool_used"] = "tool_used"
    member: str
    tool: str
    summary: str


class ToolFinished(BaseEvent):
    """The built-in agent got the result of a call. A malformed call has no `ToolUsed` before this."""

    type: Literal["tool_finished"] = "tool_finished"
    member: str
    tool: str
    result: str
    """Without secrets. Of a long one, the start and the end."""
    is_error: bool


class ModelCalled(BaseEvent):
    """One request to a model has ended. A retry is another."""

    type: Literal["model_called"] = "model_called"
    member: str
    phase: str
    round: int = 0
    outcome: str
    """`ok`, `timeout`, `cancelled`, or the kind of error."""
    duration_ms: int
    cost: Cost
    """Of this request alone, with its tokens."""


class TaskChanged(BaseEvent):
    """A campaign's task has begun a step, or has ended."""

    type: Literal["task_changed"] = "task_changed"
    number: int
    """Its place in the list, from 1. A task keeps its number when the list is edited during the run."""
    task_id: str = ""
    title: str
    state: Literal[
        "running", "waiting", "landed", "already_done", "held", "needs_answer", "failed", "blocked", "pending"
    ]
    detail: str = ""
    questions: list[str] = []
    """What a task that `needs_answer` asks."""
    commit: str | None = None
    """Of a task that has landed."""
    done: int
    total: int
    cost: Cost
    """The whole campaign's, so far."""


class RunFinished(BaseEvent):
    type: Literal["run_finished"] = "run_finished"
    status: Status
    cost: Cost = Cost.model_construct()


Event = Annotated[
    RunStarted
    | MemberChanged
    | Noted
    | TextStreamed
    | ToolUsed
    | ToolFinished
    | ModelCalled
    | TaskChanged
    | RunFinished,
    Field(discriminator="type"),
]
OnEvent = Callable[[Event], None]
