"""The tools that read and change the files of a workspace.

Every access is a command in the sandbox, so a link or an absolute path reaches only what the sandbox shows.
The model reads and writes plain LF text; a file keeps its own line endings and byte-order mark.
It reads placeholders for secrets; a file keeps their values.
"""

import codecs
import re
from difflib import SequenceMatcher
from functools import partial
from itertools import groupby

import trio
from pydantic import Field

from moot_actors.agent.assignment import Assignment
from moot_actors.agent.overwriting import overwrite_problem, unread_text
from moot_actors.agent.reading import (
    MAX_MATCH_CHARACTERS,
    FileArguments,
    Folder,
    Found,
    SearchArguments,
    reading_tools,
    split_lines,
)
from moot_actors.agent.shell import checked_argv, hidden_output, run_for_output
from moot_actors.agent.tool import Tool, ToolError, clip
from moot_records.wording import count
from moot_sandbox.confinement.process import Completed
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.secrets.filter import PLACEHOLDER_NAME, ForeignPlaceholder, SecretFilter
from moot_sandbox.secrets.names import is_secret_file

MAX_FILE_BYTES = 8 << 20

_LINE_END = re.compile(rb"\r?\n")
_SECONDS = 60
_MISSING = 44
_FOLDER = 45
_NOT_SEARCHED = (".git", "node_modules", ".venv", "__pycache__", ".mypy_cache", ".tox")
# Opening a pipe or a device could wait for ever.
_LOAD = f"""[ -e "$1" ] || exit {_MISSING}
[ ! -d "$1" ] || exit {_FOLDER}
[ -f "$1" ] || {{ echo "it is not a regular file" >&2; exit 1; }}
exec cat <"$1"
"""
_SAVE = 'mkdir -p -- "$(dirname -- "$1")" && exec cat >"$1"'


class EditArguments(FileArguments):
    """Replace text in a file."""

    old: str = Field(min_length=1)
    """Exactly as in the file, with enough around it to occur only once."""
    new: str
    everywhere: bool = False
    """Replace every occurrence."""


class WriteArguments(FileArguments):
    """Create a file, with any missing folders. To replace an existing file, first read all of it; to change
    part of one, use edit."""

    content: str


class _WorkspaceFiles:
    async def open(self, path: str, assignment: Assignment) -> list[str] | Folder:
        try:
            data = await _load_text(assignment.sandbox, path)
        except _IsFolder:
            argv = ["ls", "-1Ap", "--", f"{path}/"]
            done = await assignment.sandbox.run(argv, timeout=_SECONDS, max_output=MAX_FILE_BYTES)
            _require_success(done, f"{path} cannot be listed")
            return Folder(done.stdout.decode(errors="replace").splitlines())
        return split_lines(await _hidden_text(assignment.run.secrets, assignment, path, data)) if data else []

    async def search(self, arguments: SearchArguments, assignment: Assignment) -> Found:
        # In a UTF-8 locale, grep takes a file in any other encoding for binary and skips it.
        argv = ["env", "LC_ALL=C", "grep", "-rnHIE", "--null", "-D", "skip"]
        argv += [f"--exclude-dir={folder}" for folder in _NOT_SEARCHED]
        if arguments.glob:
            argv.append(f"--include={arguments.glob.rpartition('/')[2]}")
        argv += ["-e", arguments.pattern, "--", arguments.path or "."]
        done = await run_for_output(assignment, argv, _SECONDS)
        found, dropped = await hidden_output(assignment, done, partial(_hide_matches, assignment.run.secrets))
        if done.limit:
            raise ToolError(f"The search {done.limit_message}. Narrow it.")
        if done.exit_code > 1:
            raise ToolError(found)
        rows = [clip(row, 2 * MAX_MATCH_CHARACTERS) for row in found.split("\n") if row]
        return Found(rows, is_complete=not dropped)


class _IsFolder(ToolError):
    pass


