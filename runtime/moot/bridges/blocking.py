"""A runtime with plain calls. Callbacks and the caller's own models run on its trio thread."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, Unpack

from moot.bridges.thread import BridgedHandle, RuntimeThread
from moot.methods import BlockingMethods
from moot.operations import AnyOperation
from moot.requests import Request
from moot.runs.handle import EventPage, RunHandle
from moot.runtime import Runtime, StartOptions, open_runtime
from moot_actors.kernel.events import Event
from moot_actors.kernel.results import RunResult

if TYPE_CHECKING:
    from moot.requests.campaign import GivenTask

P = ParamSpec("P")
T = TypeVar("T")


def _wait_for(thread: RuntimeThread, call: Callable[[Runtime], Awaitable[T]]) -> T:
    thread.require_open()
    future = thread.submit(call)
    try:
        return future.result()
    finally:
        future.cancel()  # After Ctrl-C.


def _blocking(
    method: Callable[Concatenate[Runtime, P], Awaitable[T]],
) -> Callable[Concatenate["BlockingRuntime", P], T]:
    def call(self: "BlockingRuntime", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _wait_for(self._thread, lambda runtime: method(runtime, *args, **kwargs))

    call.__doc__ = method.__doc__
    return call


class BlockingHandle(BridgedHandle):
    """`RunHandle`'s methods as plain calls."""

    def wait(self) -> None:
        if not self.done:
            _wait_for(self._thread, lambda _: self._handle.wait())

    def result(self) -> RunResult:
        self.wait()
        return self._handle.outcome()

    def add(self, task: "GivenTask") -> str:
        """As `RunHandle.add`."""
        self._require_running()
        return _wait_for(self._thread, lambda _: self._handle.add(task))

    def answer(self, task_id: str, text: str) -> None:
        """As `RunHandle.answer`."""
        self._require_running()
        _wait_for(self._thread, lambda _: self._handle.answer(task_id, text))

    def events(self) -> Iterator[Event]:
        seen = 0
        while (page := self._events_after(seen)).events:
            seen = page.seen
            yield from page.events

    __iter__ = events

    def _events_after(self, seen: int) -> EventPage:
        return _wait_for(self._thread, lambda _: self._handle.events_after(seen))


class BlockingRuntime(BlockingMethods[BlockingHandle]):
    """`Runtime`'s methods as plain calls, which several threads may make at once."""

    def __init__(self, thread: RuntimeThread) -> None:
        self._thread = thread

    fan_out = _blocking(Runtime.fan_out)
    probe = _blocking(Runtime.probe)
    result = _blocking(Runtime.result)
    conversation = _blocking(Runtime.conversation)
    modes = _blocking(Runtime.modes)
    trust = _blocking(Runtime.trust)

    def start(self, request: Request, **options: Unpack[StartOptions]) -> BlockingHandle:
        """As `Runtime.start`."""
        handle = self._thread.call(lambda runtime: runtime.start(request, **options))
        return BlockingHandle(self._thread, handle)

    def _perform(self, operation: AnyOperation, given: dict[str, Any]) -> Any:
        result = _wait_for(self._thread, lambda runtime: runtime._perform(operation, given))
        return BlockingHandle(self._thread, result) if isinstance(result, RunHandle) else result


def _opening_on_a_thread(
    open_trio_runtime: Callable[P, AbstractAsyncContextManager[Runtime]],
) -> Callable[P, AbstractContextManager[BlockingRuntime]]:
    @contextmanager
    def open_blocking_runtime(*args: P.args, **kwargs: P.kwargs) -> Iterator[BlockingRuntime]:
        """Takes the arguments of `open_runtime`."""
        thread = RuntimeThread(open_trio_runtime(*args, **kwargs))
        try:
            yield BlockingRuntime(thread)
        finally:
            thread.close()

    return open_blocking_runtime


open_blocking_runtime = _opening_on_a_thread(open_runtime)
