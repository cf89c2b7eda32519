"""A context's structure: files, hunks and lines, in a unified diff or in Moot's numbered form.

Reading is lenient, since a pasted diff often has wrong counts or has lost its trailing spaces.
"""

import codecs
import re
from collections import deque
from dataclasses import dataclass
from itertools import islice

DEFINES = re.compile(
    r"\b(?:def|class|function|fn|func(?: \([^()]*\))?|struct|enum|trait|interface|type)\s+(\w{3,})"
)

_NUMBERED_HEADER = re.compile(r"=== (?:file|added|deleted|modified|renamed): (.+) ===\s*$")
_NUMBERED_NOTE = re.compile(r"\(.*\)\s*$")
_NUMBERED_LINE = re.compile(r" *\d*\|([-+ \\]?)")
_HUNK_HEADER = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@(.*)")
_GIT_HEADER = re.compile(
    r"(?:old|new|deleted file|new file) mode |(?:copy|rename) (?:from|to) |(?:dis)?similarity index "
    r"|index |Binary files |--- |\+\+\+ "
)


@dataclass(frozen=True, slots=True)
class Line:
    marker: str
    """`+`, `-` or a space."""
    text: str
    """As it stands in the context, with its ending and any "No newline" remark that follows it."""
    old: int
    new: int
    """Its number on each side. On a side that it is not on, the number of the next line."""


@dataclass(frozen=True)
class Hunk:
    header: str
    """The `@@` line. Empty for the lines of a whole file."""
    lines: tuple[Line, ...]

    @property
    def text(self) -> str:
        return self.header + "".join(line.text for line in self.lines)

    @property
    def span(self) -> str:
        """`first-last` in the new file, or in the old one where it only removes."""
        numbers = [line.new for line in self.lines if line.marker != "-"] or [line.old for line in self.lines]
        return f"{numbers[0]}-{numbers[-1]}"

    def part(self, lines: tuple[Line, ...]) -> "Hunk":
        """A hunk of some adjacent lines of this one, with a header that is right for them."""
        if not (header := _HUNK_HEADER.match(self.header)):
            return Hunk("", lines)
        old, new = (sum(line.marker != other for line in lines) for other in "+-")
        # An empty side is numbered by the line before it.
        sides = f"-{lines[0].old - (not old)},{old} +{lines[0].new - (not new)},{new}"
        return Hunk(f"@@ {sides} @@{header[5]}\n", lines)


@dataclass(frozen=True)
class Section:
    """What a context holds of one file."""

    path: str
    header: str
    hunks: tuple[Hunk, ...]

    @property
    def text(self) -> str:
        return self.header + "".join(hunk.text for hunk in self.hunks)


@dataclass(frozen=True)
class Outline:
    prose: str
    """Whatever belongs to no file."""
    sections: tuple[Section, ...]


def lines_of(text: str) -> list[str]:
    """Lines as git and editors count them; `str.splitlines` also breaks at form feeds and U+2028."""
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []


def outline(context: str) -> Outline:
    rest = deque(lines_of(context))
    prose, sections = [], []
    while rest:
        if named := _NUMBERED_HEADER.match(rest[0]):
            header = rest.popleft() + _take_while(rest, _NUMBERED_NOTE)
            sections.append(Section(named[1], header, _take_hunks(rest, numbered=True)))
        elif _starts_a_diff(rest):
            header = _take_diff_header(rest)
            sections.append(Section(path_in(header), header, _take_hunks(rest, numbered=False)))
        else:
            prose.append(rest.popleft())
    return Outline("".join(prose).strip("\r\n"), tuple(sections))


def read_hunks(text: str) -> tuple[tuple[Hunk, ...], str]:
    """The hunks that a text starts with, and whatever follows them."""
    rest = deque(lines_of(text))
    return _take_hunks(rest, numbered=False), "".join(rest)


