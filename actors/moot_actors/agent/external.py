"""Tools that run outside the sandbox: a host program's functions, and those of MCP servers.

Their effects outlast a crash, unlike edits in a worktree. So a resumed run gets the stored result of each
finished call, and does not make the call again.
"""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from moot_actors.agent.assignment import TurnContext
from moot_actors.agent.history import result_limit
from moot_actors.agent.tool import AnyTool, RawArguments, Tool, ToolError, clip
from moot_actors.calls.model import ToolSpec
from moot_actors.kernel.journal import Step
from moot_actors.kernel.supervision import describe_crash
from moot_records import Record, storable

logger = logging.getLogger("moot")

AskUser = Callable[[str, list[str]], Awaitable[bool]]
"""Takes a question and the lines to show with it."""

NOT_ALLOWED = "The user did not allow this. Do not try it another way; say what you would have done."


class _FinishedCall(Record):
    text: str
    is_error: bool = False


@dataclass(frozen=True, kw_only=True)
class ExternalTool:
    """Make one for each run, since it counts that run's calls."""

    spec: ToolSpec
    call: Callable[[dict[str, Any]], Awaitable[str]]
    ask: AskUser
    parse: Callable[[dict[str, Any]], dict[str, Any]] = dict
    """Turns the model's JSON into the arguments of `call`, or raises `MalformedCall`."""
    requires_approval: Callable[[dict[str, Any]], bool]
    how_to_allow: str = ""
    """A sentence for the note on a call that was not approved."""
    _calls: Counter[str] = field(default_factory=Counter, init=False)

    def as_tool(self) -> AnyTool:
        return Tool(self.spec.name, RawArguments, self._use, self.spec)

    async def _use(self, given: RawArguments, context: TurnContext) -> str:
        arguments = self.parse(given.values)
        step = self._journal_key(given, context.step)
        finished = await context.run.once(step, _FinishedCall, lambda: self._call(given, arguments, context))
        if finished.is_error:
            raise ToolError(finished.text)
        return finished.text

    def _journal_key(self, given: RawArguments, step: Step) -> Step:
        """The conversation is not part of it, since a resumed one may take another way to the same call."""
        call = json.dumps([step.key, self.spec.name, given.values], sort_keys=True)
        digest = hashlib.sha256(call.encode()).hexdigest()[:16]
        self._calls[digest] += 1
        return Step(digest, "tool", self._calls[digest])

    async def _call(
        self, given: RawArguments, arguments: dict[str, Any], context: TurnContext
    ) -> _FinishedCall:
        await self._require_approval(given, arguments, context)
        try:
            text, is_error = await self.call(arguments), False
        except ToolError as error:
            text, is_error = str(error), True
        except Exception as error:
            logger.debug("the tool %s raised", self.spec.name, exc_info=True)
            text, is_error = describe_crash(error), True
        hidden = context.run.secrets.hide_output(storable(text), f"the result of the tool {self.spec.name}")
        return _FinishedCall(text=clip(hidden, result_limit(context.member) - 100), is_error=is_error)

    async def _require_approval(
        self, given: RawArguments, arguments: dict[str, Any], context: TurnContext
    ) -> None:
        seat, name = context.step.seat, self.spec.name
        details = [f"{json.dumps(key)[1:-1]}: {json.dumps(value)}" for key, value in given.values.items()]
        try:
            if not self.requires_approval(arguments):
                return
            with context.deadline.paused():
                if await self.ask(f"May {seat} call {name}?", details):
                    return
            why = self.how_to_allow
        except Exception as error:
            why = f"Asking for approval raised {describe_crash(error)}"
        context.run.note(f"{seat} was not given permission to call {name}. {why}".rstrip())
        raise ToolError(NOT_ALLOWED)
