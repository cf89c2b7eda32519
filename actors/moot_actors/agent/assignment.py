"""What a model is given for one turn, and the interface of an agent that works on files."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from moot_records import Record

if TYPE_CHECKING:
    from collections.abc import Sequence

    from moot_actors.calls.context import RunContext
    from moot_actors.calls.members import Member
    from moot_actors.calls.model import Message
    from moot_actors.kernel.deadline import Deadline
    from moot_actors.kernel.journal import Step
    from moot_sandbox.confinement.sandbox import Sandbox


class TranscriptEntry(Record):
    role: Literal["user", "assistant", "call", "result"]
    text: str
    tool: str | None = None
    """The tool's name, for a call or its result."""


@dataclass(frozen=True, kw_only=True)
class TurnContext:
    """Who takes a turn, on which prompt, and in which run. Every tool receives it."""

    prompt: str
    member: Member
    step: Step
    deadline: Deadline
    """Already entered by whoever gave the assignment."""
    run: RunContext
    transcript: list[TranscriptEntry] = field(default_factory=list)
    """Filled as the work goes, so that it is there after a timeout or a cancel."""
    resumable: bool = False
    """Whether the work may be done again after a crash, in a fresh workspace."""
    shared: int = 0
    """How many characters at the start of `prompt` other prompts repeat, and so are worth caching."""
    inbox: deque[str] = field(default_factory=deque)
    """What the user has said since the turn began. The model gets it before its next reply."""
    conversation: Sequence[Message] = ()
    """The messages so far. The loop fills this in for each tool call."""


@dataclass(frozen=True, kw_only=True)
class Assignment(TurnContext):
    """A turn that may change files."""

    sandbox: Sandbox
    """Its working folder is the workspace."""


class Agent(ABC):
    """An agent works on files. A member's model that is also an agent replaces the built-in one."""

    @abstractmethod
    async def work(self, assignment: Assignment) -> str:
        """Do the task and return the final reply, or raise `ModelError` saying why it did not finish."""


def own_agent(member: Member) -> Agent | None:
    """Return the member's own way to work on files, or None if it needs the built-in agent."""
    return member.model if isinstance(member.model, Agent) else None
