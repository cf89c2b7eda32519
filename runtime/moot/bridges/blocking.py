"""A runtime with plain calls. Callbacks and the caller's own models run on its trio thread."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar

from moot.bridges.thread import BridgedHandle, RuntimeThread
from moot.requests import Request
from moot.runtime import Runtime, open_runtime
from moot_actors.kernel.events import Event, OnEvent
from moot_actors.kernel.results import RunResult

P = ParamSpec("P")
T = TypeVar("T")


def _wait_for(thread: RuntimeThread, call: Callable[[Runtime], Awaitable[T]]) -> T:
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

    def events(self) -> Iterator[Event]:
        seen = 0
        while more := self._events_after(seen):
            seen += len(more)
            yield from more

    __iter__ = events

    def _events_after(self, seen: int) -> list[Event]:
        return _wait_for(self._thread, lambda _: self._handle.events_after(seen))


class BlockingRuntime:
    """`Runtime`'s methods as plain calls, which several threads may make at once."""

    def __init__(self, thread: RuntimeThread) -> None:
        self._thread = thread

    council = _blocking(Runtime.council)
    arena = _blocking(Runtime.arena)
    campaign = _blocking(Runtime.campaign)
    check = _blocking(Runtime.check)
    fan_out = _blocking(Runtime.fan_out)
    probe = _blocking(Runtime.probe)
    run = _blocking(Runtime.run)
    apply = _blocking(Runtime.apply)
    dismiss = _blocking(Runtime.dismiss)
    runs = _blocking(Runtime.runs)
    result = _blocking(Runtime.result)
    conversation = _blocking(Runtime.conversation)
    undo = _blocking(Runtime.undo)
    clean = _blocking(Runtime.clean)
    modes = _blocking(Runtime.modes)
    trust = _blocking(Runtime.trust)

    def start(self, request: Request, **options: Any) -> BlockingHandle:
        """As `Runtime.start`."""
        return BlockingHandle(
            self._thread, self._thread.call(lambda runtime: runtime.start(request, **options))
        )

    def resume(self, run_id: str, *, on_event: OnEvent | None = None) -> BlockingHandle:
        """As `Runtime.resume`."""
        handle = _wait_for(self._thread, lambda runtime: runtime.resume(run_id, on_event=on_event))
        return BlockingHandle(self._thread, handle)


@contextmanager
def open_blocking_runtime(*args: Any, **kwargs: Any) -> Iterator[BlockingRuntime]:
    """Takes the arguments of `open_runtime`."""
    thread = RuntimeThread(open_runtime(*args, **kwargs))
    try:
        yield BlockingRuntime(thread)
    finally:
        thread.close()
