"""Parse the free text in which a member says where a finding is."""

import re
from dataclasses import dataclass

MAX_LOCATION_CHARACTERS = 500

# With no folder and no line number, only a known ending tells the file `pool.go` from the method `pool.get`.
_FILE = re.compile(
    r".*/.*\.\w+|.*\b[A-Z][a-z]+file|.*\.(?:[ch](?:pp|s)?|cc|cfg|css|dart|exs?|go|html|ini|java|json|[cm]?[jt]sx?"
    r"|kt|lock|lua|md|php|proto|pyi?|rb|rs|scala|sh|sql|swift|tf|toml|txt|vue|xml|ya?ml)"
)
# Web frameworks name folders `[id]` and `(group)`.
_PATH = re.compile(r"(?:[\w./@+-]|\[[\w.]+\]|(?<=/)\(\w+\))+")
_LINES = re.compile(r"(?::\s?|\bL|\blines?\s+|^(?=\d+(?:-\d+)?$))(\d{1,9})(?:\s?[-–]\s?L?(\d{1,9}))?", re.I)
_ENDS_IN_LINE = re.compile(r"(?::|#L)\d")


@dataclass(frozen=True)
class Place:
    path: str | None = None
    lines: tuple[int, int] | None = None
    """The first and the last."""
    rest: str = ""
    """Whatever else was said, such as a function's name."""

    def is_in_another_file(self, other: "Place") -> bool:
        """Members shorten paths differently, so one that ends the other is the same file."""
        if self.path is None or other.path is None:
            return False
        mine, theirs = f"/{self.path}", f"/{other.path}"
        return not (mine.endswith(theirs) or theirs.endswith(mine))

    def lines_from(self, other: "Place") -> int | None:
        """The gap between the two ranges, if both have one."""
        if self.lines is None or other.lines is None:
            return None
        return max(0, self.lines[0] - other.lines[1], other.lines[0] - self.lines[1])


def parse_location(location: str | None) -> Place:
    """Understands `a/b.py:3-5`, `b.py#L3`, `b.py, line 3`, `Pool.start` and the like."""
    text = (location or "")[:MAX_LOCATION_CHARACTERS].replace("\\", "/").strip()
    path = None
    for word in _PATH.finditer(text):
        name = word[0].rstrip(".")
        if _FILE.fullmatch(name) or ("." in name and _ENDS_IN_LINE.match(text, word.end())):
            path = name.removeprefix("./")
            text = text[: word.start()] + text[word.end() :]
            break
    if not (match := _LINES.search(text)):
        return Place(path, None, text)
    first = int(match[1])
    return Place(path, (first, max(first, int(match[2] or 0))), text.replace(match[0], " ", 1))
