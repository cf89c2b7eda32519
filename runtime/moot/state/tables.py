"""The run store's tables, and the rows that go into them."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from moot.state.database import Migration, Row, execute_for_rows
from moot_actors.kernel.results import Status, Tool
from moot_records import Record

STORE_FILE = "runs.sqlite"


def _add_attempts(connection: sqlite3.Connection, folder: Path) -> None:
    """Format 1 kept each attempt in a file of its own, beside the database."""
    connection.execute(
        "CREATE TABLE attempts ("
        " project BLOB NOT NULL, tool TEXT NOT NULL, at REAL NOT NULL, repeats TEXT,"
        " PRIMARY KEY (project, tool))"
    )
    for file in folder.glob(".attempt-*"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            old = json.loads(file.read_bytes())
            put(
                connection, [Attempt(Path(old["project"]), old["tool"], old["at"], old["repeats"]).as_write()]
            )
            file.unlink()


MIGRATIONS: list[Migration] = [
    """
    CREATE TABLE runs (
        id TEXT PRIMARY KEY, project BLOB NOT NULL, tool TEXT NOT NULL, title TEXT NOT NULL,
        status TEXT NOT NULL, created REAL NOT NULL, finished REAL, cost_usd REAL,
        keep_days REAL NOT NULL, owner TEXT
    );
    CREATE INDEX runs_by_age ON runs (created);
    CREATE INDEX runs_by_expiry ON runs (coalesce(finished, created) + keep_days * 86400);
    CREATE TABLE requests (run_id TEXT PRIMARY KEY, request TEXT NOT NULL);
    CREATE TABLE results (run_id TEXT PRIMARY KEY, result TEXT NOT NULL);
    CREATE TABLE steps (
        run_id TEXT NOT NULL, key TEXT NOT NULL, outcome TEXT NOT NULL, PRIMARY KEY (run_id, key)
    );
    CREATE TABLE events (
        run_id TEXT NOT NULL, number INTEGER NOT NULL, event TEXT NOT NULL, PRIMARY KEY (run_id, number)
    ) WITHOUT ROWID;
    CREATE TABLE idempotency_keys (digest TEXT PRIMARY KEY, run_id TEXT NOT NULL)
    """,
    _add_attempts,
]

Table = Literal["runs", "requests", "results", "steps", "events", "idempotency_keys", "attempts"]
Write = tuple[Table, Row]

RunStatus = Literal["queued", "running", "interrupted"] | Status
UNFINISHED = ("queued", "running")
# A run within a campaign has the id CAMPAIGN-tNAME. Such parts can be found by id, but are not listed.
PART_MARK = "-t"
IS_WHOLE = f"id NOT GLOB '*{PART_MARK}[0-9]*'"


def is_part(run_id: str) -> bool:
    return run_id.partition(PART_MARK)[2][:1].isdigit()


class Attempt(NamedTuple):
    """The latest time that a tool was asked for in a project.

    A run that is refused, or has wrong arguments, is not stored. Its attempt keeps `last` from meaning the
    run before it.
    """

    project: Path
    tool: str
    at: float
    repeats: str | None = None
    """For a retry with an idempotency key, the run that answered it."""

    def as_write(self) -> Write:
        return "attempts", (os.fsencode(self.project), self.tool, float(self.at), self.repeats)


class RunEntry(Record):
    """A run as it is listed."""

    run_id: str
    project: str
    tool: Tool
    title: str
    """The start of the question or task."""
    status: RunStatus
    """`interrupted` if it has no result and no live owner."""
    created_at: datetime
    finished_at: datetime | None = None
    cost_usd: float | None = None
    """Null if it is unknown, or the run has not finished."""


def entry_from(row: Row, *, owner_lives: bool) -> RunEntry:
    run_id, project, tool, title, status, created, finished, cost_usd, _, _ = row
    return RunEntry(
        run_id=run_id,
        project=os.fsdecode(project),
        tool=tool,
        title=title,
        status="interrupted" if status in UNFINISHED and not owner_lives else status,
        created_at=datetime.fromtimestamp(created, UTC),
        finished_at=None if finished is None else datetime.fromtimestamp(finished, UTC),
        cost_usd=cost_usd,
    )


def put(connection: sqlite3.Connection, writes: Iterable[Write]) -> None:
    """Insert or replace whole rows, so that repeating a failed write is safe. A step of None is deleted."""
    tables: dict[Table, list[Row]] = defaultdict(list)
    forgotten: list[Row] = []
    for table, row in writes:
        if table == "steps" and row[2] is None:
            forgotten.append(row[:2])
        else:
            tables[table].append(row)
    for table, rows in tables.items():
        execute_for_rows(connection, f"INSERT OR REPLACE INTO {table} VALUES {{rows}}", rows)
    connection.executemany("DELETE FROM steps WHERE run_id = ? AND key = ?", forgotten)


def expire(connection: sqlite3.Connection, now: float, is_alive: Callable[[str | None], bool]) -> None:
    old = connection.execute(
        "SELECT id, owner FROM runs WHERE coalesce(finished, created) + keep_days * 86400 < ?", (now,)
    )
    remove(connection, [(run_id,) for run_id, owner in old.fetchall() if not is_alive(owner)])
    connection.execute("DELETE FROM attempts WHERE at < (SELECT min(created) FROM runs)")


def remove(connection: sqlite3.Connection, ids: list[Row]) -> None:
    for table in ("requests", "results", "steps", "events", "idempotency_keys"):
        execute_for_rows(connection, f"DELETE FROM {table} WHERE run_id IN (VALUES {{rows}})", ids)
    execute_for_rows(connection, "DELETE FROM runs WHERE id IN (VALUES {rows})", ids)
