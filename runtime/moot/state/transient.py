"""Where a host keeps its runs while `modes.runStore` is false: the same tables, in memory alone."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from moot.state import tables
from moot.state.database import Database
from moot.state.store import RunStore
from moot.state.writer import Writer

KEPT_RESULTS = 200


class TransientStore(RunStore):
    def __init__(self, writer: Writer) -> None:
        super().__init__(writer, _MemoryDatabase(Path(":memory:"), tables.MIGRATIONS))

    def _hold(self) -> None:
        """No other process sees these runs."""

    def _sweep(self, connection: sqlite3.Connection) -> None:
        older = connection.execute(
            "SELECT id FROM runs WHERE finished IS NOT NULL ORDER BY finished DESC LIMIT -1 OFFSET ?",
            (KEPT_RESULTS,),
        )
        tables.remove(connection, older.fetchall())


class _MemoryDatabase(Database):
    @contextmanager
    def _connected(self, *, create: bool = True) -> Iterator[sqlite3.Connection]:
        with self._in_use:
            if self._connection is None:
                self._connection = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
                self._connection.execute("PRAGMA temp_store = MEMORY")
                self._migrate(self._connection)
            yield self._connection
