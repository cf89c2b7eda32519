"""What a single agent remembers from one run to the next."""

import json
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar, get_args

from moot.errors import UsageError
from moot.requests import BaseRequest
from moot.state.store import RunStore
from moot_actors.agent.history import History, as_json, history_from
from moot_actors.calls.context import RunContext
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import RefusalStatus, RunResult

REPORTS_KEPT = 3
_STEP = Step("run", "conversation")

R = TypeVar("R", bound=BaseRequest)


class Conversation:
    """Pass one to several calls of `runtime.run`, and each goes on from the last."""

    def __init__(self) -> None:
        self.history = History()
        self.private = False
        """Whether a turn was local-only. Later turns would repeat its text, so they are local-only too."""
        self._busy = False
        self._unread: deque[tuple[RunResult, bool]] = deque(maxlen=REPORTS_KEPT)

    def witness(self, result: RunResult, *, private: bool) -> None:
        """Keep a council's or an arena's result for the agent's next turn, which may speak of it."""
        self._unread.append((result, private))

    def take_unread(self) -> list[RunResult]:
        """Within a turn. Only one that is local-only gets the result of a local-only run."""
        results = [result for result, private in self._unread if self.private or not private]
        self._unread.clear()
        return results

    def admit(self, request: R) -> R:
        """The request as it must run in this conversation."""
        return request.model_copy(update={"local_only": True}) if self.private else request

    async def keep(self, run: RunContext) -> None:
        """Store it with the run that has just had its turn, for `moot run --continue`."""
        await run.keep_paid(
            _STEP, f'{{"private": {json.dumps(self.private)}, "history": {as_json(self.history)}}}'
        )

    @contextmanager
    def turn(self, *, private: bool) -> Iterator[None]:
        # The second can only be if a private turn came between this one's admission and its start.
        if self._busy or (self.private and not private):
            raise UsageError("A conversation takes one turn at a time. Wait for the last, or start another.")
        self._busy, self.private = True, private
        try:
            yield
        finally:
            self._busy = False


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
            raise UsageError(f"Run {entry.run_id} is {entry.status}, and left no conversation to go on with.")
    raise UsageError("No agent has run in this project, so there is no conversation to go on with.")
