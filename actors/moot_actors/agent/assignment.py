"""The seam between an arena or a single run and whatever works on the files."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from moot_records import Record

if TYPE_CHECKING:
    from moot_actors.calls.context import RunContext
    from moot_actors.calls.members import Member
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
    """This says who takes a turn of the agent's loop, on what prompt, and within which run."""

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


@dataclass(frozen=True, kw_only=True)
class Assignment(TurnContext):
    """An assignment is a turn that may change files."""

    sandbox: Sandbox
    """Its working folder is the workspace."""


class Agent(ABC):
    """An agent works on files. A member's model that is also an agent replaces the built-in one."""

    @abstractmethod
    async def work(self, assignment: Assignment) -> str:
        """Do the task and return the closing words, or raise `ModelError` saying why it did not finish."""


def own_agent(member: Member) -> Agent | None:
    """Return the member's own way to work on files, or None if it needs the built-in agent."""
    return member.model if isinstance(member.model, Agent) else None
