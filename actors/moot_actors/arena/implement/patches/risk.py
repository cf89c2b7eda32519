"""How risky a patch looks: its size, its spread and the paths that it touches."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from moot_actors.arena.implement.patches.patch import ChangedFile
from moot_actors.arena.wording import counted, listed
from moot_sandbox.checks.paths import declares_dependencies

MAX_RISK = 20

_SENSITIVE = re.compile(
    r"(^|[/_.-])(auth[nz]?|authentication|security|crypto|secrets?|credentials?|passwords?|permissions?"
    r"|payments?|billing|migrations?)([/_.-]|$)|^\.(github|gitlab-ci|circleci|ci)\b|(^|/)(Dockerfile|\.env)",
    re.I,
)


@dataclass(frozen=True)
class Risk:
    """A patch's risk, with the sentence that explains it."""

    value: float
    """From 0 to `MAX_RISK`."""
    reason: str


def assess_risk(files: Sequence[ChangedFile]) -> Risk:
    """Rate a patch's risk. Added tests cost nothing, so that writing them never loses a tie."""
    shipped = [file for file in files if file.role != "test" or file.removed_lines]
    lines = sum(file.added_lines + file.removed_lines for file in shipped)
    folders = {file.path.rpartition("/")[0] for file in shipped}
    sensitive = [
        file.path
        for file in shipped
        if _SENSITIVE.search(file.path) or declares_dependencies(file.path) or file.role == "check_config"
    ]
    size = min(8, 0.8 * math.log2(1 + lines))
    spread = min(6, 0.5 * len(shipped[1:]) + 0.5 * max(0, len(folders) - 1))
    value = round(size + spread + min(6, 2 * len(sensitive)), 2)
    reason = f"risk {value:g} of {MAX_RISK}: {counted(lines, 'line')} in {counted(len(shipped), 'file')}"
    if len(shipped) < len(files):
        reason += ", added tests aside"
    if sensitive:
        reason += f"; sensitive: {listed(sensitive)}"
    return Risk(value, reason)
