"""Files and diffs with path headers and line numbers, so that a finding can say where it is.

Every line of content starts with its number and a bar, so no content can pass for a header.
"""

import json
import re
from collections.abc import Iterator

from moot.evidence.sections import Line, Section, header_field, lines_of, outline


def number_file(path: str, text: str) -> str:
    lines = lines_of(text)
    width = len(str(len(lines)))
    body = "".join(f"{number:>{width}}| {_clean(line)}" for number, line in enumerate(lines, 1))
    return _header("file", path) + (body or "(empty)\n")


def number_diff(diff: str) -> str:
    """Each line of a unified diff gets its number in the new file; a removed line has none."""
    parts = outline(diff)
    prose = f"{parts.prose}\n\n" if parts.prose else ""
    return prose + "".join(map(_number_section, parts.sections))


def _number_section(section: Section) -> str:
    text = [_header(_kind(section.header), section.path), *(f"({note})\n" for note in _notes(section))]
    for hunk in section.hunks:
        width = len(str(hunk.lines[-1].new))
        text += [_clean(hunk.header), *(_number_line(line, width) for line in hunk.lines)]
    return "".join(text)


def _number_line(line: Line, width: int) -> str:
    content, *remarks = lines_of(line.text)
    number = "" if line.marker == "-" else line.new
    numbered = f"{number:>{width}}|{line.marker}{_clean(content.removeprefix(line.marker))}"
    return numbered + "".join(f"{'':>{width}}|{_clean(remark)}" for remark in remarks)


def _kind(header: str) -> str:
    if header_field(header, "new file mode") or header_field(header, "---") == "/dev/null":
        return "added"
    if header_field(header, "deleted file mode") or header_field(header, "+++") == "/dev/null":
        return "deleted"
    return "renamed" if header_field(header, "rename from") else "modified"


def _notes(section: Section) -> Iterator[str]:
    """What changed that the lines do not show."""
    header = section.header
    if source := header_field(header, "rename from") or header_field(header, "copy from"):
        yield f"from {_one_line(source)}"
    if old_mode := header_field(header, "old mode"):
        yield f"mode {old_mode} becomes {header_field(header, 'new mode')}"
    if re.search(r"^(?:index|new file|deleted file) .* 120000\s*$", header, re.MULTILINE):
        yield "a symbolic link"
    if re.search(r"^(?:Binary files |GIT binary patch)", header, re.MULTILINE):
        yield "binary or very large: the content is not shown"
    before, after = _line_endings(section, "-"), _line_endings(section, "+")
    if before and after and before != after:
        yield f"line endings: {before} in removed lines, {after} in added lines"


def _line_endings(section: Section, marker: str) -> str:
    lines = (line.text for hunk in section.hunks for line in hunk.lines if line.marker == marker)
    ended = (text for text in lines if "\n\\" not in text)
    return " and ".join(sorted({"CRLF" if text.endswith("\r\n") else "LF" for text in ended}))


def _header(kind: str, path: str) -> str:
    return f"=== {kind}: {_one_line(path)} ===\n"


def _one_line(path: str) -> str:
    return path if path.isprintable() else json.dumps(path)


def _clean(line: str) -> str:
    return line.removeprefix("\ufeff").replace("\r\n", "\n")
