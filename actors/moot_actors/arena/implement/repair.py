"""What a contestant is told in a round of repair. It never learns of a rival's work or a hidden test."""

from collections.abc import Sequence
from dataclasses import dataclass

from moot_actors.arena.implement.contest import GUIDANCE
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.verification.verdict import Verdict
from moot_actors.arena.implement.verification.verifier import Verifier
from moot_actors.calls.prompts import fenced

_OPENING = (
    "Your earlier patch for this task is already applied in this folder, and it was not accepted. "
    "Go on from it, and mend what is wrong. This is what was found:"
)
_HIDDEN = (
    "It passes the checks that you can see, and fails further ones. Read the task again, for every case."
)


@dataclass(frozen=True)
class Shortcoming:
    """This says why a patch cannot win."""

    patch: Patch
    verdict: Verdict
    was_verified: bool
    bars: Sequence[str]
    """What stands in its way although it passed."""


async def repair_guidance(shortcoming: Shortcoming, verifier: Verifier) -> str:
    """Return what follows the prompt. With acceptance tests, the patch is verified again without them."""
    verdict, found = shortcoming.verdict, [*shortcoming.bars, *shortcoming.patch.flags]
    if verifier.policy.acceptance and shortcoming.was_verified:
        visible = verifier.visible
        verdict, _ = await visible.verdict(shortcoming.patch, await visible.baseline())
        if verdict.verification in ("pass", "unknown") and shortcoming.verdict.verification != "pass":
            found.append(_HIDDEN)
    if verdict.verification not in ("pass", "unknown"):
        found += verdict.reasons
        failed = (check for check in verdict.checks if check.counted and check.status != "pass")
        found += [
            f"\nThe output of {check.name} ends:\n{check.output_tail}"
            for check in failed
            if check.output_tail
        ]
    findings = verifier.run.secrets.hide_output("\n".join(found), "the findings for a round of repair")
    return f"{GUIDANCE}\n\n{_OPENING}\n{fenced('FINDINGS', findings)}"
