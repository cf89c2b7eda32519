"""What the contestants are asked to do, and what each has handed in so far."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from moot_actors.arena.implement.jobs import Work
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.verification.cross_tests import AuthoredTests
from moot_actors.arena.implement.verification.verdict import Verdict, forfeit
from moot_actors.arena.policy import EarlierTask, VerificationPolicy
from moot_actors.arena.results import CrossTest, Strategy
from moot_actors.calls.prompts import with_context

_WORKPLACE = "Do this in the current folder, which is your own copy of the repository."
_RULES = (
    "Whatever you leave there is your patch, committed or not, so remove your scratch files.\n"
    "Keep the change focused, and where you can, add a test that fails without it."
)
GUIDANCE = (
    "Your patch will be examined against every requirement of the task. Passing the checks is not enough.\n"
    "If the task changes behaviour that an existing test pins, change that test too, and say why.\n"
    "If you need a new package, add its name and version to the manifest, and do not make tests skip without "
    "it. It is installed, and the lock file is updated, before your patch is checked.\n"
    "Do not special-case the tests' values or silence a linter. If you cannot do the task, change nothing.\n"
    "No one can answer while you work, so settle small doubts yourself. You may decline in two cases, by "
    "changing nothing and beginning your last message with one of these:\n"
    "- `QUESTION:` if the task can be read in very different ways, the code does not say which is meant, "
    "and a guess would probably be thrown away. Ask what you need to know, and name the options.\n"
    "- `ALREADY DONE:` if you have checked that the code already does all of it. Say where, and how you "
    "checked.\n"
    "Otherwise end your last message with a line that begins with `WARNING:` for each thing that the user "
    "must know before merging, such as a test that you could not run. If there is nothing, leave it out."
)


@dataclass(frozen=True)
class ReviewedPatch:
    """A patch that every contestant of a campaign starts from, and what is wrong with it."""

    commit: str | None
    """None if the last attempt left only findings, such as a question."""
    findings: str
    opening: str = "A patch for this task is already applied in this folder. Fix what a review found in it:"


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
    """How members have done in past arenas, from -1 to 1, by their ids."""
    earlier_tasks: Sequence[EarlierTask] = ()
    start: ReviewedPatch | None = None
    checks_base_first: bool = False
    """Whether contestants wait for the baseline, and are not called if it lets no patch land."""

    @property
    def prompt(self) -> str:
        return self._prompt_with(_WORKPLACE)

    @property
    def work_key(self) -> str:
        """A resumed run must not take work that was done on another commit, or for another task.

        Stored runs have this hash of the prompt as it was first worded, so what it hashes must not change.
        """
        prompt = self._prompt_with(f"{_WORKPLACE} No one can answer questions.")
        return hashlib.sha256(f"{self.base}\n{prompt}".encode()).hexdigest()[:12]

    def _prompt_with(self, opening: str) -> str:
        rules, checks = [opening, _RULES], self.policy.visible.checks
        if self.folder:
            rules.append(f"The task was given in {self.folder}/, so its paths may be relative to that.")
        if not self.policy.allow_check_changes:
            rules.append("A patch that passes only by weakening, skipping or reconfiguring a check loses.")
        if checks:
            rules += ["It will be verified with:", *(f"  {check.command}" for check in checks)]
        return "\n".join([with_context("Task", self.task, self.context), "", *rules])


@dataclass
class Submission:
    """What a contestant handed in at the end of one round, and what its checks showed."""

    round: int
    work: Work
    refines: bool = False
    """Whether it fixes the smaller faults of an accepted patch, which it replaces only if accepted too."""
    verified: Verdict | None = None
    tests: AuthoredTests | None = None
    broken_tasks: Sequence[EarlierTask] = ()
    cross_tests: list[CrossTest] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        unchecked = Verdict("unknown", ["the run ended before its checks did"])
        return forfeit(self.work) or self.verified or unchecked

    @property
    def patch(self) -> Patch:
        """Only for a submission that was verified."""
        assert self.work.patch
        return self.work.patch
