"""Read the changed lines out of a unified diff."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_PATH = re.compile(r'(?:---|\+\+\+) "?(?:[ab]/)?(.*?)"?(?:\t.*)?$')


class DiffLine(NamedTuple):
    sign: str
    """It is `+`, `-` or a space."""
    text: str
    old_number: int
    """An added line has the number of the next old line."""


@dataclass
class FileDiff:
    path: str
    new: bool
    lines: list[DiffLine] = field(default_factory=list)

    def texts(self, signs: str) -> list[str]:
        return [line.text for line in self.lines if line.sign in signs]


def read_diff(diff: str) -> list[FileDiff]:
    """Return each file that has hunks. A diff that was cut gives what there is."""
    files: list[FileDiff] = []
    old_path, number, old_left, new_left = "", 0, 0, 0
    for text in diff.split("\n"):
        sign = text[:1] or " "
        if (old_left > 0 or new_left > 0) and sign in "+- ":
            files[-1].lines.append(DiffLine(sign, text[1:], number))
            number += sign != "+"
            old_left -= sign != "+"
            new_left -= sign != "-"
        elif files and (hunk := _HUNK.match(text)):
            number, old_left, new_left = int(hunk[1]), int(hunk[2] or 1), int(hunk[3] or 1)
        elif named := _PATH.match(text):
            if sign == "-":
                old_path = named[1]
            else:
                files.append(
                    FileDiff(old_path if named[1] == "/dev/null" else named[1], old_path == "/dev/null")
                )
    return files
