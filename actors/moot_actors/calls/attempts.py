"""Getting one usable answer from a model under faults: retries, stalls and hedging."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import trio

from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Member
from moot_actors.calls.metering import Generation
from moot_actors.calls.model import ModelError, ModelRequest, OnOutput, Reply
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.journal import Step

Value = TypeVar("Value")

FIRST_BACKOFF_S = 0.25
LONGEST_BACKOFF_S = 8.0


def backoff(failures: int, hint: float | None, remaining: float) -> float:
    """How long to wait before the next try. Jitter keeps members that failed together apart."""
    longest = min(FIRST_BACKOFF_S * 2.0 ** min(failures - 1, 10), LONGEST_BACKOFF_S)
    # A short deadline should hold several tries, not one long wait.
    longest = min(longest, max(remaining / 4, FIRST_BACKOFF_S / 4))
    return (hint or 0) + random.uniform(longest / 2, longest)


@dataclass(kw_only=True)
class Attempts(Generic[Value]):
    """One call's generations. Those that fail before any output are free; the rest use up `billable`."""

    run: RunContext
    member: Member
    step: Step
    request: Callable[[ModelError | None], ModelRequest]
    """Given the last failure."""
    read: Callable[[Reply], Value]
    billable: int = 2
    on_text: OnOutput | None = None
    last_error: ModelError | None = None
    _in_flight: int = 0
    _started: trio.Event = field(default_factory=trio.Event)

    async def one_by_one(self, deadline: Deadline) -> Value:
        """Raises the `ModelError` that ended the attempts."""
        async with self.run.meter.turn(self.member, deadline):
            self._started.set()
            failures = 0
            while self.billable:
                self.run.report(self.step, "running", timeout_ms=deadline.timeout_ms)
                try:
                    return await self._attempt(deadline)
                except ModelError as error:
                    self.last_error = error
                    failures += 1
                    wait = backoff(failures, error.retry_after, deadline.remaining) if error.transient else 0
                    worth_retrying = error.transient or error.kind == "invalid"
                    if not (worth_retrying and self.billable and wait < deadline.remaining):
                        raise
                self.run.report(
                    self.step, "retrying", timeout_ms=deadline.timeout_ms, detail=str(self.last_error)
                )
                await trio.sleep(wait)
        raise self.last_error or ModelError("failed", "no generation was left to make")

    async def hedged(self, deadline: Deadline, after_ms: int) -> Value:
        """As `one_by_one`, racing a second request once the first has taken `after_ms`."""
        answers: list[Value] = []
        errors: list[ModelError] = []

        async def race(own_deadline: Deadline) -> None:
            try:
                answers.append(await self.one_by_one(own_deadline))
            except ModelError as error:
                errors.append(error)
                if self._in_flight or own_deadline is not deadline:
                    return
            nursery.cancel_scope.cancel()

        async def hedge() -> None:
            await self._started.wait()
            await trio.sleep(after_ms / 1000)
            # A deadline of its own, so that its wait for a turn does not stop the member's clock.
            with Deadline(round(deadline.remaining * 1000)) as own_deadline:
                await race(own_deadline)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(hedge)
            await race(deadline)
        if answers:
            return answers[0]
        # A hedge that had no room to start says nothing about why the member failed.
        raise next((error for error in errors if error.kind != "spend_exhausted"), errors[0])

    async def _attempt(self, deadline: Deadline) -> Value:
        generation = Generation(self.member, self.request(self.last_error), self.step, deadline)
        self.billable -= 1
        self._in_flight += 1
        try:
            async with self.run.meter.metered(generation):
                return self.read(await self._generate(generation))
        finally:
            self._in_flight -= 1
            if not generation.began:
                self.billable += 1

    async def _generate(self, generation: Generation) -> Reply:
        stall_seconds = self.run.policy.stall_timeout_ms / 1000
        if generation.request.tools and not self.member.streams_calls:
            stall_seconds = math.inf
        stall = trio.CancelScope()

        def on_output(text: str) -> None:
            generation.began = True
            stall.deadline = trio.current_time() + stall_seconds
            if text and self.on_text:
                self.on_text(text)

        with stall:
            try:
                reply = await self.member.model.generate(generation.request, on_output)
            except ModelError as error:
                generation.began |= error.kind == "invalid"
                generation.dropped = error.dropped
                raise
            generation.began = True
            if not isinstance(reply, Reply):  # A caller's own model. The meter could not settle this.
                raise ModelError("failed", f"its generate returned {type(reply).__name__}, not a moot.Reply")
            generation.reply = reply
            if reply.caveat:
                self.run.note(f"{self.member.id} {reply.caveat}.")
            return reply
        raise ModelError("stalled", f"its output stopped for {stall_seconds:g} s (modes.stallTimeoutMs)")
