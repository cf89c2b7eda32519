"""Connects the screen, which runs on asyncio, to the runtime on its trio thread."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import trio

from moot.bridges.thread import RuntimeThread, when_done
from moot.errors import MootError
from moot.requests import Request
from moot.runs.approval import ApprovalRequest, Approver, approve_runs
from moot.runs.conversation import Conversation
from moot.runtime import Runtime
from moot_actors.kernel.events import Event, OnEvent
from moot_actors.kernel.results import RunResult

T = TypeVar("T")

RequestMaker = Callable[[Runtime], Awaitable[Request]]
"""Makes the request. It runs on the trio thread, where it may read files and call git."""


@dataclass(frozen=True)
class UserQuestion:
    request: ApprovalRequest
    answer: Future[bool] = field(default_factory=Future)


Update = Event | UserQuestion | RunResult
PendingRun = Callable[[Runtime, Approver, OnEvent], Awaitable[RunResult | None]]


class Link:
    def __init__(self, thread: RuntimeThread, yes: bool) -> None:
        self._thread = thread
        self._yes = yes

    def call(self, call: Callable[[Runtime], Awaitable[T]]) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._thread.submit(call))

    async def follow(self, action: PendingRun) -> AsyncIterator[Update]:
        """Its events and questions in order, then its result if it has one. Raises what it raises."""
        loop, queue = asyncio.get_running_loop(), asyncio.Queue[Update | None]()

        def tell(update: Update) -> None:
            loop.call_soon_threadsafe(queue.put_nowait, update)

        async def approve(request: ApprovalRequest) -> bool:
            if self._yes and approve_runs(request):
                return True
            question, answered = UserQuestion(request), trio.Event()
            when_done(question.answer, answered.set)
            tell(question)
            await answered.wait()
            return question.answer.result()

        outcome = self.call(lambda runtime: action(runtime, approve, tell))
        outcome.add_done_callback(lambda _: queue.put_nowait(None))
        while update := await queue.get():
            yield update
        if result := outcome.result():
            yield result


def run_request(build: RequestMaker, conversation: Conversation, stop: Future[None]) -> PendingRun:
    """Completing the future `stop` cancels the run, which still gives its partial result."""

    async def action(runtime: Runtime, approve: Approver, on_event: OnEvent) -> RunResult:
        handle = None
        with trio.CancelScope() as scope:
            when_done(stop, scope.cancel)
            request = await build(runtime)
            handle = runtime.start(request, on_event=on_event, approve=approve, conversation=conversation)
            await handle.wait()
        if handle is None:
            raise MootError("Cancelled before it began.")
        handle.cancel()
        return await handle.result()

    return action


@asynccontextmanager
async def open_link(opening: AbstractAsyncContextManager[Runtime], *, yes: bool) -> AsyncIterator[Link]:
    """Leaving cancels a run that is still going, and waits for its clean-up."""
    thread = await asyncio.to_thread(RuntimeThread, opening)
    try:
        yield Link(thread, yes)
    finally:
        await asyncio.to_thread(thread.close)
