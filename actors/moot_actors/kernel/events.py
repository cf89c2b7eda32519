"""The progress events that every face and the run store receive."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from moot_actors.kernel.results import Cost, MemberStatus, Status, Tool
from moot_records import Record

MemberState = Literal["waiting", "running", "retrying", "verifying"] | MemberStatus


class BaseEvent(Record):
    run_id: str
    at_ms: int
    """Since the run began."""


class RunStarted(BaseEvent):
    """Preflight and approval have passed."""

    type: Literal["run_started"] = "run_started"
    tool: Tool
    members: list[str]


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


class TaskChanged(BaseEvent):
    """A campaign's task has begun a step, or has ended."""

    type: Literal["task_changed"] = "task_changed"
    number: int
    """Its place in the list, from 1."""
    title: str
    state: Literal[
        "running", "landed", "already_done", "held", "needs_answer", "failed", "blocked", "pending"
    ]
    detail: str = ""
    done: int
    total: int
    cost: Cost
    """The whole campaign's, so far."""


class RunFinished(BaseEvent):
    type: Literal["run_finished"] = "run_finished"
    status: Status


Event = Annotated[
    RunStarted | MemberChanged | Noted | TextStreamed | ToolUsed | TaskChanged | RunFinished,
    Field(discriminator="type"),
]
OnEvent = Callable[[Event], None]
