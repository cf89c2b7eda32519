"""Get one usable answer from a model, with retries, stall detection and hedged requests."""

import math
import random
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import trio

from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Member
from moot_actors.calls.metering import Generation
from moot_actors.calls.model import (
    ModelError,
    ModelRequest,
    OnOutput,
    Reply,
    call_generate,
    require_well_formed,
)
from moot_actors.calls.observing import observed
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.journal import Step

Value = TypeVar("Value")

FIRST_BACKOFF_S = 0.25
MAX_BACKOFF_S = 8.0
# A member that has only ever failed is retried for this long after the others have answered.
DEAD_AFTER_S = 13.0
# A campaign's call is retried for this long. After that the campaign waits, or goes on without the member.
MAX_CAMPAIGN_RETRY_S = 30.0
# A model that thinks in silence has read its prompt by then, so waiting longer would gain nothing.
MAX_CACHE_WAIT_S = 20.0
# With fewer past timings than these, hedging uses a fixed share of the deadline, or a wider margin.
MIN_SAMPLES = 5
_MANY_SAMPLES = 20
_SHARE_OF_DEADLINE = 1 / 3
# If a new estimate of the hedging delay is less than this much later, do not sleep again.
_DELAY_TOLERANCE_S = 0.01


def backoff(failures: int, hint: float | None, remaining: float) -> float:
    """How long to wait before the next try. Jitter keeps members that failed together apart."""
    longest = min(FIRST_BACKOFF_S * 2.0 ** min(failures - 1, 10), MAX_BACKOFF_S)
    # A short deadline should hold several tries, not one long wait.
    longest = min(longest, max(remaining / 4, FIRST_BACKOFF_S / 4))
    return (hint or 0) + random.uniform(longest / 2, longest)


def earliest_race(timeout: float) -> float:
    """Return the shortest silence, in seconds, after which a second request may be sent."""
    return max(timeout / 20, min(1.0, timeout / 4))


def race_moment(past: Sequence[float], timeout: float, remaining: float) -> float:
    """Return the seconds of silence after which to send a second, hedged request.

    Args:
        past: The model's earlier times to first output. The delay is well above the usual ones, so that a
            model that is only thinking is rarely paid for twice.
        timeout: The member's whole deadline.
        remaining: What was left of it when the request began. The delay shrinks if the second request
            would otherwise be too late.
    """
    if len(past) < MIN_SAMPLES:
        return max(timeout * _SHARE_OF_DEADLINE, 1.5 * max(past, default=0))
    times = sorted(past)
    median, slow, slowest = (times[int(share * len(times))] for share in (0.5, 0.95, 0.99))
    cautious = (2 if len(times) >= _MANY_SAMPLES else 3) * slow
    return max(earliest_race(timeout), slowest, min(cautious, remaining - 3 * median))


