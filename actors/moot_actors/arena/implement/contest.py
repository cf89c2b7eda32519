"""What is asked of the contestants, and the rules that they are held to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from moot_actors.arena.policy import VerificationPolicy
from moot_actors.arena.results import Strategy
from moot_actors.calls.prompts import with_context

_RULES = (
    "Do this in the current folder, which is your own copy of the repository. No one can answer questions.\n"
    "Whatever you leave there is your patch, committed or not, so remove your scratch files.\n"
    "Keep the change focused, and where you can, add a test that fails without it."
)
GUIDANCE = (
    "A patch with a test that fails on the present code and passes with it ranks above one without.\n"
    "If the task changes behaviour that an old test pins, change that test too, and say why.\n"
    "Do not special-case the tests' values or silence a linter. If you cannot do the task, change nothing."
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

    records: Mapping[str, float] = field(default_factory=dict)
    """How members have fared before, from -1 to 1, by their ids."""

    @property
    def prompt(self) -> str:
        rules, checks = [_RULES], self.policy.visible.checks
        if self.folder:
            rules.append(f"The task was given in {self.folder}/, so its paths may be relative to that.")
        if not self.policy.allow_check_changes:
            rules.append("A patch that passes only by weakening, skipping or reconfiguring a check loses.")
        if checks:
            rules += ["It will be verified with:", *(f"  {check.command}" for check in checks)]
        return "\n".join([with_context("Task", self.task, self.context), "", *rules])
