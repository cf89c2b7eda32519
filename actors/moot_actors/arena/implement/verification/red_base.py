"""Whether a task can land on a base commit whose checks do not pass.

Some failures of the base fail every patch that does not fix them. A task that is about them can still
land, so only a task that gives no sign of that is refused.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from moot_actors.arena.implement.jobs import CommitChecks
from moot_actors.arena.implement.verification.baseline import baseline_checks
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.arena.results import Check
from moot_records.wording import listed

MIN_NAME_CHARS = 3

_REPAIR_WORDS = re.compile(
    r"\b(fix(e[sd]|ing)?|repair\w*|bugs?|fail\w*|broke\w*|crash\w*|hang(s|ing)?|deadlock\w*|compil\w+"
    r"|regression|green|time[ -]?outs?|times out)\b"
    r"|\b(tests?|suite|checks?|build|ci)\b[^.\n]*\b(pass\w*|work\w*|red|slow)\b",
    re.I,
)
_SOURCE_FILE = re.compile(r"\b[A-Za-z_][\w-]+\.[a-z]{1,4}\b")
_COMMON_WORDS = re.compile(
    r"tests?|case|spec|should|with|when|the|and|for|not|src|run|make|check|exit|python|pytest|unittest|npm"
)


@dataclass(frozen=True)
class RedBase:
    """The failing checks of the base that a patch must fix in order to pass."""

    checks: Sequence[Check]

    @classmethod
    def of(cls, baseline: Sequence[Check], policy: VerificationPolicy) -> Self | None:
        blocking = [check for check in baseline if _fails_every_other_patch(check, policy)]
        return cls(blocking) if blocking else None

    @property
    def explanation(self) -> str:
        return " ".join(map(_explain, self.checks))

    def may_be_fixed_by(self, task: str) -> bool:
        """Tell whether the text speaks of a repair, or names something that fails. In doubt, say yes."""
        if _REPAIR_WORDS.search(task):
            return True
        for check in self.checks:
            if check.command in task or any(file in task for file in _SOURCE_FILE.findall(check.output_tail)):
                return True
        names = [name for check in self.checks for name in check.failed or [check.command]]
        shared = _words(" ".join(names)) & _words(task)
        return any(not _COMMON_WORDS.fullmatch(word) for word in shared)

    def is_untouched_by(self, checks: Sequence[Check]) -> bool:
        """Tell whether a patch's checks still fail, with none of their tests fixed."""
        names = {check.name for check in self.checks}
        same = [check for check in checks if check.name in names]
        return all(check.status != "pass" and not check.fixed for check in same)


def why_task_cannot_land(task: str, baseline: CommitChecks, policy: VerificationPolicy) -> str | None:
    """Say why no patch for this task could land."""
    if baseline.import_doubt:
        return f"No patch could be verified, because the checks may not run its code: {baseline.import_doubt}"
    if baseline.runs and not policy.functions and all(run.status == "unavailable" for run in baseline.runs):
        run = baseline.runs[0]
        return (
            f"No patch could be verified, because no check can start ({run.spec.name}: {run.cause}). "
            "Install what is missing, or name the checks with --verify."
        )
    red = RedBase.of(_without_acceptance_tests(baseline), policy)
    if red is None or policy.require_fix or red.may_be_fixed_by(task):
        return None
    return (
        f"No patch could land, so no contestant was called. {red.explanation} "
        "If fixing that is the task, say so in its text or pass --require-fix."
    )


def _without_acceptance_tests(baseline: CommitChecks) -> list[Check]:
    """Their failures are the task, and their names are hidden."""
    checks = []
    for run, check in zip(baseline.runs, baseline_checks(baseline), strict=True):
        others = [name for name in check.failed if name not in (run.required or ())]
        if not run.spec.hidden and (run.required is None or others):
            checks.append(check.model_copy(update={"failed": others}))
    return checks


def _fails_every_other_patch(check: Check, policy: VerificationPolicy) -> bool:
    if check.kind not in ("test", "custom"):
        return False
    if check.status != "fail" or policy.allow_known_failures:
        return check.status == "timeout"
    if check.failed:
        return not policy.patch_judge
    return check.tests_run != 0  # Where the base has no tests, a patch passes by adding one.


def _explain(check: Check) -> str:
    if check.status == "timeout":
        return (
            f"`{check.command}` times out on the base commit. Raise modes.arena.verifyTimeoutMs, or name a "
            "quicker check with --verify."
        )
    if check.failed:
        return (
            f"Tests fail on the base commit ({listed(check.failed)}), and with patchJudge false no examiner "
            "can excuse them. Fix them first, turn patchJudge on, or pass --allow-known-failures."
        )
    return (
        f"`{check.command}` fails on the base commit without naming a test, so a new failure could hide "
        "behind it. Fix it first (`moot check` shows its output), or name another check with --verify."
    )


def _words(text: str) -> set[str]:
    """Split snake_case and CamelCase names too."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+", text)
    return {word.lower() for word in words if len(word) >= MIN_NAME_CHARS}