async def _edit(arguments: EditArguments, assignment: Assignment) -> str:
    path = arguments.path
    data = await _load_text(assignment.sandbox, path)
    _require_same_encoding(arguments, data)
    old_lines = _lines(await _with_real_values(assignment, arguments.old, path, data))
    new_lines = _lines(await _with_real_values(assignment, arguments.new, path, data))
    old, usual_ending = re.compile(_LINE_END.pattern.join(map(re.escape, old_lines))), _ending(data)
    edited, matches = old.subn(lambda found: _replacement(found[0], new_lines, usual_ending), data)
    if not matches:
        raise ToolError(f"That text is not in {path}. Read the file, and copy the text exactly.")
    if matches > 1 and not arguments.everywhere:
        raise ToolError(f"That text is in {path} {matches} times. Give more of it, or set everywhere.")
    await _require_whole_secrets(arguments, assignment, data, matches)
    await _save(assignment.sandbox, path, edited, data)
    return f"Replaced {count(matches, 'occurrence')} in {path}."


def _require_same_encoding(arguments: EditArguments, data: bytes) -> None:
    """The encoding of a file that is not UTF-8 is unknown, so only ASCII can safely be added to it."""
    try:
        data.decode()
    except UnicodeDecodeError:
        added = set(arguments.new) - set(arguments.old)
        if "\ufffd" in arguments.old or not "".join(added).isascii():
            raise ToolError(
                f"{arguments.path} is not UTF-8, and read shows \ufffd for the bytes that it cannot decode. "
                "Use only ASCII in old and new, or change the file with a command that knows its encoding."
            ) from None


async def _require_whole_secrets(
    arguments: EditArguments, assignment: Assignment, data: bytes, matches: int
) -> None:
    """A match inside a hidden value would change text that the model cannot see."""
    visible = await _hidden_text(assignment.run.secrets.unrecorded(), assignment, arguments.path, data)
    old, visible = arguments.old.replace("\r\n", "\n"), visible.replace("\r\n", "\n")
    if not PLACEHOLDER_NAME.search(visible) or PLACEHOLDER_NAME.search(old):
        return
    if PLACEHOLDER_NAME.sub("\0", visible).count(old) < matches:
        raise ToolError(
            f"That would change part of a secret in {arguments.path}. Read the file, and give text "
            "outside the placeholders, or a whole placeholder."
        )


def _replacement(matched: bytes, new_lines: list[bytes], usual_ending: bytes) -> bytes:
    """Join the new lines. Where the matched text mixes line endings, each unchanged line keeps its own."""
    old_endings = _LINE_END.findall(matched)
    endings = [_ending(matched) if old_endings else usual_ending] * (len(new_lines) - 1)
    if len(set(old_endings)) > 1:
        matcher = SequenceMatcher(None, _LINE_END.split(matched)[:-1], new_lines[:-1])
        for old_start, new_start, size in matcher.get_matching_blocks():
            endings[new_start : new_start + size] = old_endings[old_start : old_start + size]
    return b"".join(line + ending for line, ending in zip(new_lines, [*endings, b""], strict=True))


async def _write(arguments: WriteArguments, assignment: Assignment) -> str:
    path = arguments.path
    before = await _load(assignment.sandbox, path) or b""
    content = await _with_real_values(assignment, arguments.content, path, before)
    if problem := await trio.to_thread.run_sync(
        overwrite_problem, assignment, path, before, arguments.content
    ):
        raise ToolError(f"{path} was not replaced: {problem}")
    data = content.encode(errors="surrogateescape")
    if _ending(before) == b"\r\n":
        data = b"\r\n".join(_lines(content))
    if before.startswith(codecs.BOM_UTF8):
        data = codecs.BOM_UTF8 + data.removeprefix(codecs.BOM_UTF8)
    await _save(assignment.sandbox, path, data, before)
    wrote = f"Wrote {len(data):,} bytes to {path}."
    if data != before and (old := unread_text(assignment, path, before)) is not None:
        return f"{wrote} You had not read the file. Put back whatever is still needed of its old text:\n{old}"
    return wrote


