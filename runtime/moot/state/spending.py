"""What every process has spent and reserved, for the daily cap and for resumed runs."""

import math
import sqlite3
import time
import uuid
from collections import deque
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Literal

import trio

from moot.state.database import Database, execute_for_rows
from moot.state.owners import is_alive, this_process
from moot.state.tables import PART_MARK, is_part
from moot.state.writer import Outbox, Writer

# Amounts are whole billionths of a dollar, so that SQL adds them exactly.
NANO = 10**9
MINUTES_PER_DAY = 24 * 60
KEEP_DAYS = 90
# At most this many settlements are held in memory while the file cannot be written.
MAX_UNWRITTEN = 100_000
# Other processes cannot say when they settle, so a waiting call looks this often.
POLL_SECONDS = 0.5

MIGRATIONS = [
    """
    CREATE TABLE charges (
        run_id TEXT NOT NULL, member TEXT NOT NULL, minute INTEGER NOT NULL, counted INTEGER NOT NULL,
        known INTEGER, calls INTEGER NOT NULL, input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL
    );
    CREATE INDEX charges_by_minute ON charges (minute);
    CREATE TABLE minutes (minute INTEGER PRIMARY KEY, counted INTEGER NOT NULL);
    CREATE TRIGGER add_to_minute AFTER INSERT ON charges WHEN new.counted > 0 BEGIN
        INSERT INTO minutes VALUES (new.minute, new.counted)
        ON CONFLICT (minute) DO UPDATE SET counted = counted + excluded.counted;
    END;
    CREATE TABLE reservations (
        id TEXT PRIMARY KEY, run_id TEXT NOT NULL, member TEXT NOT NULL, minute INTEGER NOT NULL,
        amount INTEGER NOT NULL, owner TEXT NOT NULL
    )
    """
]


@dataclass(frozen=True, kw_only=True)
class Charge:
    """What one generation cost."""

    member: str
    usd: Decimal | None
    """None is unknown."""
    counted_usd: Decimal
    """What counts against the caps: the cost where it is known, else a worst case."""
    calls: int = 1
    """0 if it was not billable."""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    saved_usd: Decimal = Decimal(0)
    """Neither of these two is stored, so a resumed run shows only what it has saved since."""
    is_for_judging: bool = False
    """Whether a judge or an examiner made the call. It is not stored either."""


@dataclass(kw_only=True)
class Reservation:
    """An amount set aside for one generation."""

    run_id: str
    member: str
    usd: Decimal
    daily_cap: Decimal | None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    verdict: Literal["granted", "wait", "exhausted"] = "wait"
    """`wait` means that it fits beside what was spent, but not beside the calls in flight."""
    spent_today: Decimal = Decimal(0)


@dataclass(frozen=True)
class _Settlement:
    run_id: str
    reservation: Reservation | None
    charge: Charge | None


