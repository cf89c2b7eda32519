"""A run's cost, and the spend caps: a call reserves its worst case, and settles on what it used."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from decimal import Decimal

import trio

from moot.errors import StateError
from moot.providers.charges import cost_is_bounded, is_free, worst_case_usd
from moot.state.spending import Charge, Reservation, Spending
from moot_actors.calls.members import Member
from moot_actors.calls.metering import Generation
from moot_actors.calls.model import ModelError
from moot_actors.kernel.results import Cost

_SUMMED = ("counted_usd", "calls", "input_tokens", "output_tokens", "cached_tokens", "saved_usd")


@dataclass(frozen=True, kw_only=True)
class SpendCaps:
    run_usd: Decimal | None = None
    daily_usd: Decimal | None = None

    @property
    def any(self) -> bool:
        return self.run_usd is not None or self.daily_usd is not None


@dataclass
class _RunTotal:
    """What counts against `maxSpendUsd`."""

    spent: Decimal = Decimal(0)
    reserved: Decimal = Decimal(0)
    kept_for_examiners: Decimal = Decimal(0)
    settled: trio.Event = field(default_factory=trio.Event)


class RunSpend:
    """One run's spend. `spending` shares it with other runs and processes, and keeps it for a resume."""

    def __init__(self, run_id: str, caps: SpendCaps, spending: Spending) -> None:
        self._run_id = run_id
        self._caps = caps
        self._spending = spending
        self._charges: list[Charge] = []
        """Summed by kind, so that the list does not grow in a run that lasts for weeks."""
        self._total = _RunTotal()
        self._outer: RunSpend | None = None

    def count_within(self, outer: "RunSpend", *, stored_apart: bool = False) -> None:
        """Charges are stored as the outer run's, unless this run is a part that can be resumed itself."""
        self._outer, self._total = outer, outer._total
        if not stored_apart:
            self._run_id = outer._run_id

    @contextmanager
    def keeping_for_examiner(self, usd: Decimal) -> Iterator[None]:
        """Inside the block, only an examiner's calls may use the last `usd` under a cap."""
        self._total.kept_for_examiners += usd
        try:
            yield
        finally:
            self._total.kept_for_examiners -= usd

    async def restore(self) -> None:
        charges = await self._spending.charges(self._run_id)
        for charge in charges:
            self._include(charge)
        if not self._outer:  # An outer run has already counted its parts' charges.
            self._total.spent += sum(charge.counted_usd for charge in charges)

    def cost(self, member: str | None = None) -> Cost:
        """Return the cost of the whole run, or of one member's part in it."""
        return cost_of([charge for charge in self._charges if member in (None, charge.member)])

    def usd_as_contestant(self, member: str) -> float | None:
        own = [charge for charge in self._charges if charge.member == member and not charge.is_for_judging]
        return cost_of(own).usd

    def judging_usd(self) -> float | None:
        return cost_of([charge for charge in self._charges if charge.is_for_judging]).usd

    async def reserve(self, generation: Generation) -> Reservation | None:
        """Reserve the call's worst case, pausing the deadline while waiting. Raises `ModelError`."""
        price = generation.member.price
        if not self._caps.any:
            return None
        with generation.deadline.paused():
            worst = worst_case_usd(price, generation.request) if price else Decimal(0)
            return await self.reserve_usd(
                generation.member, worst, examines=generation.step.phase == "examine"
            )

    async def reserve_usd(
        self, member: Member, usd: Decimal, *, examines: bool = False
    ) -> Reservation | None:
        """Like `reserve`, for a call whose worst case is already known, such as a worker's."""
        if not self._caps.any or is_free(member):
            return None
        if not cost_is_bounded(member):
            raise ModelError(
                "failed", f"{member.id} was not called: a spend cap is set and its cost has no bound"
            )
        kept = Decimal(0) if examines else self._total.kept_for_examiners
        daily_cap = None if self._caps.daily_usd is None else self._caps.daily_usd - kept
        reservation = Reservation(run_id=self._run_id, member=member.id, usd=usd, daily_cap=daily_cap)
        await self._wait_for_run_cap(reservation, kept)
        self._total.reserved += reservation.usd
        try:
            await self._reserve_in_day(reservation, kept)
        except BaseException:
            self.settle(reservation, None)
            raise
        return reservation

    def settle(self, reservation: Reservation | None, charge: Charge | None) -> None:
        if charge:
            self._add(charge)
        if reservation:
            self._total.reserved -= reservation.usd
            self._total.settled.set()
            self._total.settled = trio.Event()
        self._spending.settle(self._run_id, reservation, charge)

    def _add(self, charge: Charge) -> None:
        self._include(charge)
        self._total.spent += charge.counted_usd
        if self._outer:
            self._outer._include(charge)

    def _include(self, charge: Charge) -> None:
        def kind(each: Charge) -> tuple[str, bool, bool]:
            return each.member, each.is_for_judging, each.usd is None

        for index, total in enumerate(self._charges):
            if kind(total) == kind(charge):
                sums = {name: getattr(total, name) + getattr(charge, name) for name in _SUMMED}
                usd = None if total.usd is None or charge.usd is None else total.usd + charge.usd
                self._charges[index] = replace(total, usd=usd, **sums)
                return
        self._charges.append(charge)

    async def _wait_for_run_cap(self, reservation: Reservation, kept: Decimal) -> None:
        cap = self._caps.run_usd
        while cap is not None and self._total.spent + self._total.reserved + reservation.usd > cap - kept:
            if self._total.spent + reservation.usd > cap - kept:
                raise _over_cap(reservation, "maxSpendUsd", cap, self._total.spent, "by this run", kept)
            await self._total.settled.wait()

    async def _reserve_in_day(self, reservation: Reservation, kept: Decimal) -> None:
        cap = self._caps.daily_usd
        try:
            await self._spending.reserve(reservation)
        except StateError as error:
            # A run's own cap holds in memory. The daily one cannot, so it fails closed.
            if cap is not None:
                raise ModelError(
                    "spend_exhausted", f"modes.budget.maxDailyUsd cannot be checked: {error}"
                ) from None
        if cap is not None and reservation.verdict == "exhausted":
            raise _over_cap(
                reservation, "maxDailyUsd", cap, reservation.spent_today, "in the last 24 hours", kept
            )


def _over_cap(
    reservation: Reservation, key: str, cap: Decimal, spent: Decimal, when: str, kept: Decimal
) -> ModelError:
    if kept:
        when += f", with ${kept:.4f} kept back for the examiner"
    return ModelError(
        "spend_exhausted",
        f"a call to {reservation.member} may cost ${reservation.usd:.4f}, and ${spent:.4f} has been spent "
        f"{when}; raise modes.budget.{key} (${cap}) to allow it",
    )


def cost_of(charges: Sequence[Charge]) -> Cost:
    known = float(sum(charge.usd for charge in charges if charge.usd is not None))
    unpriced = sorted({charge.member for charge in charges if charge.usd is None})
    return Cost(
        usd=None if unpriced else known,
        known_usd=known,
        calls=sum(charge.calls for charge in charges),
        input_tokens=sum(charge.input_tokens for charge in charges),
        output_tokens=sum(charge.output_tokens for charge in charges),
        cached_tokens=sum(charge.cached_tokens for charge in charges),
        saved_usd=float(sum(charge.saved_usd for charge in charges)),
        unpriced_members=unpriced,
    )
