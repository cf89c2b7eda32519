"""Wait out an outage: until its stated reset, or else with back-off, and no longer than the user allows."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import trio

from moot_actors.kernel.results import Outage
from moot_records.wording import listed

FIRST_BACKOFF_SECONDS = 5.0
MAX_BACKOFF_SECONDS = 300.0
MAX_WAITING_HOURS = 12
# A reset is a time on the wall clock, which keeps running while the machine sleeps.
MAX_NAP_SECONDS = 15.0


class GaveUp(Exception):
    """The outage cannot be waited out. The message says why."""


def wall_clock() -> datetime:
    return datetime.now(UTC)


@dataclass(kw_only=True)
class Wait:
    """The pauses between the tries of one arena or review."""

    until: datetime | None
    """When to give up. Without it, that is after `MAX_WAITING_HOURS`, not counting suspension."""
    announce: Callable[[str, datetime], Awaitable[None]]
    """Gets what is waited for, and when the next try is."""
    now: Callable[[], datetime] = wall_clock
    _began: float | None = field(default=None, init=False)
    _pauses: int = field(default=0, init=False)

    async def pause(self, outages: Sequence[Outage]) -> None:
        """Return when one of these members is worth trying again. Raises `GaveUp`."""
        passing = [outage for outage in outages if outage.passes_by_itself]
        if not passing:
            raise GaveUp(describe(outages))
        if self._began is None:
            self._began = trio.current_time()
        now, waited = self.now(), timedelta(seconds=trio.current_time() - self._began)
        backoff = min(FIRST_BACKOFF_SECONDS * 2 ** min(self._pauses, 10), MAX_BACKOFF_SECONDS)
        self._pauses += 1
        limit = self.until or now + timedelta(hours=MAX_WAITING_HOURS) - waited
        first_reset = min(outage.resets_at or now for outage in passing)
        if first_reset >= limit:
            bound = f"--until ({clock_time(limit, now)})" if self.until else f"{MAX_WAITING_HOURS} hours"
            why = f"The outage lasted beyond {bound}."
            if first_reset > now:
                why = f"The limit resets at {clock_time(first_reset, now)}, which is beyond {bound}."
            raise GaveUp(f"{why} {describe(passing)}")
        next_try = min(max(first_reset, now + timedelta(seconds=backoff)), limit)
        await self.announce(f"until {clock_time(next_try, now)} for {describe(passing)}", next_try)
        while (left := (next_try - self.now()).total_seconds()) > 0:  # noqa: ASYNC110 (the wall clock may jump)
            await trio.sleep(min(left, MAX_NAP_SECONDS))


def describe(outages: Sequence[Outage]) -> str:
    members = listed(list(dict.fromkeys(outage.member for outage in outages)))
    errors = "; ".join(list(dict.fromkeys(outage.error.rstrip(".") for outage in outages))[:2])
    return f"{members}: {errors}."


def clock_time(moment: datetime, now: datetime) -> str:
    is_soon = abs(moment - now) < timedelta(hours=20)
    return moment.astimezone().strftime("%H:%M" if is_soon else "%H:%M on %d %b")
