"""Whether `write` may replace a file: only if the model has seen exactly what the file holds now.

The exception is a short file that the model has not looked at. It is shown the old text with the result.

What the model has seen is worked out from the conversation itself. So the answer stays right after a summary,
a resume or a change of model, and there is no second record that could disagree with it.
"""

import json
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from moot_actors.agent.assignment import Assignment
from moot_actors.agent.history import result_limit
from moot_actors.agent.reading import PAGE_NOTICE, max_line_length, parse_page, split_lines
from moot_actors.calls.model import Message, Reply, ToolResult
from moot_sandbox.secrets.filter import PLACEHOLDER_NAME, ForeignPlaceholder

# Stands for a line that was not shown whole. No text file contains it.
_UNSEEN = "\0"
MAX_ECHOED_BYTES = 1_000
_READ_OR_EDIT = "Use edit to change part of it. To replace all of it, read all of it first."


def overwrite_problem(assignment: Assignment, path: str, data: bytes, content: str) -> str | None:
    """Return why `content` must not replace the file that holds `data`, and what the model can do instead."""
    if not data or data == content.encode():
        return None
    if b"\0" in data:
        return "it is not a text file, so you cannot have seen what it holds."
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return "it is not UTF-8, so read cannot show all of its characters. Use edit, which keeps them."
    if 0 < text.count("\r\n") < text.count("\n"):
        return "it mixes LF and CRLF line endings, which read does not show. Use edit, which keeps them."

    lines, seen = split_lines(text), _lines_seen(assignment.conversation, assignment.sandbox.cwd, path)
    if seen is None:
        if unread_text(assignment, path, data) is not None:
            return None
        return f"it exists, and its text is not in this conversation. {_READ_OR_EDIT}"
    if _UNSEEN in seen:
        if max(map(len, lines)) > max_line_length(result_limit(assignment.member)):
            return "it has a line that is too long for read to show whole. Use edit."
        known = len(seen) - seen.count(_UNSEEN)
        return f"you have seen only {known:,} of its {len(seen):,} lines. {_READ_OR_EDIT}"
    shown = "\n".join(seen)
    if not _is_current(assignment, path, shown, text):
        return "it has changed since you read it. Read it again, or use edit."
    for name in PLACEHOLDER_NAME.findall(shown):
        if name not in content and name not in text:
            return (
                f"the new text drops the secret [{name}], whose value you cannot see. Keep it, or use edit."
            )
    if PAGE_NOTICE.search(content) and not PAGE_NOTICE.search(text):
        return "the new text contains a page notice of read, which is not part of the file. Leave it out."
    return None


def unread_text(assignment: Assignment, path: str, data: bytes) -> str | None:
    """Return the text of a short file that the model has not looked at, if a result can show all of it."""
    conversation, name = assignment.conversation, Path(path).name
    if not 0 < len(data) <= MAX_ECHOED_BYTES:
        return None
    for result in conversation:
        # A command or a search may have shown a part of the file, which the model then takes for the whole.
        if not isinstance(result, ToolResult) or result.call.name not in ("bash", "search"):
            continue
        if name in result.call.arguments + result.text:
            return None
    if _lines_seen(conversation, assignment.sandbox.cwd, path) is not None:
        return None
    text = data.decode("utf-8-sig", errors="replace")
    return text if assignment.run.secrets.hide_file(path, text) == text else None


def _is_current(assignment: Assignment, path: str, shown: str, text: str) -> bool:
    try:
        return assignment.run.secrets.restore(shown, path, text) == "\n".join(split_lines(text))
    except ForeignPlaceholder:
        return False


def _lines_seen(conversation: Sequence[Message], workspace: Path, path: str) -> list[str] | None:
    """Return the file as the model knows it from its reads and its own changes, or None if it does not."""

    def is_this_file(other: object) -> bool:
        return os.path.normpath(workspace / str(other)) == os.path.normpath(workspace / path)

    # The results that follow the model's last reply have not reached it yet.
    last_reply = max((at for at, each in enumerate(conversation) if isinstance(each, Reply)), default=0)
    seen: list[str] | None = None
    for at, result in enumerate(conversation):
        if not isinstance(result, ToolResult) or result.is_error:
            continue
        tool, arguments = result.call.name, json.loads(result.call.arguments or "{}")
        named = _printed_file(arguments["command"]) if tool == "bash" else arguments.get("path")
        if named is None or not is_this_file(named):
            continue
        if tool == "read" and at < last_reply:
            seen = _with_page(seen or [], result.text)
        elif tool == "bash" and at < last_reply and " characters left out]" not in result.text:
            seen = split_lines(result.text.removeprefix("\ufeff"))
        elif tool == "write":
            seen = split_lines(arguments["content"].removeprefix("\ufeff"))
        elif tool == "edit" and seen is not None:
            old, new = (arguments[key].replace("\r\n", "\n") for key in ("old", "new"))
            seen = split_lines("".join(f"{line}\n" for line in seen).replace(old, new))
    return seen


def _with_page(seen: list[str], page: str) -> list[str]:
    rows, total = parse_page(page)
    known = dict(enumerate(seen, 1)) | rows
    return [known.get(number, _UNSEEN) for number in range(1, total + 1)]


def _printed_file(command: str) -> str | None:
    """Return the file that a plain `cat` prints, which is how many models read one."""
    with suppress(ValueError):
        match shlex.split(command):
            case ["cat", path]:
                return path
    return None
