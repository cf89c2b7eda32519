"""What stands between the agent and a change to the user's folder."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from moot.agent.protection import Protection
from moot_actors.agent.assignment import Assignment
from moot_actors.agent.files import Editing, OneFile, Writing
from moot_actors.agent.shell import passable
from moot_actors.agent.tool import AnyTool, Arguments, ToolError

_OTHER_BREAKS = re.compile(r"\r(?!\n)|[\v\f\x1c-\x1e\x85\u2028\u2029]")

AskUser = Callable[[str, list[str]], Awaitable[bool]]
"""Given a question and the lines that it is about."""


@dataclass(frozen=True)
class Guard:
    protection: Protection
    ask: AskUser | None
    """None when the agent is autonomous."""


class Guarded:
    """A tool that writes or runs commands, under the guard's rules."""

    def __init__(self, tool: AnyTool, guard: Guard) -> None:
        self.name = tool.name
        self.arguments = tool.arguments
        self._tool = tool
        self._guard = guard

    async def use(self, arguments: Arguments, assignment: Assignment) -> str:
        protection = self._guard.protection
        if isinstance(arguments, OneFile) and protection.covers(*passable([arguments.path])):
            raise ToolError(f"{arguments.path} is protected. Ask the user to make this change.")
        if self._guard.ask:
            await get_leave(self._guard.ask, assignment, *_describe(arguments))
        undone: list[str] = []

        def tell(message: str) -> None:
            undone.append(message)
            assignment.run.note(message)

        with protection.restoring(tell):
            output = await self._tool.use(arguments, assignment)
        if undone:
            raise ToolError(f"{output}\n{' '.join(undone)} Ask the user to make this change.")
        return output


async def get_leave(ask: AskUser, assignment: Assignment, action: str, details: list[str]) -> None:
    """Raises `ToolError` unless the user agrees. The clock stops while they think."""
    with assignment.deadline.paused():
        if await ask(f"May the agent {action}?", details):
            return
    assignment.run.note(f"The agent was not given permission to {action}.")
    raise ToolError("The user did not allow this. Do not try it another way; say what you would have done.")


def _describe(arguments: Arguments) -> tuple[str, list[str]]:
    match arguments:
        case Editing(path=path, old=old, new=new, everywhere=everywhere):
            return f"edit {path}{' at every match' * everywhere}", _marked("-", old) + _marked("+", new)
        case Writing(path=path, content=content):
            return f"write {path}", _marked("+", content)
        case _:
            return "run a command", _marked("$", arguments.summary)


def _marked(mark: str, text: str) -> list[str]:
    """Lines end where a shell ends them. Any other break is spelled out, or it could pass for a new line."""
    spelled = _OTHER_BREAKS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    return [f"{mark} {line}" for line in spelled.splitlines()]
