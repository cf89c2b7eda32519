"""What counts against a patch among equals: sensitive paths, edits far from the task, and padding."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from moot_actors.arena.implement.patches.patch import Patch
from moot_records.wording import listed
from moot_sandbox.checks.paths import declares_dependencies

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
        ("edits what neither the task nor a rival does", far, _FAR_POINTS),
        ("adds what nothing seems to use", padding, _PADDING_POINTS),
    )
    charged = [(what, names, points * min(3, len(names))) for what, names, points in found if names]
    reasons = [f"{what}: {listed(names)} ({-points:+g})" for what, names, points in charged]
    return Risk(round(sum(points for *_, points in charged), 2), reasons)