def header_field(header: str, name: str) -> str | None:
    """The rest of the header's line that starts with `name`, with git's quoting undone."""
    found = re.search(rf"^{re.escape(name)} ([^\t\r\n]+)(\t?)", header, re.MULTILINE)
    # Git puts a tab after a name with spaces, so other trailing ones came from pasting.
    return _unquote(found[1] if found[2] else found[1].rstrip(" ")) if found else None


def _starts_a_diff(rest: deque[str]) -> bool:
    starts = [line[:4] for line in islice(rest, 3)]
    return rest[0].startswith("diff --git ") or starts == ["--- ", "+++ ", "@@ -"]


def _take_while(rest: deque[str], pattern: re.Pattern[str]) -> str:
    taken = []
    while rest and pattern.match(rest[0]):
        taken.append(rest.popleft())
    return "".join(taken)


def _take_diff_header(rest: deque[str]) -> str:
    header = rest.popleft() + _take_while(rest, _GIT_HEADER)
    if rest and rest[0].startswith("GIT binary patch"):
        header += rest.popleft() + _take_while(rest, re.compile(r"(?:literal |delta )?\S*\s*$"))
    return header


def _take_hunks(rest: deque[str], *, numbered: bool) -> tuple[Hunk, ...]:
    hunks = []
    if numbered and (lines := _take_lines(rest, range(1, 1), range(1, 1), numbered)):
        hunks.append(Hunk("", lines))
    while rest and (counts := _HUNK_HEADER.match(rest[0])):
        header = rest.popleft()
        if lines := _take_lines(rest, _side(counts[1], counts[2]), _side(counts[3], counts[4]), numbered):
            hunks.append(Hunk(header, lines))
    return tuple(hunks)


def _side(start: str, count: str | None) -> range:
    first = int(start) + (count == "0")
    return range(first, first + int(count or 1))


def _take_lines(rest: deque[str], old_side: range, new_side: range, numbered: bool) -> tuple[Line, ...]:
    lines: list[Line] = []
    old, new = old_side.start, new_side.start
    while rest and (marker := _marker(rest, numbered, promised=old in old_side or new in new_side)):
        if marker == "\\" and lines:
            last = lines.pop()
            lines.append(Line(last.marker, last.text + rest.popleft(), last.old, last.new))
        else:
            lines.append(Line(marker, rest.popleft(), old, new))
            old, new = old + (marker != "+"), new + (marker != "-")
    return tuple(lines)


def _marker(rest: deque[str], numbered: bool, *, promised: bool) -> str | None:
    """The marker of the next line, if it belongs to a hunk. `promised`: its counts say so."""
    line = rest[0]
    if numbered:
        found = _NUMBERED_LINE.match(line)
        return (found[1] or " ") if found else None
    if promised and not line.strip("\r\n"):
        return " "
    ends_the_patch = _starts_a_diff(rest) or line.rstrip("\r\n") == "-- "
    return line[0] if line[0] in "+- \\" and (promised or not ends_the_patch) else None


def path_in(header: str) -> str:
    """The file that the header of a diff is about."""
    if merged := header_field(header, "diff --cc") or header_field(header, "diff --combined"):
        return merged
    if moved := header_field(header, "rename to") or header_field(header, "copy to"):
        return moved
    old, new = header_field(header, "---"), header_field(header, "+++")
    if not (old and new):
        # Without a move the two names are one length, which tells where the first ends.
        names = header.partition("\n")[0].removeprefix("diff --git ").rstrip("\r")
        old, new = _unquote(names[: len(names) // 2]), _unquote(names[len(names) // 2 + 1 :])
    path = old if new == "/dev/null" else new
    return path if old == new else re.sub(r"^[abciow]/", "", path)


def _unquote(name: str) -> str:
    if not re.fullmatch(r'"(?:[^\\]|\\[abfnrtv"\\]|\\[0-3][0-7]{2})*"', name):
        return name
    raw = codecs.decode(name[1:-1].encode(errors="replace"), "unicode_escape").encode("latin-1")
    return raw.decode(errors="backslashreplace")
