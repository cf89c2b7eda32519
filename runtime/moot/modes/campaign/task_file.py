"""Read a campaign's tasks from Markdown, YAML, a JSON array or JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from moot.errors import UsageError
from moot.evidence.content import decode
from moot.modes.campaign.markdown_list import MarkdownList
from moot.modes.campaign.outline import LineError
from moot.requests import make_request
from moot.requests.campaign import MAX_TASKS, CampaignTask

MAX_BYTES = 8 << 20
MAX_TASKS_CHARACTERS = 32_000_000
MAX_YAML_VALUES = 100_000

_LIST_KEYS = ("tasks", "name", "title", "context")
_JSON_START = re.compile(r'\s*(?:\{|\[\s*[{"])')
_JSON_SPACE = re.compile(r"(?:\s|//.*)*+")

Entries = Iterable[tuple[int, Any]]
"""Each task as it was written, with its line number."""


@dataclass
class TaskList:
    name: str = ""
    context: str = ""
    """What applies to all the tasks."""
    tasks: list[CampaignTask] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def added_to(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the fields of a campaign's request: the caller's options, and this list."""
        return {
            **options,
            "tasks": self.tasks,
            "name": options.get("name") or self.name,
            "context": "\n\n".join(filter(None, [options.get("context"), self.context])),
            "list_notes": self.notes,
            "list_context": self.context,
        }


class NoTasks(UsageError):
    """The list can be read, and has nothing left to do."""


def read_tasks(path: Path) -> TaskList:
    """Return the tasks that are still to do. Raises `UsageError`, which names the line."""
    text, suffix = _read_text(path), path.suffix.lower()
    is_yaml = suffix in (".yaml", ".yml")
    if not (is_yaml or suffix in (".json", ".jsonl", ".ndjson") or _JSON_START.match(text)):
        return markdown_tasks(text, str(path))
    try:
        listed = _yaml_tasks(text) if is_yaml else _json_tasks(text)
    except (LineError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from None
    if not listed.tasks:
        raise NoTasks(f"{path} has no task to do.")
    listed.tasks = [_with_paths_from(path.parent, task) for task in listed.tasks]
    return listed


def markdown_tasks(text: str, name: str = "The list") -> TaskList:
    """As `read_tasks`, for the text of a Markdown list."""
    try:
        markdown = MarkdownList(text)
        tasks = _limited(make_request(CampaignTask, task=t, context=c) for t, c in markdown.group.tasks())
    except (LineError, UsageError) as error:
        raise UsageError(f"{name}: {error}") from None
    notes = [_describe_passed_over(markdown)] if markdown.passed_over else []
    if not tasks:
        example = "A task is a line such as `- [ ] Fix the date format`."
        raise NoTasks(" ".join([f"{name} has no task to do.", *notes, example]))
    return TaskList(markdown.name, markdown.shared_context, tasks, notes)


def _describe_passed_over(markdown: MarkdownList) -> str:
    lines = sorted(markdown.passed_over)
    shown = ", ".join(map(str, lines[:10])) + (f" and {len(lines) - 10} more" if len(lines) > 10 else "")
    rule = "Nothing in a section such as Notes or Out of scope is a task"
    if markdown.style == "checkboxes":
        rule = "Only open checkboxes are tasks, except in a section such as Out of scope"
    return f"{rule}, so these lines of the list are only context: {shown}."


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(f"{path} is over {MAX_BYTES >> 20} MB. Split it into several campaigns.")
        return decode(data, errors="strict").replace("\r\n", "\n")
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}: line {line} is not UTF-8. Save the file as UTF-8.") from None


def _limited(tasks: Iterable[CampaignTask]) -> list[CampaignTask]:
    """Stop reading at a limit, since text that many tasks repeat can be far larger than the file."""
    kept, characters = [], 0
    for task in tasks:
        kept.append(task)
        characters += len(task.task) + len(task.context)
        if len(kept) > MAX_TASKS:
            raise UsageError(f"it has over {MAX_TASKS:,} tasks. Split it into several campaigns.")
        if characters > MAX_TASKS_CHARACTERS:
            raise UsageError(
                f"its tasks and their context come to over {MAX_TASKS_CHARACTERS:,} characters. "
                f"Task {len(kept)} has a context of {len(task.context):,}. Shorten it."
            )
    return kept


def _with_paths_from(folder: Path, task: CampaignTask) -> CampaignTask:
    """An acceptance test's path is relative to the task file if it exists there."""
    paths = [
        str(folder.absolute() / given) if (folder / given.partition(":")[0]).exists() else given
        for given in task.acceptance
    ]
    return task.model_copy(update={"acceptance": tuple(paths)})


def _structured_list(entries: Entries, settings: Mapping[str, Any] | None = None) -> TaskList:
    """`settings` are the keys beside `tasks`, in a file that has them."""
    settings = settings or {}
    for key, value in settings.items():
        if key not in _LIST_KEYS:
            raise UsageError(f"{key!r} is not a key of a task list. The keys are tasks, name and context.")
        if not isinstance(value, str | None):
            raise UsageError(f"{key} should be text.")
    finished: set[str] = set()
    tasks = _limited(_open_tasks(entries, finished))
    for index, task in enumerate(tasks):
        tasks[index] = task.model_copy(update={"after": tuple(id for id in task.after if id not in finished)})
    return TaskList(settings.get("name") or settings.get("title") or "", settings.get("context") or "", tasks)


