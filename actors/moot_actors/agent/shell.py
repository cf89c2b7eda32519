"""The `bash` tool, and the running of any tool's command in the sandbox."""

from collections.abc import Sequence

from pydantic import Field

from moot_actors.agent.assignment import Assignment
from moot_actors.agent.tool import Arguments, ToolError
from moot_actors.agent.window import output_room
from moot_sandbox.confinement.process import Completed

# The kernel takes at most 128 KiB in one argument.
_MAX_ARGUMENT_BYTES = 120_000


class Command(Arguments):
    """Run a command with bash, in the workspace. Every call is a new shell without input, and whatever it
    started ends with it. Of long output, the start and the end are returned."""

    command: str = Field(min_length=1)
    timeout_seconds: int = Field(default=300, gt=0, le=3600)
    """300 unless given."""

    @property
    def summary(self) -> str:
        return self.command


class Bash:
    name = "bash"
    arguments = Command

    async def use(self, arguments: Command, assignment: Assignment) -> str:
        done = await run_for_output(assignment, ["bash", "-c", arguments.command], arguments.timeout_seconds)
        output = done.stdout.decode(errors="replace")
        if done.limit == "memory":
            assignment.run.note(f"A command of {assignment.step.seat} {done.limit_message}.")
        if not done.ok:
            ending = f"The command {done.limit_message}." if done.limit else f"Exit code {done.exit_code}."
            raise ToolError(f"{output}\n[{ending}]".lstrip())
        return output or "[No output. Exit code 0.]"


async def run_for_output(assignment: Assignment, argv: Sequence[str], seconds: float) -> Completed:
    """Both streams come as one, cut to what the model has room for."""
    return await assignment.sandbox.run(
        passable(argv), timeout=seconds, keep=output_room(assignment.member) - 200, merge_stderr=True
    )


def passable(argv: Sequence[str]) -> Sequence[str]:
    """Raises `ToolError` for what no program can be given as an argument."""
    if any("\0" in word for word in argv):
        raise ToolError("A command, path or pattern cannot hold a NUL character.")
    if any(len(word.encode()) > _MAX_ARGUMENT_BYTES for word in argv):
        raise ToolError(f"That is over {_MAX_ARGUMENT_BYTES:,} bytes. Put long text in a file with `write`.")
    return argv
