"""Files and diffs with path headers and line numbers, so that a finding can say where it is.

Every line of content starts with its number and a bar, so no content can pass for a header.
"""

import json
from collections.abc import Sequence

from moot.evidence.items import Item
from moot.evidence.sections import Hunk, Line, lines_of, read_hunks


def number(item: Item) -> str:
    if item.kind == "prose":
        return f"{item.body}\n\n"
    notes, lines = list(item.notes), []
    if item.form == "lines":
        lines = _number_lines(lines_of(item.body))
    elif item.form == "account":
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
