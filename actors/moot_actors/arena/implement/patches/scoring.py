"""The score that orders patches which neither the checks nor a judge could tell apart."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from moot_actors.arena.implement.patches.agreement import agreements
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.results import Strategy
from moot_records.wording import listed
from moot_sandbox.checks.paths import declares_dependencies

MAX_POINTS = 40

_NEUTRAL = 20
# From having none of what the patches share to having all of it.
_AGREEMENT_POINTS: Mapping[Strategy, float] = {"verify_first": 20, "hybrid_score": 10, "diversity": -20}
_REPLACED_POINTS = 0.05
_RECORD_POINTS = 10
_SENSITIVE = re.compile(
    r"(^|[/_.-])(auth[nz]?|authentication|security|crypto|secrets?|credentials?|passwords?|permissions?"
    r"|payments?|billing|migrations?)([/_.-]|$)|^\.(github|gitlab-ci|circleci|ci)\b|(^|/)(Dockerfile|\.env)",
    re.I,
)
# In points of the score. One that strays from its rivals may be the only right one, so most are small.
_SENSITIVE_POINTS = 2.0
_FAR_POINTS = 0.1
_PADDING_POINTS = 0.01


@dataclass(frozen=True)
class Score:
    points: float
    """From 0 to `MAX_POINTS`."""
    risk: float
    reasons: Sequence[str]


def score_patches(
    patches: Mapping[str, Patch], task: str, strategy: Strategy, records: Mapping[str, float]
) -> dict[str, Score]:
    """Score passing patches against each other. `records` are their authors' past outcomes, from -1 to 1."""
    agreed = agreements({author: patch.footprint for author, patch in patches.items()})
    weight, scores = _AGREEMENT_POINTS[strategy], {}
    for author, patch in patches.items():
        risk = assess_risk(patch, [other for name, other in patches.items() if name != author], task)
        agreement, record = agreed[author], _RECORD_POINTS * records.get(author, 0)
        # Under `diversity` too, so that the most original patch is not simply the emptiest.
        points = weight * (agreement.covered - 0.5) + _REPLACED_POINTS * agreement.replaced
        reasons = []
        if len(patches) > 1:
            reasons.append(
                f"has {agreement.covered:.0%} of what two or more patches agree on ({points:+.3g})"
            )
        if round(record, 2):
            reasons.append(f"its member's past outcomes ({record:+.2f})")
        reasons += risk.reasons
        total = min(max(_NEUTRAL + points + record - risk.value, 0), MAX_POINTS)
        scores[author] = Score(round(total, 3), risk.value, reasons)
    return scores


@dataclass(frozen=True)
class Risk:
    value: float
    """In points of the score."""
    reasons: Sequence[str]


def assess_risk(patch: Patch, rivals: Sequence[Patch], task: str) -> Risk:
    """Rate a patch's risk. Its size plays no part, and nor does a file that the task names."""
    words = set(re.findall(r"\w+", task.lower()))
    shipped = [
        file
        for file in patch.files
        if file.role != "test" and PurePosixPath(file.path.lower()).stem not in words
    ]
    code = [file for file in shipped if file.effect != "none"]
    by_rivals = {file.path for rival in rivals for file in rival.files}
    their_names = {name for rival in rivals for name in rival.footprint.unused}
    sensitive = [
        file.path
        for file in code
        if (_SENSITIVE.search(file.path) or declares_dependencies(file.path) or file.role == "check_config")
        and not (rivals and all(any(file.path == other.path for other in rival.files) for rival in rivals))
    ]
    far = [file.path for file in code if rivals and file.effect == "code" and file.path not in by_rivals]
    padding = [file.path for file in code if file.effect == "stray"]
    padding += sorted(name for name in patch.footprint.unused - their_names if name.lower() not in words)
    found = (
        ("touches sensitive paths", sensitive, _SENSITIVE_POINTS),
        ("edits files that the task does not name and no rival edits", far, _FAR_POINTS),
        ("adds code that seems to be unused", padding, _PADDING_POINTS),
    )
    charged = [(what, names, points * min(3, len(names))) for what, names, points in found if names]
    reasons = [f"{what}: {listed(names)} ({-points:+g})" for what, names, points in charged]
    return Risk(round(sum(points for *_, points in charged), 2), reasons)
