"""A runtime for asyncio. The caller's own models and callbacks run on the caller's loop."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar

from moot.bridges.callers_loop import CallersLoop
from moot.bridges.thread import BridgedHandle, RuntimeThread
from moot.requests import Request
from moot.runs.approval import Approver
from moot.runtime import Runtime, open_runtime
from moot_actors.kernel.events import Event
from moot_actors.kernel.results import RunResult

P = ParamSpec("P")
T = TypeVar("T")


def _for_asyncio(
    method: Callable[Concatenate[Runtime, P], Awaitable[T]],
) -> Callable[Concatenate["AsyncioRuntime", P], Coroutine[Any, Any, T]]:
    async def call(self: "AsyncioRuntime", /, *args: P.args, **kwargs: P.kwargs) -> T:
        adapted: Any = self._callers.adapt(kwargs)
        return await asyncio.wrap_future(
            self._thread.submit(lambda runtime: method(runtime, *args, **adapted))
        )

    call.__doc__ = method.__doc__
    return call


class AsyncioHandle(BridgedHandle):
    """`RunHandle`'s methods for asyncio."""

    async def wait(self) -> None:
        if not self.done:
            await asyncio.wrap_future(self._thread.submit(lambda _: self._handle.wait()))
        await asyncio.sleep(0)  # Its last events are on their way to `on_event`.

    async def result(self) -> RunResult:
        await self.wait()
        return self._handle.outcome()

    async def events(self) -> AsyncIterator[Event]:
        seen = 0
        while more := await self._events_after(seen):
            seen += len(more)
            for event in more:
                yield event

    __aiter__ = events

    async def _events_after(self, seen: int) -> list[Event]:
        return await asyncio.wrap_future(self._thread.submit(lambda _: self._handle.events_after(seen)))


class AsyncioRuntime:
    """`Runtime`'s methods for asyncio. Cancelling the calling task cancels its run."""

    def __init__(self, thread: RuntimeThread, callers: CallersLoop) -> None:
        self._thread = thread
        self._callers = callers

    council = _for_asyncio(Runtime.council)
    arena = _for_asyncio(Runtime.arena)
    campaign = _for_asyncio(Runtime.campaign)
    check = _for_asyncio(Runtime.check)
    fan_out = _for_asyncio(Runtime.fan_out)
    probe = _for_asyncio(Runtime.probe)
    run = _for_asyncio(Runtime.run)
    apply = _for_asyncio(Runtime.apply)
    dismiss = _for_asyncio(Runtime.dismiss)
    runs = _for_asyncio(Runtime.runs)
    result = _for_asyncio(Runtime.result)
    conversation = _for_asyncio(Runtime.conversation)
    undo = _for_asyncio(Runtime.undo)
    clean = _for_asyncio(Runtime.clean)
    modes = _for_asyncio(Runtime.modes)
    _trust = _for_asyncio(Runtime.trust)
    _resume = _for_asyncio(Runtime.resume)

    def start(self, request: Request, **options: Any) -> AsyncioHandle:
        """As `Runtime.start`."""
        adapted = self._callers.adapt(options)
        return AsyncioHandle(
            self._thread, self._thread.call(lambda runtime: runtime.start(request, **adapted))
        )

    async def resume(self, run_id: str, **options: Any) -> AsyncioHandle:
        """As `Runtime.resume`."""
        return AsyncioHandle(self._thread, await self._resume(run_id, **options))

    async def trust(self, approve: Approver) -> bool:
        """As `Runtime.trust`."""
        return await self._trust(approve=approve)


@asynccontextmanager
async def open_asyncio_runtime(*args: Any, **kwargs: Any) -> AsyncIterator[AsyncioRuntime]:
    """Takes the arguments of `open_runtime`."""
    callers = CallersLoop(asyncio.get_running_loop())
    thread = await asyncio.to_thread(RuntimeThread, open_runtime(*args, **callers.adapt(kwargs)))
    try:
        yield AsyncioRuntime(thread, callers)
    finally:
        await asyncio.to_thread(thread.close)
