"""A run's questions for the user, held until a call that waits for the run can ask them."""

from collections.abc import Iterator
from contextlib import contextmanager

import trio

from moot.faces.mcp.caller import Caller
from moot.runs.approval import ApprovalRequest, Approver, ask

# A run that waits for an answer holds a place in the queue.
MAX_ANSWER_SECONDS = 300


class Consent:
    """`approve` is the run's approver. `preapproval` is the host's own, which is what `--yes` gives."""

    def __init__(self, preapproval: Approver | None, *, can_ask: bool) -> None:
        self.declined = False
        """Whether the user said no, as opposed to nothing."""
        self._preapproval = preapproval
        self._can_ask = can_ask
        self._question: ApprovalRequest | None = None
        self._answered = trio.Event()
        self._answer: bool | None = None
        self._watches: set[trio.CancelScope] = set()

    @property
    def is_awaited(self) -> bool:
        return self._question is not None

    async def approve(self, request: ApprovalRequest) -> bool:
        if self._preapproval and await ask(self._preapproval, request):
            return True
        if not self._can_ask:
            return False
        self._answered, self._answer = trio.Event(), None
        self._set_question(request)
        try:
            with trio.move_on_after(MAX_ANSWER_SECONDS):
                await self._answered.wait()
        finally:
            self._set_question(None)
        self.declined = self._answer is False
        return bool(self._answer)

    async def ask_through(self, caller: Caller) -> None:
        """Ask what is waiting to be asked. If the call ends first, the question waits for the next."""
        while (question := self._question) and caller.can_ask:
            with self.until_changed():
                answer = await caller.ask(question)
                if question is self._question:
                    self._answer = answer
                    self._answered.set()
                    self._set_question(None)

    @contextmanager
    def until_changed(self) -> Iterator[None]:
        """Cuts its block short when a question comes or goes."""
        with trio.CancelScope() as watch:
            self._watches.add(watch)
            try:
                yield
            finally:
                self._watches.remove(watch)

    def _set_question(self, question: ApprovalRequest | None) -> None:
        self._question = question
        for watch in self._watches:
            watch.cancel()
