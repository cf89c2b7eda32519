"""Keeping secrets out of what the tools return, and placeholders out of what they write."""

import re
from collections.abc import Mapping
from pathlib import Path

import trio

from moot_actors.agent.assignment import Assignment
from moot_actors.agent.tool import ToolError
from moot_sandbox.secrets.filter import PLACEHOLDER_NAME, ForeignPlaceholder
from moot_sandbox.secrets.names import is_secret_file
from moot_sandbox.secrets.private_keys import may_hold_key_line
from moot_sandbox.secrets.project import NOT_SEARCHED

_SECONDS = 30
_MOST_BYTES = 1 << 20
_MOST_NAMED_FILES = 8
_WORD = re.compile(r"""[^\s"'`<>|;&()=:]+""")
_LOAD = 'case $1 in "~/"*) set -- "$HOME/${1#??}";; esac; [ -f "$1" ] && exec cat <"$1"'


async def named_secret_files(assignment: Assignment, command: str) -> dict[str, str]:
    """Return the text of each secret file that a command names. It may be new, or lie outside the project."""
    named = [word for word in dict.fromkeys(_WORD.findall(command)) if is_secret_file(word)]
    texts = {}
    for path in named[:_MOST_NAMED_FILES]:
        argv = ["sh", "-c", _LOAD, "sh", path]
        done = await assignment.sandbox.run(argv, timeout=_SECONDS, max_output=_MOST_BYTES)
        if b"\0" not in done.stdout:
            texts[path] = done.stdout.decode(errors="replace")
    return texts


def hide_command_output(assignment: Assignment, secret_files: Mapping[str, str], output: str) -> str:
    """Hide the secrets in the output, and every value in the lines that it repeats from `secret_files`."""
    secrets, lines = assignment.run.secrets, output.split("\n")
    for path, text in secret_files.items():
        secrets.known.add_file(text)
        if set(lines).intersection(line for line in text.split("\n") if line.strip()):
            hidden = dict(zip(text.split("\n"), secrets.hide_file(path, text).split("\n"), strict=True))
            lines = [hidden.get(line, line) for line in lines]
    return secrets.hide_output("\n".join(lines), f"the output of a command of {assignment.step.seat}")


async def learn_private_keys(assignment: Assignment, output: str) -> None:
    """Learn the workspace's private keys, once, when some output may hold a line from the middle of one."""
    known, sandbox = assignment.run.secrets.known, assignment.sandbox
    if sandbox.cwd in known.searched or not may_hold_key_line(output):
        return
    skipped = [f"--exclude-dir={folder}" for folder in NOT_SEARCHED]
    argv = ["grep", "-rhIs", "-D", "skip", "-A", "200", *skipped, "-e", "BEGIN [A-Z0-9 ]*PRIVATE KEY", "."]
    done = await sandbox.run(argv, timeout=_SECONDS)
    await trio.to_thread.run_sync(known.add_private_keys, done.stdout.decode(errors="replace"))
    known.searched.add(sandbox.cwd)


async def hide_file(assignment: Assignment, path: str, data: bytes) -> str:
    text = data.decode("utf-8-sig", errors="replace")
    return await trio.to_thread.run_sync(assignment.run.secrets.hide_file, _shown(assignment, path), text)


async def with_real_values(assignment: Assignment, text: str, path: str, data: bytes) -> str:
    """Return the text for a file that now holds `data`. Raises `ToolError` for another file's placeholder."""
    content = data.decode("utf-8-sig", errors="surrogateescape")
    try:
        return await trio.to_thread.run_sync(assignment.run.secrets.restore, text, path, content)
    except ForeignPlaceholder as placeholder:
        raise ToolError(
            f"Nothing was written. {placeholder} stands for a secret that {path} does not hold, and a secret "
            "is not copied between files. Leave it out, and tell the user what they have to put there."
        ) from None


def refuse_placeholders(command: str) -> None:
    if found := PLACEHOLDER_NAME.search(command):
        raise ToolError(
            f"Not run. [{found[0]}] stands for a secret, and a command would take it for the value. "
            "To change a file that holds a secret, use edit or write, which keep the real value."
        )


def _shown(assignment: Assignment, path: str) -> Path:
    whole, root = assignment.sandbox.cwd / path, assignment.sandbox.cwd
    return whole.relative_to(root) if whole.is_relative_to(root) else whole
