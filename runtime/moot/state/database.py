"""A versioned, owner-only SQLite file that does not exist until something is written to it."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import trio

from moot.errors import StateError
from moot.state.files import LOCK_WAIT_SECONDS, locked, too_new, unusable

MAX_ROWS_PER_STATEMENT = 500
SWEEP_EVERY_SECONDS = 3_600

Row = tuple[Any, ...]
Value = TypeVar("Value")
# An SQL script, or a function that is given the state folder and runs within a transaction.
Migration = str | Callable[[sqlite3.Connection, Path], None]


class Database:
    """`migrations[n]` upgrades format n to n + 1. Append new ones, and never edit a released one."""

    def __init__(self, path: Path, migrations: Sequence[Migration]) -> None:
        self.path = path
        self._migrations = migrations
        self._connection: sqlite3.Connection | None = None
        self._in_use = threading.Lock()
        self._thread = trio.CapacityLimiter(1)
        self._next_sweep = 0.0

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Open a write transaction. This blocks, so call it in a thread."""
        with self._connected() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    async def transact(self, work: Callable[[sqlite3.Connection], Value]) -> Value:
        def in_thread() -> Value:
            with self.transaction() as connection:
                return work(connection)

        return await trio.to_thread.run_sync(in_thread, limiter=self._thread)

    async def query(self, statement: str, *values: object) -> list[Row]:
        def in_thread() -> list[Row]:
            with self._connected(create=False) as connection:
                return connection.execute(statement, values).fetchall()

        try:
            return await trio.to_thread.run_sync(in_thread, limiter=self._thread)
        except _NothingStored:
            return []

    def sweep_is_due(self) -> bool:
        """Whether to remove what has expired: at a process's first write, and then once an hour."""
        due = time.time() >= self._next_sweep
        if due:
            self._next_sweep = time.time() + SWEEP_EVERY_SECONDS
        return due

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    @contextmanager
    def _connected(self, *, create: bool = True) -> Iterator[sqlite3.Connection]:
        with self._in_use:
            try:
                if not self.path.exists():
                    self.close()  # It may have been deleted under a running host.
                    if not create:
                        raise _NothingStored
                yield self._connection or self._open()
            except (sqlite3.Error, OSError) as error:
                self.close()
                raise self._explain(error) from error

    def _open(self) -> sqlite3.Connection:
        # SQLite does not wait for other processes while it switches a new file to WAL.
        with locked(self.path):
            if not self.path.exists():
                self.path.touch(mode=0o600)
            connection = sqlite3.connect(
                self.path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                self._migrate(connection)
            except BaseException:
                connection.close()
                raise
        self._connection = connection
        return connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if found > len(self._migrations):
            raise too_new(self.path, found, len(self._migrations))
        # A commit survives a crash of the process. A power cut loses at most the last few commits.
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        for version, migration in enumerate(self._migrations[found:], start=found + 1):
            if isinstance(migration, str):
                connection.executescript(f"BEGIN IMMEDIATE; {migration}")
            else:
                connection.execute("BEGIN IMMEDIATE")
                migration(connection, self.path.parent)
            connection.execute(f"PRAGMA user_version = {version}")
            connection.commit()

    def _explain(self, error: Exception) -> StateError:
        if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return StateError(
                f"{self.path} is damaged ({error}). Move it away, and Moot will create a new one"
            )
        return unusable(self.path, error)


class MemoryDatabase(Database):
    """The same interface, with nothing written to disk."""

    def __init__(self, migrations: Sequence[Migration]) -> None:
        super().__init__(Path(os.devnull, "memory"), migrations)

    @contextmanager
    def _connected(self, *, create: bool = True) -> Iterator[sqlite3.Connection]:
        with self._in_use:
            if self._connection is None:
                self._connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
                self._connection.execute("PRAGMA temp_store = MEMORY")
                self._migrate(self._connection)
            yield self._connection


class _NothingStored(Exception):
    pass


def execute_for_rows(connection: sqlite3.Connection, statement: str, rows: Sequence[Row]) -> None:
    """Run a statement in which `{rows}` stands for a VALUES list.

    `executemany` gives up the GIL for each row, and beside a busy event loop takes milliseconds to regain it.
    """
    for start in range(0, len(rows), MAX_ROWS_PER_STATEMENT):
        some = rows[start : start + MAX_ROWS_PER_STATEMENT]
        one = f"({','.join('?' * len(some[0]))})"
        values = [value for row in some for value in row]
        connection.execute(statement.format(rows=",".join([one] * len(some))), values)
