"""The history that a single agent keeps from one run to the next."""

import json
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar, get_args

from moot.errors import UsageError
from moot.requests import Request
from moot.state.store import RunStore
from moot_actors.agent.history import History, as_json, history_from
from moot_actors.calls.context import RunContext
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import RefusalStatus, RunResult
from moot_records import storable

REPORTS_KEPT = 3
_STEP = Step("run", "conversation")

R = TypeVar("R", bound=Request)


class Conversation:
    """Pass one to several calls of `runtime.run`, and each continues from the previous one."""

    def __init__(self) -> None:
        self.history = History()
        self.private = False
        """Whether a turn was local-only. Later turns would repeat its text, so they are local-only too."""
        self._busy = False
        self._unread: deque[tuple[RunResult, bool]] = deque(maxlen=REPORTS_KEPT)

    def witness(self, result: RunResult, *, private: bool) -> None:
        """Keep a council's or an arena's result, so that the agent's next turn can refer to it."""
        self._unread.append((result, private))

    def take_unread(self) -> list[RunResult]:
        """Return the results kept since the last turn. A local-only result goes only to a local-only turn."""
        results = [result for result, private in self._unread if self.private or not private]
        self._unread.clear()
        return results

    def admit(self, request: R) -> R:
        """Return the request, made local-only if this conversation is."""
        return request.model_copy(update={"local_only": True}) if self.private else request

    async def keep(self, run: RunContext) -> None:
        """Store the conversation with the run of its latest turn, for `moot run --continue`."""
        await run.keep_paid(
            _STEP, f'{{"private": {json.dumps(self.private)}, "history": {as_json(self.history)}}}'
        )

    @contextmanager
    def turn(self, *, private: bool) -> Iterator[None]:
        # The second case means that a private turn ran between this turn's `admit` and its start.
        if self._busy or (self.private and not private):
            raise UsageError("A conversation takes one turn at a time. Wait for the last, or start another.")
        self._busy, self.private = True, private
        try:
            yield
        finally:
            self._busy = False


@dataclass
class Inbox:
    """The messages that are sent to an agent while it works."""

    unread: deque[str] = field(default_factory=deque)
    is_closed: bool = False

    def add(self, text: str) -> None:
        if not isinstance(text, str) or not text.strip():
            raise UsageError("The message is empty, or is not text.")
        if self.is_closed:
            raise UsageError("The agent has finished. To say more, run it again with the same conversation.")
        self.unread.append(storable(text))

    def take_all(self) -> str:
        text = "\n\n".join(self.unread)
        self.unread.clear()
        return text


async def stored_conversation(store: RunStore, project: Path, name: str) -> Conversation:
    """`name` is an agent's run, or `last` for the project's last one that began. Raises `UsageError`."""
    if name == "last":
        entries = [each for each in await store.entries(project) if each.tool == "run"]
    else:
        entries = [await store.find(name)]
    for entry in entries:
        if kept := await store.step(entry.run_id, _STEP):
            conversation, fields = Conversation(), json.loads(kept)
            conversation.history, conversation.private = history_from(fields["history"]), fields["private"]
            return conversation
        if entry.status not in get_args(RefusalStatus):
            raise UsageError(f"Run {entry.run_id} is {entry.status}, and left no conversation to continue.")
    raise UsageError("No agent has run in this project, so there is no conversation to continue.")
