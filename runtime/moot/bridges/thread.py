"""The thread on which a bridged runtime lives."""

import contextvars
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, TypeVar

import trio

from moot.errors import UsageError
from moot.runs.handle import RunHandle
from moot.runtime import RUNTIME_CLOSED, Runtime

T = TypeVar("T")


class RuntimeThread:
    """A runtime that lives on a trio thread of its own."""

    def __init__(self, opening: AbstractAsyncContextManager[Runtime]) -> None:
        self._opened: Future[None] = Future()
        self._thread = threading.Thread(
            target=trio.run, args=(self._serve, opening), name="moot", daemon=True
        )
        self._thread.start()
        self._opened.result()

    def submit(self, call: Callable[[Runtime], Awaitable[T]]) -> Future[T]:
        """Cancelling the future cancels the call. Once the thread is closing, it comes back cancelled.

        The call gets the caller's context variables, which hold the current span of a trace.
        """
        future: Future[T] = Future()
        try:
            self._token.run_sync_soon(contextvars.copy_context().run, self._begin, call, future)
        except trio.RunFinishedError:
            future.cancel()
        return future

    def call(self, function: Callable[[Runtime], T]) -> T:
        """Call a plain function on the thread, and wait for it."""

        async def called(runtime: Runtime) -> T:
            return function(runtime)

        self.require_open()
        return self.submit(called).result()

    def require_open(self) -> None:
        if not self._thread.is_alive():
            raise UsageError(RUNTIME_CLOSED)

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


class BridgedHandle:
    """The part of a `RunHandle` on another thread that is the same for blocking code and for asyncio."""

    def __init__(self, thread: RuntimeThread, handle: RunHandle) -> None:
        self.run_id = handle.run_id
        self._thread = thread
        self._handle = handle

    @property
    def done(self) -> bool:
        return self._handle.done

    def cancel(self) -> None:
        if not self.done:
            self._thread.call(lambda _: self._handle.cancel())

    def send(self, text: str) -> None:
        """As `RunHandle.send`."""
        self._require_running()
        self._thread.call(lambda _: self._handle.send(text))

    def close(self) -> None:
        """As `RunHandle.close`."""
        if not self.done:
            self._thread.call(lambda _: self._handle.close())

    def _require_running(self) -> None:
        """The thread may be gone once the run has ended."""
        if self.done:
            raise self._handle._has_ended()


def when_done(future: Future[Any], act: Callable[[], None]) -> None:
    """Have `act` run on this trio thread, whichever thread settles the future."""
    token = trio.lowlevel.current_trio_token()

    def pass_on(_: object) -> None:
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(act)

    future.add_done_callback(pass_on)
