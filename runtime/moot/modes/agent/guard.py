"""Asking permission for each change that the agent makes, and making sure that it can be undone."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from moot.modes.agent.recorder import Recorder
from moot.modes.agent.workspace import AgentWorkspace
from moot_actors.agent.assignment import Assignment
from moot_actors.agent.external import NOT_ALLOWED, AskUser
from moot_actors.agent.files import EditArguments, WriteArguments
from moot_actors.agent.reading import FileArguments
from moot_actors.agent.shell import checked_argv
from moot_actors.agent.tool import AnyTool, Arguments, ToolError

_OTHER_BREAKS = re.compile(r"\r(?!\n)|[\v\f\x1c-\x1e\x85\u2028\u2029]")


@dataclass
class Guard:
    workspace: AgentWorkspace
    recorder: Recorder
    ask: AskUser | None
    """None when the agent is autonomous."""
    has_user: bool
    """False if it is known that no one can answer."""
    allowed: int = 0
    refused: int = 0

    @property
    def blocked(self) -> str | None:
        """Why the agent could not work, if it asked for permission and never got any."""
        if self.allowed or not self.refused:
            return None
        if self.has_user:
            return "The agent needed permission to write or run a command, and none was given."
        return (
            "The agent needed permission to write or run a command, and no one could be asked. "
            'Run it in a terminal, or set "autonomous": true in the config.'
        )

    async def permit(self, assignment: Assignment, action: str, details: list[str]) -> None:
        """Raises `ToolError` unless the agent is autonomous or the user agrees."""
        if self.ask is None:
            return
        try:
            await request_permission(self.ask, assignment, action, details)
        except ToolError:
            self.refused += 1
            raise
        self.allowed += 1

    @asynccontextmanager
    async def changing(
        self, assignment: Assignment, tell: Callable[[str], None], target: str | None = None
    ) -> AsyncIterator[Assignment]:
        """Yield the assignment for one step, restricted so that its changes are recorded.

        `tell` is called for each protected path that was restored. Raises `ModelError` if no checkpoint can
        be made.
        """
        protection = self.workspace.protection
        is_read_only = self.workspace.isolation.mode == "read-only"
        async with nullcontext() if is_read_only else self.recorder.step(target):
            if uncopied := self.recorder.read_only:
                wider = replace(protection, others=(*protection.others, *uncopied))
                sandbox = replace(self.workspace, protection=wider).sandbox(assignment.sandbox.scratch)
                assignment = replace(assignment, sandbox=sandbox)
            with protection.restoring(tell):
                yield assignment

    def guarded(self, tool: AnyTool) -> AnyTool:
        """Wrap a tool that writes or runs commands, so that it asks first and can be undone."""
        return replace(tool, use=partial(self._use, tool))

    async def _use(self, tool: AnyTool, arguments: Arguments, assignment: Assignment) -> str:
        target = arguments.path if isinstance(arguments, FileArguments) else None
        if target is not None and self.workspace.protection.covers(*checked_argv([target])):
            raise ToolError(f"{target} is protected. Ask the user to make this change.")
        await self.permit(assignment, *_describe(arguments))
        undone: list[str] = []

        def tell(message: str) -> None:
            undone.append(message)
            assignment.run.note(message)

        async with self.changing(assignment, tell, target) as guarded:
            output = await tool.use(arguments, guarded)
        if undone:
            raise ToolError(f"{output}\n{' '.join(undone)} Ask the user to make this change.")
        return output


async def request_permission(ask: AskUser, assignment: Assignment, action: str, details: list[str]) -> None:
    """Raises `ToolError` unless the user agrees. The deadline is paused while they decide."""
    with assignment.deadline.paused():
        if await ask(f"May the agent {action}?", details):
            return
    assignment.run.note(f"The agent was not given permission to {action}.")
    raise ToolError(NOT_ALLOWED)


def _describe(arguments: Arguments) -> tuple[str, list[str]]:
    match arguments:
        case EditArguments(path=path, old=old, new=new, everywhere=everywhere):
            action = f"edit {path} at every match" if everywhere else f"edit {path}"
            return action, _marked("-", old) + _marked("+", new)
        case WriteArguments(path=path, content=content):
            return f"write {path}", _marked("+", content)
        case _:
            return "run a command", _marked("$", arguments.summary)


def _marked(mark: str, text: str) -> list[str]:
    """Split lines where a shell does. Escape any other line break, or it could fake a new line."""
    spelled = _OTHER_BREAKS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    return [f"{mark} {line}" for line in spelled.splitlines()]
