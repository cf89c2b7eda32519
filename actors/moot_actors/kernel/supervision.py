"""The actor kernel: one task and one mailbox a seat, and failures that arrive as messages."""

import logging
import math
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from types import TracebackType
from typing import Generic, Self, TypeVar

import trio

logger = logging.getLogger("moot")

Ask = TypeVar("Ask")
Answer = TypeVar("Answer")


class Setback(Exception):
    """An expected failure, such as a lost machine, and not a bug. Users see only its message."""


@dataclass(frozen=True)
class Crashed:
    """The actor raised. It has been restarted, and can be asked again."""

    cause: str
    is_setback: bool = False

    @property
    def error(self) -> str:
        """For the member's outcome."""
        return self.cause if self.is_setback else f"crashed: {self.cause}"


@dataclass(frozen=True)
class Interrupted:
    """The coordinator interrupted the actor before it answered."""


@dataclass(frozen=True)
class Report(Generic[Answer]):
    actor: str
    outcome: Answer | Crashed | Interrupted


def describe_crash(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}"


class Supervisor(Generic[Ask, Answer]):
    """A coordinator's children. Each ask brings exactly one report; leaving the block cancels them all."""

    def __init__(self) -> None:
        # Never holds more than one report an actor, since a busy actor cannot be asked.
        self._to_inbox, self._inbox = trio.open_memory_channel[Report[Answer]](math.inf)
        self._mailboxes: dict[str, trio.MemorySendChannel[tuple[Ask, trio.CancelScope]]] = {}
        self._busy: dict[str, trio.CancelScope] = {}

    async def __aenter__(self) -> Self:
        self._nursery_manager = trio.open_nursery()
        self._nursery = await self._nursery_manager.__aenter__()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool | None:
        self._nursery.cancel_scope.cancel()
        return await self._nursery_manager.__aexit__(kind, error, traceback)

    def __contains__(self, actor: str) -> bool:
        return actor in self._mailboxes

    @property
    def busy(self) -> Iterator[str]:
        """The actors whose report has not been received yet."""
        return iter(list(self._busy))

    @property
    def idle(self) -> bool:
        return not self._busy

    def spawn(self, actor: str, behaviour: Callable[[Ask], Awaitable[Answer]]) -> None:
        self._mailboxes[actor], mailbox = trio.open_memory_channel[tuple[Ask, trio.CancelScope]](1)
        self._nursery.start_soon(self._live, actor, behaviour, mailbox, name=actor)

    def ask(self, actor: str, message: Ask) -> None:
        if actor in self._busy:
            raise RuntimeError(f"{actor} has not answered its last message")
        self._busy[actor] = scope = trio.CancelScope()
        self._mailboxes[actor].send_nowait((message, scope))

    def interrupt(self, actor: str) -> None:
        """Cancel what one actor is doing. Its report still comes."""
        if actor in self._busy:
            self._busy[actor].cancel()

    async def receive(self) -> Report[Answer]:
        report = await self._inbox.receive()
        del self._busy[report.actor]
        return report

    def unread(self) -> Iterator[Report[Answer]]:
        """The reports that came in as the coordinator was cancelled. Read them after leaving the block."""
        while self._inbox.statistics().current_buffer_used:
            yield self._inbox.receive_nowait()

    async def _live(
        self,
        actor: str,
        behaviour: Callable[[Ask], Awaitable[Answer]],
        mailbox: trio.MemoryReceiveChannel[tuple[Ask, trio.CancelScope]],
    ) -> None:
        async for message, scope in mailbox:
            outcome: Answer | Crashed | Interrupted = Interrupted()
            try:
                with scope:
                    outcome = await behaviour(message)
            except Setback as error:
                outcome = Crashed(str(error), is_setback=True)
            except Exception as error:
                logger.debug("%s crashed", actor, exc_info=True)
                outcome = Crashed(describe_crash(error))
            self._to_inbox.send_nowait(Report(actor, outcome))
