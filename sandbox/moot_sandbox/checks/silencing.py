"""Comments and attributes that turn a linter or a type checker off."""

import re
from collections import Counter

from moot_sandbox.ecosystems.registry import any_pattern

_SILENCER = re.compile(any_pattern(lambda each: each.layout.silencers).encode())


def without_new_silencers(before: bytes, after: bytes) -> bytes:
    """Return `after` without the silencers that it gained. One that moved with its line is not new."""
    old_lines, lines = Counter(before.split(b"\n")), after.split(b"\n")
    gone = old_lines - Counter(lines)
    moved = Counter(found.strip() for line in gone.elements() for found in _SILENCER.findall(line))

    def if_moved(found: re.Match[bytes]) -> bytes:
        moved[found[0].strip()] -= 1
        return found[0] if moved[found[0].strip()] >= 0 else b""

    for row, line in enumerate(lines):
        old_lines[line] -= 1
        if old_lines[line] < 0 and (bare := _SILENCER.sub(if_moved, line)) != line:
            lines[row] = bare.rstrip() + b"\r" * line.endswith(b"\r")
    return b"\n".join(lines)