class Spending:
    """Holds amounts and ids only, so it is kept even when the run store and the ledger are off."""

    def __init__(self, writer: Writer, folder: Path) -> None:
        self._database = Database(folder / "spend.sqlite", MIGRATIONS)
        self._outbox = Outbox[Reservation | _Settlement](writer, self._database.path, self._write)
        self._unwritten = deque[_Settlement](maxlen=MAX_UNWRITTEN)
        self._line = trio.Lock()
        self._budget_freed = trio.Event()

    async def reserve(self, reservation: Reservation) -> None:
        """Wait until it is granted or exhausted, or raise `StateError`. Settle it however this ends."""
        if reservation.daily_cap is None or not self._line.locked():
            await self._outbox.commit(reservation)
        if reservation.verdict == "wait":
            # Only the first in line asks again, so thousands can wait, and none starves.
            async with self._line:
                while reservation.verdict == "wait":
                    self._budget_freed = trio.Event()
                    await self._outbox.commit(reservation)
                    if reservation.verdict == "wait":
                        with trio.move_on_after(POLL_SECONDS):
                            await self._budget_freed.wait()

    def settle(self, run_id: str, reservation: Reservation | None, charge: Charge | None) -> None:
        if reservation or charge:
            self._outbox.add(_Settlement(run_id, reservation, charge))
        if reservation:
            self._budget_freed.set()

    async def charges(self, run_id: str) -> list[Charge]:
        """Return a run's charges and its parts'. Calls that died in flight count at their worst case."""
        own = "run_id = ?1" if is_part(run_id) else f"run_id = ?1 OR run_id GLOB ?1 || '{PART_MARK}*'"
        await self._outbox.flush()
        if await self._database.query(f"SELECT 1 FROM reservations WHERE {own}", run_id):
            await self._database.transact(_charge_dead_processes)
        rows = await self._database.query(
            f"SELECT member, known, counted, calls, input_tokens, output_tokens FROM charges WHERE {own}",
            run_id,
        )
        return [
            Charge(
                member=member,
                usd=None if known is None else _usd(known),
                counted_usd=_usd(counted),
                calls=calls,
                input_tokens=input_tokens,
                output_tokens=output_tokens,
            )
            for member, known, counted, calls, input_tokens, output_tokens in rows
        ]

    def leave(self) -> None:
        """Try once more to write the settlements that are held."""
        if self._outbox.problem:
            self._outbox.add(_Settlement("", None, None))

    def close(self) -> None:
        self._database.close()

    def _write(self, items: list[Reservation | _Settlement]) -> None:
        # Until they are written, a paid call is missing from the total and its reservation blocks others.
        self._unwritten += [item for item in items if isinstance(item, _Settlement)]
        settled = {settlement.reservation.id for settlement in self._unwritten if settlement.reservation}
        asked = [item for item in items if isinstance(item, Reservation) and item.id not in settled]
        minute = int(time.time() // 60)
        with self._database.transaction() as connection:
            execute_for_rows(
                connection,
                "DELETE FROM reservations WHERE id IN (VALUES {rows})",
                [(id_,) for id_ in settled],
            )
            charges = [_charge_row(s.run_id, s.charge, minute) for s in self._unwritten if s.charge]
            execute_for_rows(connection, "INSERT INTO charges VALUES {rows}", charges)
            if asked:
                _decide(connection, asked, minute)
            if self._database.sweep_is_due():
                oldest = minute - KEEP_DAYS * MINUTES_PER_DAY
                connection.execute("DELETE FROM charges WHERE minute < ?", (oldest,))
                connection.execute("DELETE FROM minutes WHERE minute < ?", (oldest,))
        self._unwritten.clear()


def _decide(connection: sqlite3.Connection, asked: list[Reservation], minute: int) -> None:
    _charge_dead_processes(connection)
    spent, reserved = connection.execute(
        "SELECT (SELECT coalesce(sum(counted), 0) FROM minutes WHERE minute >= ?),"
        " (SELECT coalesce(sum(amount), 0) FROM reservations)",
        (minute - MINUTES_PER_DAY,),
    ).fetchone()
    granted = []
    for reservation in asked:
        amount = _nano(reservation.usd)
        cap = math.inf if reservation.daily_cap is None else _nano(reservation.daily_cap)
        reservation.spent_today = _usd(spent)
        if spent + amount > cap:
            reservation.verdict = "exhausted"
        elif spent + reserved + amount <= cap:
            reservation.verdict = "granted"
            reserved += amount
            granted.append(
                (reservation.id, reservation.run_id, reservation.member, minute, amount, this_process())
            )
        else:
            reservation.verdict = "wait"
    execute_for_rows(connection, "INSERT INTO reservations VALUES {rows}", granted)


def _charge_dead_processes(connection: sqlite3.Connection) -> None:
    """No one will settle these calls, and they may have been billed in full."""
    others = connection.execute("SELECT DISTINCT owner FROM reservations WHERE owner != ?", (this_process(),))
    for (owner,) in others.fetchall():
        if not is_alive(owner):
            connection.execute(
                "INSERT INTO charges SELECT run_id, member, minute, amount, NULL, 1, 0, 0"
                " FROM reservations WHERE owner = ?",
                (owner,),
            )
            connection.execute("DELETE FROM reservations WHERE owner = ?", (owner,))


def _charge_row(run_id: str, charge: Charge, minute: int) -> tuple[object, ...]:
    known = None if charge.usd is None else _nano(charge.usd)
    counted = _nano(charge.counted_usd)
    return (
        run_id,
        charge.member,
        minute,
        counted,
        known,
        charge.calls,
        charge.input_tokens,
        charge.output_tokens,
    )


def _nano(usd: Decimal) -> int:
    # An absurd price must not overflow SQLite's integers.
    return math.ceil(min(usd, Decimal(10**6)) * NANO)


def _usd(nano: int) -> Decimal:
    return Decimal(nano) / NANO
