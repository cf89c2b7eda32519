"""What applying a contestant's patch returns."""

from typing import Literal

from moot_actors.arena.results import Check, Verification
from moot_actors.kernel.results import IsolationReport, RunResult


class ApplyResult(RunResult):
    """Its `run_id` is the arena's. Unless the status is `ok`, the checkout has not changed."""

    tool: Literal["apply"] = "apply"
    contestant: str | None = None
    changed_files: list[str] = []
    commit: str | None = None
    """The new commit, if one was asked for and made."""
    conflicts: list[str] = []
    """The paths where the patch clashes with later commits, or with uncommitted work."""
    verification: Verification | None = None
    """Of the combined tree; null if it was not checked."""
    checks: list[Check] = []
    isolation: IsolationReport | None = None
    """Of the checks."""
