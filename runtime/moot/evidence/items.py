"""What is gathered of one file, the limits on its size, and the numbered text that members read."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal

from moot.evidence.locks.formats import is_lock_file
from moot.evidence.notebooks import is_notebook
from moot.evidence.sections import Hunk, Line, lines_of, read_hunks

MAX_FILE_BYTES = 2 << 20
MAX_LOCK_BYTES = 8 << 20
MAX_NOTEBOOK_BYTES = 32 << 20
MAX_LINE = 10_000

SECRET_FILE = "its name marks it as a secrets file, so its values were withheld"

_MINIFIED_NAME = re.compile(r"[.-]min\.(?:[cm]?js|css)$|\.(?:[cm]?js|css)\.map$")
_MINIFIED_LINE = 200
# After a hunk's counts, git repeats the line that opens its function, cut to about 80 bytes.
_HEADING = re.compile(r"(\n@@+ [-+\d, ]+ @@+)(.+)")
_HEADING_CUT = 76


@dataclass(frozen=True)
class Item:
    path: str
    kind: Literal["file", "added", "deleted", "modified", "renamed", "prose"]
    notes: tuple[str, ...] = ()
    """What changed that the body does not show."""
    body: str = ""
    form: Literal["lines", "hunks", "summary"] = "hunks"
    """The body is a whole text, the hunks of a unified diff, or words about the change."""
    unread: str | None = None
    """Why members cannot see text of this file."""
    excluded: bool = False
    remark: str | None = None
    """For the report."""

    def noting(self, note: str) -> "Item":
        return replace(self, notes=(*self.notes, note))

    def left_out(self, reason: str) -> "Item":
        return replace(self, body="", unread=reason).noting(f"not shown: {reason}")

    def left_out_as_asked(self) -> "Item":
        return replace(self.left_out("it is excluded"), excluded=True)

    @property
    def size(self) -> int:
        """About how many characters it has once numbered, found without going through its lines."""
        body = self.body
        lines = body.count("\n")
        numbered = lines if self.form == "lines" else lines - body.count("\n-")
        header = len(f"=== {self.kind}: {self.path} ===") + sum(map(len, self.notes))
        return header + len(body) - body.count("\r\n") + lines * (len(str(numbered)) + 1)


@dataclass(frozen=True, kw_only=True)
class SizeLimits:
    """In characters."""

    part: int
    """The limit on the caller's own context. The limits on lines and lock files follow from it."""
    file: int
    """The largest diff of one file."""
    total: int
    """Larger input is refused before it is numbered."""

    @property
    def share(self) -> int:
        """What a lock file or a file of secrets may take of a part."""
        return self.part // 2

    @property
    def line(self) -> int:
        return min(MAX_LINE, max(self.part // 2, _MINIFIED_LINE))


def max_bytes(path: str) -> int:
    if is_notebook(path):
        return MAX_NOTEBOOK_BYTES
    return MAX_LOCK_BYTES if is_lock_file(path) else MAX_FILE_BYTES


def matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    """Whether a path is named by globs that are written as in a .gitignore."""
    if not globs:
        return lambda path: False
    from dulwich.ignore import IgnoreFilter

    rules = IgnoreFilter([re.sub(r"^\./", "/", glob).encode(errors="replace") for glob in globs])

    def matches(path: str) -> bool:
        places = [path, *(f"{folder}/" for folder in PurePosixPath(path).parents[:-1])]
        answers = (rules.is_ignored(place.encode(errors="replace")) for place in places)
        return next((answer for answer in answers if answer is not None), False)

    return matches


def with_hunks(item: Item, hunks: str, limits: SizeLimits) -> Item:
    """The item with these hunks, or left out if they would keep the rest of a change from review."""
    item = replace(item, body=hunks)
    if reason := _obstacle(item, limits):
        return not_shown(item, reason)
    # A long context line or heading is dropped whole, since the filter would not recognise half a secret.
    hunks = re.sub(rf"\n [^\n]{{{limits.line},}}+", "\n [a long line, not shown]", hunks)
    return replace(item, body=_HEADING.sub(_unless_cut, f"\n{hunks}")[1:])


def _unless_cut(heading: re.Match[str]) -> str:
    return heading[1] if len(heading[2].encode()) >= _HEADING_CUT else heading[0]


def not_shown(item: Item, reason: str) -> Item:
    """Leave out a file that cannot be shown. A deleted one counts as reviewed without its content."""
    if item.kind == "deleted":
        return replace(item, body="").noting(f"its content is not shown: {reason}")
    return item.left_out(reason)


def with_lock_summary(item: Item, old: str, new: str, limits: SizeLimits) -> Item | None:
    """Return the item with a summary of its change, if it is a lock file that can be summarised."""
    if not is_lock_file(item.path):
        return None
    from moot.evidence.locks.changes import summarise_change

    summary = summarise_change(item.path, old, new, limits.share)
    if summary is None or any(len(line) > limits.line for line in summary.lines):
        return None
    remark = f"{item.path} was shown as a summary of its packages, versions and sources."
    if summary.unlisted:
        remark += f" It counts {summary.unlisted:,} of the packages without naming them."
    lines = (line if line.isprintable() else repr(line) for line in summary.lines)
    body = "".join(f"{line}\n" for line in lines)
    return replace(item, body=body, form="summary", remark=remark).noting("a lock file; this is what changed")


def _obstacle(item: Item, limits: SizeLimits) -> str | None:
    hunks, size = item.body, item.size
    if size > limits.file:
        return f"its diff has about {size:,} characters"
    if size > limits.share and is_lock_file(item.path):
        return "it is a lock file with a long diff that could not be summarised"
    if long := re.search(rf"\n[-+][^\n]{{{limits.line},}}+", hunks):
        return f"it is minified, or has a line of {len(long[0]) - 2:,} characters"
    is_dense = len(hunks) > max(limits.line, _MINIFIED_LINE * hunks.count("\n"))
    return "it is minified" if is_dense and _MINIFIED_NAME.search(item.path) else None


def number(item: Item) -> str:
    """Return the item under a header, with line numbers, so that a finding can say where it is.

    Every line of content starts with its number and a bar, so no content can pass for a header.
    """
    if item.kind == "prose":
        return f"{item.body}\n\n"
    notes, lines = list(item.notes), []
    if item.form == "lines":
        lines = _number_lines(lines_of(item.body))
    elif item.form == "summary":
        lines = [f"| {line}" for line in lines_of(item.body)]
    else:
        hunks, rest = read_hunks(item.body)
        before, after = _line_endings(hunks, "-"), _line_endings(hunks, "+")
        if before and after and before != after:
            notes.append(f"line endings: {before} in removed lines, {after} in added lines")
        for hunk in hunks:
            width = len(str(hunk.lines[-1].new))
            lines += [_clean(hunk.header), *(_number_change(line, width) for line in hunk.lines)]
        lines += [f"|{_clean(line)}" for line in lines_of(rest.rstrip("\r\n"))]
    if item.kind == "file" and not (lines or notes):
        notes.append("empty")
    header = f"=== {item.kind}: {_one_line(item.path)} ===\n"
    return "".join([header, *(f"({_one_line(note)})\n" for note in notes), *lines])


def _number_lines(lines: list[str]) -> list[str]:
    width = len(str(len(lines)))
    return [f"{number:>{width}}| {_clean(line)}" for number, line in enumerate(lines, 1)]


def _number_change(line: Line, width: int) -> str:
    content, *remarks = lines_of(line.text)
    number = "" if line.marker == "-" else line.new
    numbered = f"{number:>{width}}|{line.marker}{_clean(content.removeprefix(line.marker))}"
    return numbered + "".join(f"{'':>{width}}|{_clean(remark)}" for remark in remarks)


def _line_endings(hunks: Sequence[Hunk], marker: str) -> str:
    lines = (line.text for hunk in hunks for line in hunk.lines if line.marker == marker)
    ended = (text for text in lines if "\n\\" not in text)
    return " and ".join(sorted({"CRLF" if text.endswith("\r\n") else "LF" for text in ended}))


def _one_line(text: str) -> str:
    return text if text.isprintable() else json.dumps(text)


def _clean(line: str) -> str:
    return line.removeprefix("\ufeff").replace("\r\n", "\n")
