"""The tools that read and change files.

Every access is a command in the sandbox, so a link or an absolute path reaches only what the sandbox shows.
The model reads and writes plain LF text; a file keeps its own line endings and byte-order mark.
It reads placeholders for secrets; a file keeps their values.
"""

import codecs
import re
from functools import partial
from itertools import groupby

import trio
from pydantic import Field

from moot_actors.agent.assignment import Assignment
from moot_actors.agent.reading import (
    MAX_MATCH_CHARACTERS,
    FileArguments,
    Folder,
    Found,
    SearchArguments,
    reading_tools,
    split_lines,
)
from moot_actors.agent.secrets import hide_file, with_real_values
from moot_actors.agent.shell import hidden_output, passable, run_for_output
from moot_actors.agent.tool import Tool, ToolError, clip
from moot_sandbox.confinement.process import Completed
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.secrets.filter import SecretFilter
from moot_sandbox.secrets.names import is_secret_file

MAX_FILE_BYTES = 8 << 20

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
    """Create a file, or replace all of one. Missing folders are made."""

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
        return split_lines(await hide_file(assignment, path, data)) if data else []

    async def search(self, arguments: SearchArguments, assignment: Assignment) -> Found:
        argv = ["grep", "-rnHIE", "--null", "-D", "skip"]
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
    data = await _load_text(assignment.sandbox, arguments.path)
    old_lines = _lines(await with_real_values(assignment, arguments.old, arguments.path, data))
    new_lines = _lines(await with_real_values(assignment, arguments.new, arguments.path, data))
    old = re.compile(rb"\r?\n".join(map(re.escape, old_lines)))
    edited, count = old.subn(
        lambda found: _ending(found[0] if b"\n" in found[0] else data).join(new_lines), data
    )
    if not count:
        raise ToolError(f"That text is not in {arguments.path}. Read the file, and copy the text exactly.")
    if count > 1 and not arguments.everywhere:
        raise ToolError(
            f"That text is in {arguments.path} {count} times. Give more of it, or set everywhere."
        )
    await _save(assignment.sandbox, arguments.path, edited)
    return f"Replaced {count} occurrence{'s' * (count > 1)} in {arguments.path}."


async def _write(arguments: WriteArguments, assignment: Assignment) -> str:
    before = await _load(assignment.sandbox, arguments.path) or b""
    content = await with_real_values(assignment, arguments.content, arguments.path, before)
    data = content.encode(errors="surrogateescape")
    if _ending(before) == b"\r\n":
        data = b"\r\n".join(_lines(content))
    if before.startswith(codecs.BOM_UTF8):
        data = codecs.BOM_UTF8 + data.removeprefix(codecs.BOM_UTF8)
    await _save(assignment.sandbox, arguments.path, data)
    return f"Wrote {len(data):,} bytes to {arguments.path}."


READING_TOOLS = reading_tools({"workspace": _WorkspaceFiles()})
EDIT = Tool("edit", EditArguments, _edit)
WRITE = Tool("write", WriteArguments, _write)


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
    return re.split(rb"\r?\n", text.encode(errors="surrogateescape"))


def _ending(data: bytes) -> bytes:
    """The line ending that most of the lines have."""
    return b"\r\n" if 2 * data.count(b"\r\n") > data.count(b"\n") else b"\n"


async def _load(sandbox: Sandbox, path: str) -> bytes | None:
    argv = passable(["sh", "-c", _LOAD, "sh", path])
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


async def _save(sandbox: Sandbox, path: str, data: bytes) -> None:
    # A cancel between emptying the file and filling it would lose what it held.
    with trio.CancelScope(shield=True):
        done = await sandbox.run(passable(["sh", "-c", _SAVE, "sh", path]), stdin=data, timeout=_SECONDS)
    _require_success(done, f"{path} cannot be written")


def _require_success(done: Completed, failure: str) -> None:
    if not done.ok:
        cause = f"it {done.limit_message}" if done.limit else done.stderr.decode(errors="replace").strip()
        raise ToolError(f"{failure}: {cause}")