def _open_tasks(entries: Entries, finished: set[str]) -> Iterator[CampaignTask]:
    """Yield the tasks that are not marked as done, and add the ids of the others to `finished`."""
    for number, (line, written) in enumerate(entries, 1):
        if not isinstance(written, dict | str):
            raise LineError(line, 'should be a task\'s text, or an object such as {"task": "Fix the dates"}.')
        fields = dict(written) if isinstance(written, dict) else {"task": written}
        is_done = fields.pop("done", False)
        if not isinstance(is_done, bool):
            raise LineError(line, ": done should be true or false.")
        if "task" not in fields and "title" in fields:
            fields["task"] = fields.pop("title")
        if "task" not in fields:
            raise LineError(line, 'has no "task" key. Put quotes around a task whose text has a colon.')
        if isinstance(fields["task"], str) and isinstance(fields.get("description"), str):
            fields["task"] += "\n" + fields.pop("description")
        try:
            task = make_request(CampaignTask, **fields)
        except UsageError as error:
            raise LineError(line, f": {error}") from None
        if is_done:
            finished.add(task.id or str(number))
        elif finished and not task.id:  # `after` counts the finished tasks too.
            yield task.model_copy(update={"id": str(number)})
        else:
            yield task


def _json_tasks(text: str) -> TaskList:
    start = _skip_space(text, 0)
    if text.startswith("[", start):
        return _structured_list(_json_array(text, start, is_whole_file=True))
    if tasks_key := re.search(r'(?<!\\)"tasks"\s*:\s*\[', text):
        settings, end = _json_value(text, start)
        if isinstance(settings, dict) and settings.pop("tasks", None) is not None:
            _refuse_trailing_text(text, end)
            return _structured_list(_json_array(text, tasks_key.end() - 1, is_whole_file=False), settings)
    return _structured_list(_json_lines(text))


def _json_lines(text: str) -> Entries:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith(("#", "//")):
            continue
        try:
            yield number, json.loads(line, object_pairs_hook=_without_duplicates)
        except UsageError as error:
            raise LineError(number, f": {error}") from None
        except (ValueError, RecursionError):
            raise LineError(number, "is not JSON. Write each task on one line, or use an array.") from None


def _json_array(text: str, start: int, *, is_whole_file: bool) -> Entries:
    """Decode one entry at a time, to know its line."""
    position, line, counted = _skip_space(text, start + 1), 1, 0
    while not text.startswith("]", position):
        line, counted = line + text.count("\n", counted, position), position
        entry, end = _json_value(text, position)
        yield line, entry
        position = _skip_space(text, end)
        if text.startswith(",", position):
            position = _skip_space(text, position + 1)
        elif not text.startswith("]", position):
            raise LineError(_line_at(text, end), "is not JSON: a comma or a closing ] should follow.")
    if is_whole_file:
        _refuse_trailing_text(text, position + 1)


def _json_value(text: str, position: int) -> tuple[Any, int]:
    try:
        return json.JSONDecoder(object_pairs_hook=_without_duplicates).raw_decode(text, position)
    except json.JSONDecodeError as error:
        raise LineError(error.lineno, f"is not JSON: {error.msg}.") from None
    except UsageError as error:
        raise LineError(_line_at(text, position), f": {error}") from None
    except (ValueError, RecursionError):
        raise LineError(_line_at(text, position), "is not a task.") from None


def _refuse_trailing_text(text: str, position: int) -> None:
    if (position := _skip_space(text, position)) < len(text):
        raise LineError(_line_at(text, position), "comes after the end of the list.")


def _without_duplicates(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    fields = {}
    for key, value in pairs:
        if key in fields:
            raise UsageError(f"the key {key!r} is given twice.")
        fields[key] = value
    return fields


def _skip_space(text: str, position: int) -> int:
    space = _JSON_SPACE.match(text, position)
    return space.end() if space else position


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


class _TaskLoader(yaml.SafeLoader):
    """Reads every scalar but true, false and null as text, so that the id 010 and the task "no" survive."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._text, self._values = text, 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        self._values += 1
        if self._values > MAX_YAML_VALUES:
            raise UsageError(f"it has over {MAX_YAML_VALUES:,} values. Split it into several campaigns.")
        return super().compose_node(parent, index)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        line = node.start_mark.line + 1
        if isinstance(node, yaml.MappingNode):
            try:
                _without_duplicates((str(key.value)[:100], None) for key, _ in node.value)
            except UsageError as error:
                raise LineError(line, f": {error}") from None
        if not isinstance(node, yaml.ScalarNode):
            return super().construct_object(node, deep=True)
        if node.style is not None:
            return node.value
        if re.match(r" #[^\s#]", self._text[node.end_mark.index : node.end_mark.index + 3]):
            raise LineError(line, "has a #, where YAML starts a comment. Put quotes around the text.")
        return {"true": True, "false": False, "null": None, "~": None, "": None}.get(
            node.value.lower(), node.value
        )


def _yaml_tasks(text: str) -> TaskList:
    try:
        loader = _TaskLoader(text)
        root = loader.get_single_node()
        if root is None:
            return TaskList()
        document = loader.construct_object(root)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        raise LineError(mark.line + 1 if mark else 1, f"is not valid YAML: {error.problem}.") from None
    except yaml.reader.ReaderError as error:
        raise LineError(_line_at(text, error.position), "has a control character.") from None
    except RecursionError:
        raise UsageError("it is nested too deeply.") from None
    settings, entries = {}, root
    if isinstance(root, yaml.MappingNode):
        entries = next((value for key, value in root.value if key.value == "tasks"), root)
        settings, document = document, document.pop("tasks", None)
    if not isinstance(document, list):
        raise LineError(
            entries.start_mark.line + 1, "should start a list of tasks, or a `tasks:` key with one."
        )
    lines = [node.start_mark.line + 1 for node in entries.value]
    return _structured_list(zip(lines, document, strict=True), settings)