READING_TOOLS = reading_tools({"workspace": _WorkspaceFiles()})
EDIT = Tool("edit", EditArguments, _edit)
WRITE = Tool("write", WriteArguments, _write)


async def _hidden_text(secrets: SecretFilter, assignment: Assignment, path: str, data: bytes) -> str:
    whole, root = assignment.sandbox.cwd / path, assignment.sandbox.cwd
    name = whole.relative_to(root) if whole.is_relative_to(root) else whole
    return await trio.to_thread.run_sync(secrets.hide_file, name, data.decode("utf-8-sig", errors="replace"))


async def _with_real_values(assignment: Assignment, text: str, path: str, data: bytes) -> str:
    """Return the text for a file that now holds `data`. Raises `ToolError` for another file's placeholder."""
    content = data.decode("utf-8-sig", errors="surrogateescape")
    try:
        return await trio.to_thread.run_sync(assignment.run.secrets.restore, text, path, content)
    except ForeignPlaceholder as placeholder:
        raise ToolError(
            f"Nothing was written. {placeholder} stands for a secret that {path} does not hold, and a secret "
            "is not copied between files. Leave it out, and tell the user what they have to put there."
        ) from None


def _hide_matches(secrets: SecretFilter, output: str) -> str:
    """Hide each file's matches by the rule for that file. Grep has put a NUL after each path."""
    rows = (row.rpartition("\0") for row in output.replace("\r\n", "\n").split("\n"))
    shown = []
    for path, group in groupby(rows, key=lambda row: row[0]):
        name, matches = path.removeprefix("./"), [row[2] for row in group]
        if is_secret_file(name):
            parts = (match.partition(":") for match in matches)
            matches = [f"{number}:{secrets.hide_file(name, line)}" for number, _, line in parts]
        else:
            matches = secrets.hide("\n".join(matches), name or "a search", numbered=True).split("\n")
        shown += [f"{name}:{match}" if path else match for match in matches]
    return "\n".join(shown)


def _lines(text: str) -> list[bytes]:
    return _LINE_END.split(text.encode(errors="surrogateescape"))


def _ending(data: bytes) -> bytes:
    """The line ending that most of the lines have."""
    return b"\r\n" if 2 * data.count(b"\r\n") > data.count(b"\n") else b"\n"


async def _load(sandbox: Sandbox, path: str) -> bytes | None:
    argv = checked_argv(["sh", "-c", _LOAD, "sh", path])
    done = await sandbox.run(argv, timeout=_SECONDS, max_output=MAX_FILE_BYTES)
    if done.limit == "output":
        raise ToolError(f"{path} is over {MAX_FILE_BYTES >> 20} MB. Use search or bash on it.")
    if done.exit_code == _MISSING:
        return None
    if done.exit_code == _FOLDER:
        raise _IsFolder(f"{path} is a folder.")
    _require_success(done, f"{path} cannot be read")
    return done.stdout


async def _load_text(sandbox: Sandbox, path: str) -> bytes:
    data = await _load(sandbox, path)
    if data is None:
        raise ToolError(f"There is no file {path}.")
    if b"\0" in data:
        raise ToolError(f"{path} is not a text file.")
    return data


async def _save(sandbox: Sandbox, path: str, data: bytes, before: bytes) -> None:
    """Write in place, which keeps the file's mode, owner and links."""
    argv = checked_argv(["sh", "-c", _SAVE, "sh", path])
    # A cancel between emptying the file and filling it would lose what it held. So would a full disk.
    with trio.CancelScope(shield=True):
        done = await sandbox.run(argv, stdin=data, timeout=_SECONDS)
        if before and not done.ok:
            await sandbox.run(argv, stdin=before, timeout=_SECONDS)
    _require_success(done, f"{path} cannot be written")


def _require_success(done: Completed, failure: str) -> None:
    if not done.ok:
        cause = f"it {done.limit_message}" if done.limit else done.stderr.decode(errors="replace").strip()
        raise ToolError(f"{failure}: {cause}")
