"""A runtime for asyncio. The caller's own models and callbacks run on the caller's loop."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, Unpack

from moot.bridges.callers_loop import CallersLoop
from moot.bridges.thread import BridgedHandle, RuntimeThread
from moot.methods import AsyncMethods
from moot.operations import AnyOperation
from moot.requests import Request
from moot.runs.approval import Approver
from moot.runs.handle import EventPage, RunHandle
from moot.runtime import Runtime, StartOptions, open_runtime
from moot_actors.kernel.events import Event
from moot_actors.kernel.results import RunResult

if TYPE_CHECKING:
    from moot.requests.campaign import GivenTask

P = ParamSpec("P")
T = TypeVar("T")


async def _wait_for(thread: RuntimeThread, call: Callable[[Runtime], Awaitable[T]]) -> T:
    thread.require_open()
    return await asyncio.wrap_future(thread.submit(call))


def _for_asyncio(
    method: Callable[Concatenate[Runtime, P], Awaitable[T]],
) -> Callable[Concatenate["AsyncioRuntime", P], Coroutine[Any, Any, T]]:
    async def call(self: "AsyncioRuntime", /, *args: P.args, **kwargs: P.kwargs) -> T:
        adapted: Any = self._callers.adapt(kwargs)
        return await _wait_for(self._thread, lambda runtime: method(runtime, *args, **adapted))

    call.__doc__ = method.__doc__
    return call


class AsyncioHandle(BridgedHandle):
    """`RunHandle`'s methods for asyncio."""

    async def wait(self) -> None:
        if not self.done:
            await _wait_for(self._thread, lambda _: self._handle.wait())
        await asyncio.sleep(0)  # Its last events are on their way to `on_event`.

    async def result(self) -> RunResult:
        await self.wait()
        return self._handle.outcome()

    async def add(self, task: "GivenTask") -> str:
        """As `RunHandle.add`."""
        self._require_running()
        return await _wait_for(self._thread, lambda _: self._handle.add(task))

    async def answer(self, task_id: str, text: str) -> None:
        """As `RunHandle.answer`."""
        self._require_running()
        await _wait_for(self._thread, lambda _: self._handle.answer(task_id, text))

    async def events(self) -> AsyncIterator[Event]:
        seen = 0
        while (page := await self._events_after(seen)).events:
            seen = page.seen
            for event in page.events:
                yield event

    __aiter__ = events

    async def _events_after(self, seen: int) -> EventPage:
        return await _wait_for(self._thread, lambda _: self._handle.events_after(seen))


class AsyncioRuntime(AsyncMethods[AsyncioHandle]):
    """`Runtime`'s methods for asyncio. Cancelling the calling task cancels its run."""

    def __init__(self, thread: RuntimeThread, callers: CallersLoop) -> None:
        self._thread = thread
        self._callers = callers

    fan_out = _for_asyncio(Runtime.fan_out)
    probe = _for_asyncio(Runtime.probe)
    result = _for_asyncio(Runtime.result)
    conversation = _for_asyncio(Runtime.conversation)
    modes = _for_asyncio(Runtime.modes)
    _trust = _for_asyncio(Runtime.trust)

    def start(self, request: Request, **options: Unpack[StartOptions]) -> AsyncioHandle:
        """As `Runtime.start`."""
        adapted = self._callers.adapt(options)
        handle = self._thread.call(lambda runtime: runtime.start(request, **adapted))
        return AsyncioHandle(self._thread, handle)

    async def trust(self, approve: Approver) -> bool:
        """As `Runtime.trust`."""
        return await self._trust(approve=approve)

    async def _perform(self, operation: AnyOperation, given: dict[str, Any]) -> Any:
        adapted = self._callers.adapt(given)
        result = await _wait_for(self._thread, lambda runtime: runtime._perform(operation, adapted))
        return AsyncioHandle(self._thread, result) if isinstance(result, RunHandle) else result


def _opening_on_a_thread(
    open_trio_runtime: Callable[P, AbstractAsyncContextManager[Runtime]],
) -> Callable[P, AbstractAsyncContextManager[AsyncioRuntime]]:
    @asynccontextmanager
    async def open_asyncio_runtime(*args: P.args, **kwargs: P.kwargs) -> AsyncIterator[AsyncioRuntime]:
        """Takes the arguments of `open_runtime`."""
        callers = CallersLoop(asyncio.get_running_loop())
        adapted: Any = callers.adapt(kwargs)
        thread = await asyncio.to_thread(RuntimeThread, open_trio_runtime(*args, **adapted))
        try:
            yield AsyncioRuntime(thread, callers)
        finally:
            await asyncio.to_thread(thread.close)

    return open_asyncio_runtime


open_asyncio_runtime = _opening_on_a_thread(open_runtime)
