"""The seam between an arena or a single run and whatever works on the files."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from moot_sandbox.record import Record

if TYPE_CHECKING:
    from moot_actors.context import RunContext
    from moot_actors.deadline import Deadline
    from moot_actors.journal import Step
    from moot_actors.members import Member
    from moot_sandbox.confinement.sandbox import Sandbox


class TranscriptEntry(Record):
    role: Literal["user", "assistant", "call", "result"]
    text: str
    tool: str | None = None
    """The tool's name, for a call or its result."""


@dataclass(frozen=True, kw_only=True)
class Assignment:
    prompt: str
    member: Member
    step: Step
    sandbox: Sandbox
    """Its working folder is the workspace."""
    deadline: Deadline
    """Already entered by whoever gave the assignment."""
    run: RunContext
    transcript: list[TranscriptEntry] = field(default_factory=list)
    """Filled as the work goes, so that it is there after a timeout or a cancel."""
    resumable: bool = False
    """Whether the work may be done again after a crash, in a fresh workspace."""


class Agent(Protocol):
    async def work(self, assignment: Assignment) -> str:
        """Do the task and return the closing words, or raise `ModelError` saying why it did not finish."""
