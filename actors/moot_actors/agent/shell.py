"""The `bash` tool: running a command in the sandbox, and hiding the secrets in its output."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import trio
from pydantic import Field

from moot_actors.agent.assignment import Assignment
from moot_actors.agent.history import result_limit
from moot_actors.agent.tool import Arguments, Tool, ToolError, clip
from moot_sandbox.confinement.process import Completed
from moot_sandbox.secrets.filter import PLACEHOLDER_NAME
from moot_sandbox.secrets.names import is_secret_file
from moot_sandbox.secrets.private_keys import may_hold_key_line
from moot_sandbox.secrets.project import NOT_SEARCHED

# The kernel takes at most 128 KiB in one argument.
_MAX_ARGUMENT_BYTES = 120_000
# Far more than a model is shown, so that secrets are hidden whole before the output is cut.
_KEPT_BYTES = 256 << 10
_GAP = re.compile(r"\n\[\.\.\. ([\d,]+) bytes left out \.\.\.\]\n")

_SECONDS = 30
_MAX_SECRET_FILE_BYTES = 1 << 20
_MAX_NAMED_FILES = 8
_WORD = re.compile(r"""[^\s"'`<>|;&()=:]+""")
_LOAD = 'case $1 in "~/"*) set -- "$HOME/${1#??}";; esac; [ -f "$1" ] && exec cat <"$1"'


class BashArguments(Arguments):
    """Run a command with bash, in the workspace. Every call is a new shell without input, and whatever it
    started ends with it. Of long output, the start and the end are returned."""

    command: str = Field(min_length=1)
    timeout_seconds: int = Field(default=300, gt=0, le=3600)
    """300 unless given."""

    @property
    def summary(self) -> str:
        return self.command


async def _bash(arguments: BashArguments, assignment: Assignment) -> str:
    _refuse_placeholders(arguments.command)
    done = await run_for_output(assignment, ["bash", "-c", arguments.command], arguments.timeout_seconds)
    files = await _named_secret_files(assignment, arguments.command)
    hidden, dropped = await hidden_output(assignment, done, partial(_hide_command_output, assignment, files))
    output = clip(hidden, result_limit(assignment.member) - 200, dropped)
    if done.limit == "memory":
        assignment.run.note(f"A command of {assignment.step.seat} {done.limit_message}.")
    if not done.ok:
        ending = f"The command {done.limit_message}." if done.limit else f"Exit code {done.exit_code}."
        raise ToolError(f"{output}\n[{ending}]".lstrip())
    return output or "[No output. Exit code 0.]"


BASH = Tool("bash", BashArguments, _bash)


async def run_for_output(assignment: Assignment, argv: Sequence[str], seconds: float) -> Completed:
    """Run a command with stderr merged into stdout. Pass the result to `hidden_output` before showing it."""
    return await assignment.sandbox.run(
        checked_argv(argv), timeout=seconds, keep=_KEPT_BYTES, merge_stderr=True
    )


async def hidden_output(
    assignment: Assignment, done: Completed, hide: Callable[[str], str]
) -> tuple[str, int]:
    """Return the output with its secrets hidden, and how many characters the sandbox dropped from it."""
    text, dropped = done.stdout.decode(errors="replace"), 0
    if len(done.stdout) > _KEPT_BYTES and (gap := _GAP.search(text)):
        # A word beside the gap may be half of a secret.
        head, tail = text[: gap.start()], text[gap.end() :]
        head, tail = head[: -_word_length(head[::-1]) or None], tail[_word_length(tail) :]
        dropped = int(gap[1].replace(",", "")) + len(text) - len(gap[0]) - len(head) - len(tail)
        text = f"{head}\n{tail}"
    await _learn_private_keys(assignment, text)
    return await trio.to_thread.run_sync(hide, text), dropped


def _word_length(text: str) -> int:
    return len(re.split(r"\s", text[:4000], maxsplit=1)[0])


def checked_argv(argv: Sequence[str]) -> Sequence[str]:
    """Return `argv`, or raise `ToolError` if the kernel would refuse it."""
    if any("\0" in word for word in argv):
        raise ToolError("A command, path or pattern cannot hold a NUL character.")
    if any(len(word.encode()) > _MAX_ARGUMENT_BYTES for word in argv):
        raise ToolError(f"That is over {_MAX_ARGUMENT_BYTES:,} bytes. Put long text in a file with `write`.")
    return argv


def _refuse_placeholders(command: str) -> None:
    if found := PLACEHOLDER_NAME.search(command):
        raise ToolError(
            f"Not run. [{found[0]}] stands for a secret, and a command would take it for the value. "
            "To change a file that holds a secret, use edit or write, which keep the real value."
        )


async def _named_secret_files(assignment: Assignment, command: str) -> dict[str, str]:
    """Return the text of each secret file that a command names. It may be new, or lie outside the project."""
    named = [word for word in dict.fromkeys(_WORD.findall(command)) if is_secret_file(word)]
    texts = {}
    for path in named[:_MAX_NAMED_FILES]:
        argv = ["sh", "-c", _LOAD, "sh", path]
        done = await assignment.sandbox.run(argv, timeout=_SECONDS, max_output=_MAX_SECRET_FILE_BYTES)
        if b"\0" not in done.stdout:
            texts[path] = done.stdout.decode(errors="replace")
    return texts


def _hide_command_output(assignment: Assignment, secret_files: Mapping[str, str], output: str) -> str:
    """Hide the secrets in the output, and every value in the lines that it repeats from `secret_files`."""
    secrets, lines = assignment.run.secrets, output.split("\n")
    for path, text in secret_files.items():
        secrets.known.add_file(text)
        if set(lines).intersection(line for line in text.split("\n") if line.strip()):
            hidden = dict(zip(text.split("\n"), secrets.hide_file(path, text).split("\n"), strict=True))
            lines = [hidden.get(line, line) for line in lines]
    return secrets.hide_output("\n".join(lines), f"the output of a command of {assignment.step.seat}")


async def _learn_private_keys(assignment: Assignment, output: str) -> None:
    """Learn the workspace's private keys, once, when some output may hold a line from the middle of one."""
    known, sandbox = assignment.run.secrets.known, assignment.sandbox
    if sandbox.cwd in known.searched or not may_hold_key_line(output):
        return
    skipped = [f"--exclude-dir={folder}" for folder in NOT_SEARCHED]
    argv = ["grep", "-rhIs", "-D", "skip", "-A", "200", *skipped, "-e", "BEGIN [A-Z0-9 ]*PRIVATE KEY", "."]
    done = await sandbox.run(argv, timeout=_SECONDS)
    await trio.to_thread.run_sync(known.add_private_keys, done.stdout.decode(errors="replace"))
    known.searched.add(sandbox.cwd)
