"""What is asked of the contestants, and the rules that they are held to."""

from dataclasses import dataclass
from typing import Literal

from moot_actors.arena.policy import VerificationPolicy
from moot_actors.arena.results import Strategy
from moot_actors.calls.prompts import with_context

_RULES = (
    "Do this in the current folder, which is your own copy of the repository. No one can answer questions.\n"
    "Whatever you leave there is your patch, committed or not, so remove your scratch files.\n"
    "Keep the change focused, and where you can, add a test that fails without it."
)


@dataclass(frozen=True, kw_only=True)
class Contest:
    task: str
    context: str = ""
    folder: str = ""
    """Where in the repository the task was given."""
    base: str
    policy: VerificationPolicy
    strategy: Strategy = "verify_first"
    keep_worktrees: Literal["all", "winner", "none"] = "all"

    @property
    def prompt(self) -> str:
        rules = [_RULES]
        if self.folder:
            rules.append(f"The task was given in {self.folder}/, so its paths may be relative to that.")
        if not self.policy.allow_check_changes:
            rules.append("A patch that passes only by weakening, skipping or reconfiguring a check loses.")
        if self.policy.checks:
            rules += ["It will be verified with:", *(f"  {check.command}" for check in self.policy.checks)]
        return "\n".join([with_context("Task", self.task, self.context), "", *rules])