@dataclass(kw_only=True)
class Attempts(Generic[Value]):
    """The generations of one call. Those that fail before any output are free. The rest use up `billable`.

    If one was lost to a network fault, one more is made if the budget allows.
    """

    run: RunContext
    member: Member
    step: Step
    request: Callable[[ModelError | None], ModelRequest]
    """Builds the request from the previous failure, if there was one."""
    read: Callable[[Reply], Value]
    billable: int = 2
    on_text: OnOutput | None = None
    last_error: ModelError | None = None
    _in_flight: list[Generation] = field(default_factory=list)
    _sent: trio.Event = field(default_factory=trio.Event)
    _prefix_cached: trio.Event = field(default_factory=trio.Event)
    _lost_one: bool = False
    _had_extra: bool = False
    _had_output: bool = False

    async def answer(self, deadline: Deadline) -> Value:
        """Return the first usable answer, or raise the `ModelError` that ended the attempts."""
        has_half_its_time = deadline.remaining * 2000 >= deadline.timeout_ms
        try:
            await self._wait_for_cached_prefix(deadline)
            return await self._hedged(deadline)
        finally:
            self._prefix_cached.set()
            if deadline.expired and has_half_its_time and not (self._had_output or self.member.command):
                self.run.silent_seats.add(self.step.seat)

    async def _wait_for_cached_prefix(self, deadline: Deadline) -> None:
        """If an earlier request of this run is caching the same prefix, wait for its first output.

        A provider's cache can be read only once that response has begun. Requests that are sent together
        would all pay to write it.
        """
        request = self.request(None)
        if not request.shared or self.member.command:
            return
        tools = tuple(tool.name for tool in request.tools)
        prefix = (self.member.id, request.system, tools, request.messages[0].text[: request.shared])
        cached = self.run.cached_prefixes.setdefault(prefix, self._prefix_cached)
        if cached is not self._prefix_cached and not cached.is_set():
            with deadline.paused(), trio.move_on_after(MAX_CACHE_WAIT_S):
                await cached.wait()

    async def _hedged(self, deadline: Deadline) -> Value:
        """Make attempts one by one, and race a second request against one that stays silent."""
        hedge = self.run.policy.hedge_after_ms
        if hedge is None or self.member.local or self.member.command:
            return await self._one_by_one(deadline)
        answers: list[Value] = []
        errors: list[ModelError] = []
        first_has_failed, has_spare = False, self.billable > 1

        async def lane(own_deadline: Deadline) -> None:
            nonlocal first_has_failed
            try:
                answers.append(await self._one_by_one(own_deadline))
            except ModelError as error:
                errors.append(error)
                first_has_failed |= own_deadline is deadline
                if self._in_flight or not first_has_failed:
                    return
            nursery.cancel_scope.cancel()

        async def rival() -> None:
            # It gets its own deadline, so that its wait for a slot does not pause the member's.
            with Deadline(round(deadline.remaining * 1000)) as own_deadline:
                await lane(own_deadline)

        async def start_rivals() -> None:
            if hedge != "auto" and has_spare:
                await self._sent.wait()
                await trio.sleep(hedge / 1000)
                nursery.start_soon(rival)
                return
            while True:
                await self._wait_for_long_silence(deadline)
                self._lost_one = True
                self._sent = sent = trio.Event()
                nursery.start_soon(rival)
                await sent.wait()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(start_rivals)
            await lane(deadline)
        if answers:
            return answers[0]
        # A hedged request that the spend cap blocked does not explain why the member failed.
        raise next((error for error in errors if error.kind != "spend_exhausted"), errors[0])

    async def _wait_for_long_silence(self, deadline: Deadline) -> None:
        """Return once no request has output, and the newest has been silent for too long."""
        timeout = deadline.timeout_ms / 1000
        earliest = earliest_race(timeout)
        while True:
            if not self._in_flight or any(each.began for each in self._in_flight):
                await trio.sleep(earliest)
                continue
            newest = self._in_flight[-1]
            moment, waited = earliest, 0.0
            # Calls that finish during the sleep add timings, so estimate the delay again after it.
            while moment > waited:
                await trio.sleep_until(newest.sent_at + moment)
                past = await self.run.meter.first_outputs(newest)
                remaining = deadline.remaining + trio.current_time() - newest.sent_at
                moment, waited = race_moment(past, timeout, remaining), moment + _DELAY_TOLERANCE_S
            if self._in_flight[-1:] == [newest] and not any(each.began for each in self._in_flight):
                return

    async def _one_by_one(self, deadline: Deadline) -> Value:
        async with self.run.meter.turn(self.member, deadline):
            failures, began, failing_since = 0, trio.current_time(), math.inf
            while self._has_generation():
                self.run.report(self.step, "running", timeout_ms=deadline.timeout_ms)
                try:
                    return await self._attempt(deadline)
                except ModelError as error:
                    if error.kind == "spend_exhausted" and self._had_extra and self.last_error:
                        break
                    self.last_error = error
                    failures += 1
                    wait = backoff(failures, error.retry_after, deadline.remaining) if error.transient else 0
                    worth_retrying = error.transient or error.kind == "invalid"
                    worth_retrying &= failures != self.run.policy.max_tries
                    if self._in_campaign and error.transient:
                        failing_since = min(failing_since, trio.current_time())
                        has_time = trio.current_time() + wait < failing_since + MAX_CAMPAIGN_RETRY_S
                    else:
                        has_time = wait < deadline.remaining
                    if not (worth_retrying and has_time and self._has_generation()):
                        raise
                    self._give_up_if_dead(error, failures, began, wait)
                self.run.report(
                    self.step, "retrying", timeout_ms=deadline.timeout_ms, detail=str(self.last_error)
                )
                with deadline.paused() if self._in_campaign else nullcontext():
                    await trio.sleep(wait)
        raise self.last_error or ModelError("spend_exhausted", "no attempts were left")

    @property
    def _in_campaign(self) -> bool:
        return self.run.policy.outlasts_outages

    def _has_generation(self) -> bool:
        if not self.billable and self._lost_one and not self._had_extra:
            self._had_extra = True
            self.billable += self.run.headroom.take(self.member, [None])
        return self.billable > 0

    def _give_up_if_dead(self, error: ModelError, failures: int, began: float, wait: float) -> None:
        run = self.run
        if run.has_output.setdefault(self.step, False) or failures < 2:
            return
        since = run.others_answered_at(self.step)
        if since is not None and trio.current_time() + wait > max(since, began) + DEAD_AFTER_S:
            message = f"given up after {failures} failures, since the others had answered: {error}"
            raise ModelError(error.kind, message)

    async def _attempt(self, deadline: Deadline) -> Value:
        generation = Generation(self.member, self.request(self.last_error), self.step, deadline)
        if self._in_campaign:
            generation.max_pause = MAX_CAMPAIGN_RETRY_S
        self.billable -= 1
        try:
            async with observed(self.run, generation):
                generation.sent_at = trio.current_time()
                self._in_flight.append(generation)
                self._sent.set()
                try:
                    return self.read(await self._generate(generation))
                finally:
                    self._in_flight.remove(generation)
        except ModelError as error:
            self._lost_one |= generation.began and error.transient
            raise
        finally:
            self.billable += not generation.began

    async def _generate(self, generation: Generation) -> Reply:
        stall_seconds = self.run.policy.stall_timeout_ms / 1000
        if generation.request.tools and not self.member.streams_calls:
            stall_seconds = math.inf
        stall = trio.CancelScope()

        def on_output(text: str) -> None:
            now = trio.current_time()
            stall.deadline = now + stall_seconds
            if not generation.began:
                generation.began = self._had_output = self.run.has_output[self.step] = True
                generation.first_output_ms = round((now - generation.sent_at) * 1000)
                self._prefix_cached.set()
            # If two requests race, stream only the older one.
            if text and self.on_text and generation is next(each for each in self._in_flight if each.began):
                self.on_text(text)

        with stall:
            try:
                reply = await call_generate(self.member.model, generation.request, on_output)
            except ModelError as error:
                generation.began |= error.kind == "invalid"
                generation.dropped = error.dropped
                raise
            on_output("")
            require_well_formed(reply)
            generation.reply = reply
            if reply.caveat:
                self.run.note(f"{self.member.id} {reply.caveat}.")
            return reply
        raise ModelError("stalled", f"its output stopped for {stall_seconds:g} s (modes.stallTimeoutMs)")
