"""Read a campaign's tasks from a Markdown list or from JSON Lines."""

import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from moot.errors import UsageError
from moot.evidence.content import decode
from moot.requests import make_request
from moot.requests.campaign import MAX_TASKS, CampaignTask

MAX_BYTES = 8 << 20

_LINE_END = re.compile(r"\r\n?|\n")
_ITEM = re.compile(r"( *)(?:[-*+•]|\d{1,9}[.)])(?:\s+|$)(?:\[(\s*+[xX✓✔-]?\s*+)\](?![(\[:]))?(.*)")
_FRONT_MATTER = re.compile(r"---\r?\n[\w-]+:.*?\n(?:---|\.\.\.)\r?\n", re.S)
_HEADING = re.compile(r"#{1,6} +(.*)")
_UNDERLINE = re.compile(r"(?:=+|-+) *")
_RULE = re.compile(r" {0,3}(?:[-*_] *){3,}")
_FENCE = re.compile(r" *(`{3,}(?=[^`]*$)|~{3,})")


@dataclass
class TaskList:
    name: str = ""
    tasks: list[CampaignTask] = field(default_factory=list)


def read_tasks(path: Path) -> TaskList:
    """Return the tasks that are still to do. Raises `UsageError`, which names the line."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(f"{path} is over {MAX_BYTES >> 20} MB. Divide it among several campaigns.")
        text = decode(data, errors="strict")
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}: line {line} is not UTF-8. Save the file as UTF-8.") from None
    if path.suffix in (".jsonl", ".ndjson") or text.lstrip().startswith("{"):
        return _collect(str(path), _json_lines(path, _LINE_END.split(text)), TaskList())
    return markdown_tasks(text, str(path))


def markdown_tasks(text: str, name: str = "The list") -> TaskList:
    """As `read_tasks`, for the text of a Markdown list."""
    found = TaskList()
    text = text.removeprefix("\ufeff")
    start = front.end() if (front := _FRONT_MATTER.match(text)) else 0
    return _collect(name, _markdown(_LINE_END.split(text[start:]), found), found)


def _collect(name: str, tasks: Iterator[CampaignTask], found: TaskList) -> TaskList:
    found.tasks = list(islice(tasks, MAX_TASKS + 1))
    if len(found.tasks) > MAX_TASKS:
        raise UsageError(f"{name} has over {MAX_TASKS:,} tasks. Divide it among several campaigns.")
    if not found.tasks:
        raise UsageError(f"{name} has no task to do. A task is a line such as `- [ ] Fix the date format`.")
    return found


def _json_lines(path: Path, lines: list[str]) -> Iterator[CampaignTask]:
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.lstrip().startswith(("#", "//")):
            continue
        try:
            given = json.loads(line)
            if not isinstance(given, dict | str):
                raise UsageError('it should be an object, such as {"task": "Fix the date format"}.')
            task = make_request(CampaignTask, **given if isinstance(given, dict) else {"task": given})
        except UsageError as error:
            raise UsageError(f"{path}: line {number}: {error}") from None
        except (ValueError, RecursionError):
            raise UsageError(f"{path}: line {number} is not JSON. Write each task on one line.") from None
        beside = [_beside(path.parent, given) for given in task.acceptance]
        yield task.model_copy(update={"acceptance": tuple(beside)})


def _beside(folder: Path, given: str) -> str:
    """A path that leads to something from the file's own folder means that."""
    return str(folder.absolute() / given) if (folder / given.partition(":")[0]).exists() else given


@dataclass
class _Item:
    indent: int
    box: str | None
    """What is in its checkbox, if it has one."""
    first: str
    context: str
    detail: list[str] = field(default_factory=list)

    def task(self) -> Iterator[CampaignTask]:
        detail = textwrap.dedent("\n".join(self.detail))
        lines, tick = detail.split("\n"), (self.box or "").strip()
        boxes = _boxes_in(lines)
        is_dropped = tick or re.fullmatch(r"~~.+~~", self.first)
        heads_finished_tasks = self.box is None and boxes and all(boxes)
        if is_dropped and self.box and tick != "-" and "" in boxes:  # It is ticked, but a part of it is open.
            context = f"{self.context}\n\nThis is a part of: {self.first}".strip()
            yield from (part.model_copy(update={"context": context}) for part in _markdown(lines, TaskList()))
        elif not (is_dropped or heads_finished_tasks) and (text := f"{self.first}\n{detail}".strip()):
            yield CampaignTask(task=text, context=self.context)


def _boxes_in(lines: list[str]) -> list[str]:
    """Return what is in each checkbox."""
    items = (_ITEM.fullmatch(line) for line, is_code in _without_comments(lines) if not is_code)
    return [item[2].strip() for item in items if item and item[2] is not None]


def _markdown(lines: list[str], found: TaskList) -> Iterator[CampaignTask]:
    """What is indented under an item is its detail. Prose above a list is the context of its tasks."""
    item: _Item | None = None
    preamble: list[str] | None = None
    prose: list[str] = []
    context, previous = "", ""
    for line, is_code in _without_comments(lines):
        opening = line[: len(line) - len(line.lstrip("\t "))].expandtabs(4)
        bare = opening + line.lstrip("\t ").replace("\t", " ")
        marked = None if is_code or _RULE.fullmatch(bare) else _ITEM.fullmatch(bare)
        heading = None if is_code else _HEADING.fullmatch(bare)
        if marked and (item is None or len(opening) <= item.indent + 1):
            yield from item.task() if item else ()
            if item is None:
                context = "\n".join([*(preamble or []), *prose]).strip()
                preamble, prose = prose if preamble is None else preamble, []
            item = _Item(len(opening), marked[2], marked[3].strip(), context)
        elif item and (is_code or opening or not line or (previous and not (heading or _RULE.match(line)))):
            item.detail.append(line)
        else:
            yield from item.task() if item else ()
            item, is_top = None, preamble is None and not found.name
            if is_top and heading and not any(prose):
                found.name = heading[1].strip("# ")
            elif is_top and prose and previous and _UNDERLINE.fullmatch(line):
                found.name = prose.pop()
            elif heading and preamble is None:
                preamble, prose = prose, [line]
            elif not _RULE.fullmatch(line):
                prose.append(line)
        previous = line.strip()
    yield from item.task() if item else ()


def _without_comments(lines: list[str]) -> Iterator[tuple[str, bool]]:
    """Yield each line that is not in an HTML comment, with whether it is part of fenced code."""
    fence, in_comment, is_in_item = "", False, False
    for line in map(str.rstrip, lines):
        if is_in_item and _ITEM.fullmatch(line) and not line[0].isspace():
            fence = ""  # As in Markdown, code that was left open ends with its item.
        if fence:
            yield line, True
            fence = "" if line.strip().startswith(fence) else fence
        elif in_comment or line.lstrip().startswith("<!--"):
            in_comment = "-->" not in line
        else:
            fence = opened[1] if (opened := _FENCE.match(line)) else ""
            is_in_item = line[:1].isspace()
            yield line, bool(fence)
