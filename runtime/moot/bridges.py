"""A runtime for blocking and asyncio callers. It lives on a trio thread of its own."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from typing import Any, Concatenate, ParamSpec, TypeVar

import trio

from moot.runtime import Runtime, open_runtime

P = ParamSpec("P")
T = TypeVar("T")


class RuntimeThread:
    """Callbacks such as `approve` and `on_event`, and a caller's own models, run on this thread."""

    def __init__(self, opening: AbstractAsyncContextManager[Runtime]) -> None:
        self._opened: Future[None] = Future()
        self._thread = threading.Thread(
            target=trio.run, args=(self._serve, opening), name="moot", daemon=True
        )
        self._thread.start()
        self._opened.result()

    def submit(self, call: Callable[[Runtime], Awaitable[T]]) -> Future[T]:
        """Cancelling the future cancels the call. Once the thread is closing, it comes back cancelled."""
        future: Future[T] = Future()
        try:
            self._token.run_sync_soon(self._begin, call, future)
        except trio.RunFinishedError:
            future.cancel()
        return future

    def close(self) -> None:
        """Cancel the calls that are still going, and wait for their clean-up."""
        self._token.run_sync_soon(self._nursery.cancel_scope.cancel)
        self._thread.join()

    async def _serve(self, opening: AbstractAsyncContextManager[Runtime]) -> None:
        try:
            async with opening as self._runtime, trio.open_nursery() as self._nursery:
                self._token = trio.lowlevel.current_trio_token()
                self._opened.set_result(None)
                await trio.sleep_forever()
        except Exception as error:
            if self._opened.done():
                raise
            self._opened.set_exception(error)

    def _begin(self, call: Callable[[Runtime], Awaitable[T]], future: Future[T]) -> None:
        if self._nursery.cancel_scope.cancel_called:
            future.cancel()
        else:
            self._nursery.start_soon(self._settle, call, future)

    async def _settle(self, call: Callable[[Runtime], Awaitable[T]], future: Future[T]) -> None:
        def pass_on_cancel(_: object) -> None:
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(scope.cancel)

        with trio.CancelScope() as scope:
            future.add_done_callback(pass_on_cancel)
            try:
                value = await call(self._runtime)
            except Exception as error:
                if future.set_running_or_notify_cancel():
                    future.set_exception(error)
            else:
                if future.set_running_or_notify_cancel():
                    future.set_result(value)
            finally:
                future.cancel()


def _blocking(
    method: Callable[Concatenate[Runtime, P], Awaitable[T]],
) -> Callable[Concatenate["BlockingRuntime", P], T]:
    def call(self: "BlockingRuntime", /, *args: P.args, **kwargs: P.kwargs) -> T:
        future = self._thread.submit(lambda runtime: method(runtime, *args, **kwargs))
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C.

    call.__doc__ = method.__doc__
    return call


def _for_asyncio(
    method: Callable[Concatenate[Runtime, P], Awaitable[T]],
) -> Callable[Concatenate["AsyncioRuntime", P], Coroutine[Any, Any, T]]:
    async def call(self: "AsyncioRuntime", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(
            self._thread.submit(lambda runtime: method(runtime, *args, **kwargs))
        )

    call.__doc__ = method.__doc__
    return call


class BlockingRuntime:
    """`Runtime`'s methods as plain calls, which several threads may make at once."""

    def __init__(self, thread: RuntimeThread) -> None:
        self._thread = thread

    council = _blocking(Runtime.council)
    arena = _blocking(Runtime.arena)
    fan_out = _blocking(Runtime.fan_out)
    run = _blocking(Runtime.run)
    apply = _blocking(Runtime.apply)


class AsyncioRuntime:
    """`Runtime`'s methods for asyncio. Cancelling the calling task cancels its run."""

    def __init__(self, thread: RuntimeThread) -> None:
        self._thread = thread

    council = _for_asyncio(Runtime.council)
    arena = _for_asyncio(Runtime.arena)
    fan_out = _for_asyncio(Runtime.fan_out)
    run = _for_asyncio(Runtime.run)
    apply = _for_asyncio(Runtime.apply)


@contextmanager
def open_blocking_runtime(*args: Any, **kwargs: Any) -> Iterator[BlockingRuntime]:
    """Takes the arguments of `open_runtime`."""
    thread = RuntimeThread(open_runtime(*args, **kwargs))
    try:
        yield BlockingRuntime(thread)
    finally:
        thread.close()


@asynccontextmanager
async def open_asyncio_runtime(*args: Any, **kwargs: Any) -> AsyncIterator[AsyncioRuntime]:
    """Takes the arguments of `open_runtime`."""
    thread = await asyncio.to_thread(RuntimeThread, open_runtime(*args, **kwargs))
    try:
        yield AsyncioRuntime(thread)
    finally:
        await asyncio.to_thread(thread.close)
