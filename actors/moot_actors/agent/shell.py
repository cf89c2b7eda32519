"""The `bash` tool, and the running of any tool's command in the sandbox."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import trio
from pydantic import Field

from moot_actors.agent.assignment import Assignment
from moot_actors.agent.history import result_limit
from moot_actors.agent.secrets import (
    hide_command_output,
    learn_private_keys,
    named_secret_files,
    refuse_placeholders,
)
from moot_actors.agent.tool import Arguments, Tool, ToolError, clip
from moot_sandbox.confinement.process import Completed

# The kernel takes at most 128 KiB in one argument.
_MAX_ARGUMENT_BYTES = 120_000
# Far more than a model is shown, so that secrets are hidden whole before the output is cut.
_KEPT_BYTES = 256 << 10
_GAP = re.compile(r"\n\[\.\.\. ([\d,]+) bytes left out \.\.\.\]\n")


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
    refuse_placeholders(arguments.command)
    done = await run_for_output(assignment, ["bash", "-c", arguments.command], arguments.timeout_seconds)
    files = await named_secret_files(assignment, arguments.command)
    hidden, dropped = await hidden_output(assignment, done, partial(hide_command_output, assignment, files))
    output = clip(hidden, result_limit(assignment.member) - 200, dropped)
    if done.limit == "memory":
        assignment.run.note(f"A command of {assignment.step.seat} {done.limit_message}.")
    if not done.ok:
        ending = f"The command {done.limit_message}." if done.limit else f"Exit code {done.exit_code}."
        raise ToolError(f"{output}\n[{ending}]".lstrip())
    return output or "[No output. Exit code 0.]"


BASH = Tool("bash", BashArguments, _bash)


async def run_for_output(assignment: Assignment, argv: Sequence[str], seconds: float) -> Completed:
    """Both streams come as one. Only `hidden_output` makes them fit for a model."""
    return await assignment.sandbox.run(passable(argv), timeout=seconds, keep=_KEPT_BYTES, merge_stderr=True)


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
    await learn_private_keys(assignment, text)
    return await trio.to_thread.run_sync(hide, text), dropped


def _word_length(text: str) -> int:
    return len(re.split(r"\s", text[:4000], maxsplit=1)[0])


def passable(argv: Sequence[str]) -> Sequence[str]:
    """Raises `ToolError` for what no program can be given as an argument."""
    if any("\0" in word for word in argv):
        raise ToolError("A command, path or pattern cannot hold a NUL character.")
    if any(len(word.encode()) > _MAX_ARGUMENT_BYTES for word in argv):
        raise ToolError(f"That is over {_MAX_ARGUMENT_BYTES:,} bytes. Put long text in a file with `write`.")
    return argv
