"""What a single agent's run returns."""

from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from moot_actors.agent.assignment import TranscriptEntry
from moot_actors.calls.model import Effort
from moot_actors.kernel.results import IsolationReport, RunResult, Status, Tool
from moot_records import Record
from moot_sandbox.check_records import CheckStatus

Placement = Literal["local", "cloud"]
Complexity = Literal["low", "medium", "high"]
Specialist = Literal["architect", "security", "debug", "performance", "devops", "test"]


Value = TypeVar("Value", default=Any)


class NestedRun(Record):
    """A council or an arena that the agent called. Its cost is part of the agent's."""

    run_id: str
    tool: Tool
    status: Status
    message: str


class AgentCheck(Record):
    """One of the project's checks, as the agent left it."""

    command: str
    status: CheckStatus
    detail: str = ""
    output_tail: str = ""


class AgentResult(RunResult, Generic[Value]):
    tool: Literal["run"] = "run"
    placement: Placement | None = None
    """Where `model` runs. Null if the run was refused before one was chosen."""
    model: str | None = None
    """The last model that worked on the task."""
    reasons: list[str] = []
    """Why that model was chosen, one sentence for each decision."""
    text: str = ""
    """The agent's final reply."""
    value: Value | None = None
    """That reply as the caller's `schema`, if one was given. A stored result has it as a dict."""
    changed_files: list[str] = []
    """What it added, changed or deleted, relative to the project. `moot undo` restores these."""
    diff: str = ""
    """Those changes, without secrets and without the contents of ignored, binary or very large files."""
    undone: bool = False
    """Whether `moot undo` has since restored them all."""
    uncovered: list[str] = []
    """Folders that were not copied, such as large dependencies. `moot undo` cannot restore them."""
    checks: list[AgentCheck] = []
    """Empty unless it was asked to verify its work."""
    complexity: Complexity | None = None
    effort: Effort | None = None
    specialist: Specialist | None = None
    isolation: IsolationReport | None = None
    nested_runs: list[NestedRun] = []
    transcript: list[TranscriptEntry] = []


class UndoResult(Record):
    version: Literal[1] = 1
    run_id: str
    """The run that was to be undone."""
    tool: Literal["undo"] = "undo"
    status: Literal["ok", "conflict", "incomplete"]
    """`conflict`: nothing was changed. `incomplete`: the notes name what could not be restored."""
    message: str
    notes: list[str] = []
    changed_files: list[str] = []
    conflicts: list[str] = []
    """The files whose later edit would have been overwritten."""
