"""Have a caller's own models and callbacks run on its asyncio loop, while the runtime runs on trio."""

import asyncio
import contextvars
import inspect
import logging
from collections.abc import AsyncIterable, AsyncIterator, Coroutine, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, Self, TypeVar

import trio

from moot.bridges.thread import when_done
from moot.own_code import Tool, finish_own, model_problem, start_own
from moot.runs.approval import ApprovalRequest, Approver, approve_all, approve_runs, ask
from moot_actors.calls.members import Member
from moot_actors.calls.model import Model, ModelError, ModelRequest, OnOutput, Reply, call_generate
from moot_actors.kernel.events import Event, OnEvent

logger = logging.getLogger("moot")
T = TypeVar("T")


@dataclass(frozen=True)
class CallersLoop:
    loop: asyncio.AbstractEventLoop
    context: contextvars.Context = field(default_factory=contextvars.copy_context)

    def adapt(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return a call's keyword arguments, with the caller's code bound to its loop and context."""
        return replace(self, context=contextvars.copy_context())._adapt(options)

    def _adapt(self, options: Mapping[str, Any]) -> dict[str, Any]:
        adapted = dict(options)
        if options.get("approve"):
            adapted["approve"] = self.approver(options["approve"])
        # What is of the wrong kind is left for the runtime to refuse.
        if options.get("on_event") and not inspect.iscoroutinefunction(options["on_event"]):
            adapted["on_event"] = self._listener(options["on_event"])
        if isinstance(options.get("tasks"), AsyncIterable):
            adapted["tasks"] = _IteratorOnLoop(aiter(options["tasks"]), self)
        if options.get("model"):
            adapted["model"] = self._member(options["model"])
        lists = {
            "members": self._member,
            "judges": self._member,
            "tools": self._tool,
            "verify": self._function,
        }
        for name, adapt in lists.items():
            if isinstance(given := options.get(name), Iterable) and not isinstance(given, str):
                adapted[name] = [adapt(each) for each in given]
        return adapted

    def _tool(self, given: Any) -> Any:
        if isinstance(given, Tool):
            return replace(given, function=self._function(given.function))
        return self._function(given)

    def _function(self, given: Any) -> Any:
        """Wrap a tool or a check. A plain one runs in a thread, and may still return a coroutine."""
        if not callable(given):
            return given

        @wraps(given, updated=())
        async def on_loop(*args: Any, **kwargs: Any) -> Any:
            result = await start_own(given, *args, **kwargs)
            return await self.run(finish_own(result)) if inspect.isawaitable(result) else result

        return on_loop

    def approver(self, approve: Approver) -> Approver:
        async def on_loop(request: ApprovalRequest) -> bool:
            return await self.run(ask(approve, request))

        return approve if approve in (approve_all, approve_runs) else on_loop

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """From trio, await `work` on the loop, with this task's context variables. A cancel is passed on."""
        future = asyncio.run_coroutine_threadsafe(work, self.loop)
        done = trio.Event()
        when_done(future, done.set)
        try:
            await done.wait()
        finally:
            future.cancel()
        if future.cancelled():
            raise ModelError("failed", "its task was cancelled on the caller's loop")
        return future.result()

    def _listener(self, on_event: OnEvent) -> OnEvent:
        has_raised = False

        def deliver(event: Event) -> None:
            nonlocal has_raised
            try:
                if not has_raised:
                    on_event(event)
            except Exception:
                logger.exception("on_event raised, and is not called again in run %s", event.run_id)
                has_raised = True

        def send(event: Event) -> None:
            self.loop.call_soon_threadsafe(deliver, event, context=self.context)

        return send

    def _member(self, given: Any) -> Any:
        if isinstance(given, Member):
            return replace(given, model=self._member(given.model))
        return given if model_problem(given) else _ModelOnLoop(given, self)


@dataclass(frozen=True)
class _IteratorOnLoop:
    items: AsyncIterator[object]
    callers: CallersLoop

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> object:
        async def next_item() -> object:
            return await anext(self.items)

        return await self.callers.run(next_item())


@dataclass(frozen=True)
class _ModelOnLoop:
    model: Model
    callers: CallersLoop

    @property
    def id(self) -> str:
        return self.model.id

    async def generate(self, request: ModelRequest, on_output: OnOutput) -> Reply:
        token, is_wanted = trio.lowlevel.current_trio_token(), True

        def deliver(text: str) -> None:
            if is_wanted:
                on_output(text)

        def send(text: str) -> None:
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(deliver, text)

        try:
            return await self.callers.run(call_generate(self.model, request, send))
        finally:
            is_wanted = False
