"""Admits, pays for and records each generation of one run."""

import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime

import trio

from moot.providers.breaker import BreakerAttempt
from moot.providers.charges import charge_for, prompt_bytes, reported_usage
from moot.providers.gate import Gates
from moot.providers.spend import RunSpend, SpendCaps, cost_of
from moot.state.ledger import Ledger, LedgerLine
from moot.state.spending import Charge, Reservation, Spending
from moot_actors.calls.members import Member
from moot_actors.calls.metering import Generation
from moot_actors.calls.model import ModelError
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.results import Cost, Tool


class RunMeter:
    """Implements `moot_actors.calls.metering.Meter`."""

    def __init__(
        self,
        *,
        run_id: str,
        tool: Tool,
        gates: Gates,
        caps: SpendCaps,
        spending: Spending,
        ledger: Ledger | None,
    ) -> None:
        self._run_id = run_id
        self._tool = tool
        self._gates = gates
        self.account = RunSpend(run_id, caps, spending)
        self._ledger = ledger
        self._providers_seen: set[str] = set()

    def cost(self) -> Cost:
        return self.account.cost()

    def count_within(self, outer: "RunMeter", *, stored_apart: bool = False) -> None:
        """Before any call: make this run's cost part of the run that called it, under one `maxSpendUsd`."""
        self.account.count_within(outer.account, stored_apart=stored_apart)

    async def restore(self) -> None:
        """Count what the run spent before it was interrupted. Raises `StateError` if that cannot be read."""
        await self.account.restore()

    @asynccontextmanager
    async def turn(self, member: Member, deadline: Deadline) -> AsyncIterator[None]:
        slots = self._gates.slots(member)
        if member.provider not in self._providers_seen:
            # Only once per run, so that an older run's calls do not undo a change to the limit.
            self._providers_seen.add(member.provider)
            slots.resize(member.max_concurrent)
        await slots.acquire(self._run_id, deadline)
        try:
            yield
        finally:
            slots.release()

    @asynccontextmanager
    async def metered(self, generation: Generation) -> AsyncIterator[None]:
        reservation, attempt = await self._admit(generation)
        error: BaseException | None = None
        try:
            yield
        except BaseException as raised:
            error = raised
            raise
        finally:
            outcome = _outcome(generation, error)
            charge = charge_for(generation, interrupted=outcome in ("timeout", "cancelled"))
            if charge and generation.step.phase in ("judge", "examine"):
                charge = replace(charge, is_for_judging=True)
            self.account.settle(reservation, charge)
            generation.outcome, generation.cost = outcome, cost_of([charge] if charge else [])
            self._tell_gates(generation, attempt, outcome, error)
            self._record(generation, attempt, outcome, charge)
            del error  # Its traceback holds this frame.

    async def first_outputs(self, generation: Generation) -> Sequence[float]:
        return await self._gates.first_outputs.of(generation.member.id, generation.step.phase, self._ledger)

    async def _admit(self, generation: Generation) -> tuple[Reservation | None, BreakerAttempt]:
        member = generation.member
        breaker = self._gates.breaker(member)
        breaker.check(member.id, trio.current_time())
        reservation = await self.account.reserve(generation)
        try:
            await self._gates.pause(member).wait(member.provider, generation.deadline)
            attempt = BreakerAttempt(trio.current_time(), lambda: generation.began)
            breaker.admit(member.id, attempt)
        except BaseException:
            self.account.settle(reservation, None)
            raise
        return reservation, attempt

    def _tell_gates(
        self, generation: Generation, attempt: BreakerAttempt, outcome: str, error: BaseException | None
    ) -> None:
        now = trio.current_time()
        breaker = self._gates.breaker(generation.member)
        if (ms := generation.first_output_ms) is not None:
            self._gates.first_outputs.add(generation.member.id, generation.step.phase, ms)
        limit = error if isinstance(error, ModelError) and error.kind == "rate_limit" else None
        if limit and (limit.retry_after or 0) <= generation.max_pause:
            self._gates.pause(generation.member).extend(limit)
        # A timeout counts as a hang only if the call had at least half of the deadline.
        hung = outcome == "timeout" and (now - attempt.started) * 2000 >= generation.deadline.timeout_ms
        if generation.began or generation.reply:
            breaker.answered(attempt)
        elif outcome in ("unavailable", "stalled"):
            breaker.failed(attempt, now, str(error))
        elif hung:
            breaker.failed(attempt, now, f"no output in {now - attempt.started:.0f} s")
        elif outcome in ("timeout", "cancelled", "failed"):
            breaker.abandoned(attempt, now)
        else:
            breaker.answered(attempt)

    def _record(
        self, generation: Generation, attempt: BreakerAttempt, outcome: str, charge: Charge | None
    ) -> None:
        if self._ledger is None:
            return
        usage = reported_usage(generation)
        usd = charge.usd if charge else 0
        self._ledger.add(
            LedgerLine(
                time=datetime.now(UTC),
                run_id=self._run_id,
                tool=self._tool,
                member=generation.member.id,
                phase=generation.step.phase,
                round=generation.step.round,
                outcome=outcome,
                duration_ms=round((trio.current_time() - attempt.started) * 1000),
                first_output_ms=generation.first_output_ms,
                timeout_ms=generation.deadline.timeout_ms,
                input_tokens=usage.input_tokens if usage else None,
                output_tokens=usage.output_tokens if usage else None,
                cost_usd=None if usd is None else float(usd),
                prompt_sha256=hashlib.sha256(prompt_bytes(generation.request)).hexdigest(),
            )
        )


def _outcome(generation: Generation, error: BaseException | None) -> str:
    if error is None:
        return "ok"
    if isinstance(error, ModelError):
        return error.kind
    if isinstance(error, Exception):
        return "failed"
    return "timeout" if generation.deadline.expired else "cancelled"
