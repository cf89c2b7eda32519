"""The run store: every run's request, steps, events and result."""

import functools
import hashlib
import json
import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from moot.errors import StateError, UsageError
from moot.state import tables
from moot.state.database import Database, MemoryDatabase, Row
from moot.state.owners import OwnerLocks, is_alive, this_process
from moot.state.stored_run import NewRun, StoredRun
from moot.state.tables import Attempt, RunEntry, Write
from moot.state.writer import Outbox, Writer
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import Tool

MAX_TRANSIENT_RESULTS = 200

_BY_KEY = "SELECT run_id, request FROM idempotency_keys JOIN requests USING (run_id) WHERE digest = ?"


class UnknownRun(UsageError):
    """No stored run has that id."""


class RunConflict(UsageError):
    """The run has another owner or a result, or an idempotency key was used for another request."""


class RunStore:
    """Reads see this process's earlier writes. They, `begin_once` and `claim` may raise `StateError`."""

    def __init__(self, writer: Writer, database: Database) -> None:
        self._database = database
        self._owners = OwnerLocks(database.path.parent)
        self._outbox = Outbox[Write](writer, self._database.path, self._write)
        self._open: dict[str, StoredRun] = {}
        self._unsaved: dict[str, StoredRun] = {}
        """Finished runs whose result could not be written yet."""

    def begin(self, run: NewRun) -> StoredRun:
        """Own a new run. End it with `finish` or `release`."""
        stored = self._open[run.id] = StoredRun(run, self._outbox, self._ended)
        stored.announce()
        return stored

    async def begin_once(self, run: NewRun, idempotency_key: str | None) -> StoredRun | str:
        """As `begin`, but on disk when this returns. If the project has seen the key, its run's id."""
        stored = StoredRun(run, self._outbox, self._ended)

        def begin_or_find(connection: sqlite3.Connection) -> str | None:
            if idempotency_key is not None:
                digest = _digest(run, idempotency_key)
                if earlier := _same_request(run, connection.execute(_BY_KEY, (digest,)).fetchall()):
                    return earlier
                tables.put(connection, [("idempotency_keys", (digest, run.id))])
            self._hold()
            tables.put(connection, stored.head())
            return None

        if earlier := await self._database.transact(begin_or_find):
            return self._repeated(run, earlier)
        self._open[run.id] = stored
        return stored

    async def begun_with(self, run: NewRun, idempotency_key: str) -> str | None:
        """The id that `begin_once` would return in place of beginning this run."""
        earlier = _same_request(run, await self._database.query(_BY_KEY, _digest(run, idempotency_key)))
        return earlier and self._repeated(run, earlier)

    def note_attempt(self, project: Path, tool: str, *, repeats: str | None = None) -> None:
        """Record that a tool was asked for, before anything can refuse it. This never creates the store."""
        if os.path.exists(self._database.path):  # noqa: PTH110 (`Path.exists` can raise)
            self._outbox.add(Attempt(project, tool, time.time(), repeats).as_write())

    async def attempts(self) -> list[Attempt]:
        rows = await self._query("SELECT project, tool, at, repeats FROM attempts")
        return [Attempt(Path(os.fsdecode(project)), *rest) for project, *rest in rows]

    async def flush(self) -> None:
        """Wait until other processes can see what was written."""
        await self._outbox.flush()

    async def claim(
        self, run_id: str, *, cancelled_too: bool = True, to_approve: bool = False, finished_too: bool = False
    ) -> StoredRun:
        """Become the one owner of an interrupted or cancelled run, with its finished steps.

        With `to_approve`, a run that ended as `approval_required` can be claimed too. With `finished_too`,
        any run can that has no owner, and it loses its result.
        """
        run_id = (await self.find(run_id)).run_id
        stored = await self._database.transact(
            functools.partial(self._take_over, run_id, cancelled_too, to_approve, finished_too)
        )
        self._open[run_id] = stored
        self._unsaved.pop(run_id, None)
        return stored

    async def entries(
        self,
        project: Path | None = None,
        *,
        limit: int | None = None,
        unfinished: bool = False,
        parts: bool = False,
    ) -> list[RunEntry]:
        """Newest first. `unfinished` keeps those that are queued, running or interrupted."""
        return await self._select(
            f"(?1 IS NULL OR project = ?1) AND (NOT ?2 OR finished IS NULL) AND (?4 OR {tables.IS_WHOLE})"
            " ORDER BY created DESC LIMIT ?3",
            project and os.fsencode(project),
            unfinished,
            -1 if limit is None else limit,
            parts,
        )

    async def entry(self, run_id: str, project: Path | None = None) -> RunEntry | None:
        """By its whole id, and only within the project. Our own runs are found on a full disk too."""
        if (own := self._open.get(run_id) or self._unsaved.get(run_id)) and project in (
            None,
            own.run.project,
        ):
            return tables.entry_from(own.row(), owner_lives=True)
        found = await self._select(
            "id = ?1 AND (?2 IS NULL OR project = ?2)", run_id, project and os.fsencode(project)
        )
        return found[0] if found else None

    async def find(self, name: str, project: Path | None = None, *, tool: Tool | None = None) -> RunEntry:
        """By id, by a prefix that only one id has, or `last`: the last attempt of this project and tool.

        If that attempt left no stored run, `UnknownRun` names the one before it.
        """
        if run := self._unsaved.get(name):
            return tables.entry_from(run.row(), owner_lives=True)
        if name == "last":
            found = [await self._last(project, tool)]
        elif name and name.isprintable():
            begins = f"id >= ?1 AND id < ?1 || char(1114111) AND (id = ?1 OR {tables.IS_WHOLE})"
            found = await self._select(f"{begins} ORDER BY id LIMIT 4", name)
        else:
            found = []
        if not found:
            raise UnknownRun(
                f"no stored run has the id {name[:80]!r}. `moot runs` lists them; they expire after "
                "modes.retentionDays, and none is stored while modes.runStore is false"
            )
        if len(found) > 1 and name != found[0].run_id:
            some = ", ".join(entry.run_id for entry in found)
            raise UsageError(f"several runs begin with {name!r}, among them {some}. Give more of the id")
        return found[0]

    async def result(self, run_id: str) -> str | None:
        """Its JSON, if the run has finished."""
        if run := self._unsaved.get(run_id):
            return run.unsaved_result
        rows = await self._query("SELECT result FROM results WHERE run_id = ?", run_id)
        return rows[0][0] if rows else None

    async def amend(self, run_id: str, **fields: object) -> None:
        """Set fields of a stored result, by their names in JSON, to say what became of it."""
        if (stored := await self.result(run_id)) and run_id not in self._unsaved:
            self._outbox.add(("results", (run_id, json.dumps(json.loads(stored) | fields))))

    async def forget(self, run_id: str) -> None:
        await self._outbox.flush()
        await self._database.transact(lambda connection: tables.remove(connection, [(run_id,)]))

    async def request(self, run_id: str) -> str | None:
        """Return the JSON from which the run was made."""
        rows = await self._query("SELECT request FROM requests WHERE run_id = ?", run_id)
        return rows[0][0] if rows else None

    async def step(self, run_id: str, step: Step) -> str | None:
        """Return the outcome of one step of a run, if it was kept."""
        rows = await self._query("SELECT outcome FROM steps WHERE run_id = ? AND key = ?", run_id, step.key)
        return rows[0][0] if rows else None

    async def steps(self, run_id: str) -> dict[str, str]:
        """Return the outcomes of all its steps, by their keys."""
        return dict(await self._query("SELECT key, outcome FROM steps WHERE run_id = ?", run_id))

    async def events(self, run_id: str, *, after: int = 0, limit: int = 1_000) -> list[tuple[int, str]]:
        """Each event's number and JSON, in order."""
        return await self._query(
            "SELECT number, event FROM events WHERE run_id = ? AND number > ? ORDER BY number LIMIT ?",
            run_id,
            after,
            limit,
        )

    async def elapsed_ms(self, run_id: str) -> int:
        """How far the run's clock had got, by its stored events."""
        rows = await self._query(
            "SELECT max(json_extract(event, '$.atMs')) FROM events WHERE run_id = ?", run_id
        )
        return (rows and rows[0][0]) or 0

    def leave(self) -> None:
        """Give up the runs that have no result, and try once more to write the results that are held."""
        for run in list(self._open.values()):
            run.release()
        self._retry_unsaved()

    def close(self) -> None:
        self._database.close()
        self._owners.release()

    async def _last(self, project: Path | None, tool: Tool | None) -> RunEntry:
        def is_here(folder: Path | bytes) -> bool:
            return project is None or _is_same_project(project, Path(os.fsdecode(folder)))

        newest = await self._query(
            f"SELECT max(created), project, id FROM runs WHERE {tables.IS_WHOLE}"
            " AND (?1 IS NULL OR tool = ?1) GROUP BY project ORDER BY 1 DESC",
            tool,
        )
        run_id, created = next(((id, at) for at, folder, id in newest if is_here(folder)), (None, 0))
        if not (found := await self._select("id = ?", run_id)):
            raise UnknownRun(f"no {tool or 'run'} is stored{f' for {project}' if project else ''}")
        entry = found[0]
        # A council or arena that an agent started is part of the agent's run.
        busy_until = entry.finished_at.timestamp() if entry.finished_at else time.time()
        for attempt in await self.attempts():
            if attempt.at <= created or tool not in (None, attempt.tool) or not is_here(attempt.project):
                continue
            if attempt.repeats == run_id or (entry.tool == "run" != attempt.tool and attempt.at < busy_until):
                continue
            raise UnknownRun(
                f"the last {attempt.tool}, in {attempt.project}, left no stored run: it was refused, "
                f"has not begun, or ran with modes.runStore false. The run before it is {entry.run_id} "
                f"({entry.title[:80]!r}). Give that id if you mean it"
            )
        return entry

    def _repeated(self, run: NewRun, earlier: str) -> str:
        self.note_attempt(run.project, run.tool, repeats=earlier)
        return earlier

    def _lives(self, owner: str | None) -> bool:
        return is_alive(owner) or self._owners.is_held_elsewhere(owner)

    def _hold(self) -> None:
        self._owners.hold()

    def _ended(self, run: StoredRun) -> None:
        self._open.pop(run.run.id, None)
        if run.unsaved_result:
            self._unsaved[run.run.id] = run
        elif not self._outbox.problem:
            self._retry_unsaved()

    def _retry_unsaved(self) -> None:
        for run in list(self._unsaved.values()):
            if run.retry_result():
                del self._unsaved[run.run.id]

    async def _query(self, statement: str, *values: object) -> list[Row]:
        await self._outbox.flush()
        return await self._database.query(statement, *values)

    async def _select(self, condition: str, *values: object) -> list[RunEntry]:
        rows = await self._query(f"SELECT * FROM runs WHERE {condition}", *values)
        rows = [self._unsaved[row[0]].row() if row[0] in self._unsaved else row for row in rows]
        lives = {owner: self._lives(owner) for owner in {row[-1] for row in rows}}
        return [tables.entry_from(row, owner_lives=lives[row[-1]]) for row in rows]

    def _take_over(
        self,
        run_id: str,
        cancelled_too: bool,
        to_approve: bool,
        finished_too: bool,
        connection: sqlite3.Connection,
    ) -> StoredRun:
        row = connection.execute(
            "SELECT project, tool, title, status, created, keep_days, owner, request"
            " FROM runs JOIN requests ON run_id = id WHERE id = ?",
            (run_id,),
        ).fetchone()
        if row is None:
            raise UnknownRun(f"the request of run {run_id} is not stored, so it cannot be resumed")
        project, tool, title, status, created, keep_days, owner, request = row
        if self._lives(owner):
            raise RunConflict(f"run {run_id} is still {status} in process {owner.partition(':')[0]}")
        was_cut_short = status == "cancelled" or (tool == "campaign" and _stopped_early(connection, run_id))
        is_approved = to_approve and status == "approval_required"
        if not (
            status in tables.UNFINISHED or (cancelled_too and was_cut_short) or is_approved or finished_too
        ):
            raise RunConflict(f"run {run_id} has finished as {status}. `moot show {run_id}` prints it")
        self._hold()
        connection.execute(
            "UPDATE runs SET status = 'running', finished = NULL, cost_usd = NULL, owner = ? WHERE id = ?",
            (this_process(), run_id),
        )
        connection.execute("DELETE FROM results WHERE run_id = ?", (run_id,))
        steps = dict(connection.execute("SELECT key, outcome FROM steps WHERE run_id = ?", (run_id,)))
        (last,) = connection.execute("SELECT max(number) FROM events WHERE run_id = ?", (run_id,)).fetchone()
        run = NewRun(
            id=run_id,
            project=Path(os.fsdecode(project)),
            tool=tool,
            title=title,
            request=request,
            keep_days=keep_days,
            created=time.time() if is_approved else created,
        )
        owner_died = owner is not None and status == "running"
        return StoredRun(run, self._outbox, self._ended, steps, last or 0, owner_died)

    def _write(self, writes: list[Write]) -> None:
        with self._database.transaction() as connection:
            self._hold()
            tables.put(connection, writes)
            self._sweep(connection)

    def _sweep(self, connection: sqlite3.Connection) -> None:
        if self._database.sweep_is_due():
            tables.expire(connection, time.time(), self._lives)
            self._owners.sweep()


class TransientStore(RunStore):
    """Holds a server's runs in memory while `modes.runStore` is false."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer, MemoryDatabase(tables.MIGRATIONS))

    def _hold(self) -> None:
        """No other process sees these runs, so there is no lock to hold."""

    def _sweep(self, connection: sqlite3.Connection) -> None:
        older = connection.execute(
            "SELECT id FROM runs WHERE finished IS NOT NULL ORDER BY finished DESC LIMIT -1 OFFSET ?",
            (MAX_TRANSIENT_RESULTS,),
        )
        tables.remove(connection, older.fetchall())


def note_attempt_now(folder: Path, project: Path, tool: str) -> None:
    """Like `RunStore.note_attempt`, for a command that has no runtime yet. It blocks."""
    database = Database(folder / tables.STORE_FILE, tables.MIGRATIONS)
    # The run itself reports a state folder that cannot be used.
    with suppress(OSError, StateError), closing(database):
        if database.path.exists():
            with database.transaction() as connection:
                tables.put(connection, [Attempt(project, tool, time.time()).as_write()])


def _is_same_project(one: Path, other: Path) -> bool:
    """Whether they are one folder, or one lies within the other in the same checkout."""
    if one == other:
        return True
    related = one.is_relative_to(other) or other.is_relative_to(one)
    return related and (checkout := _checkout_of(one)) is not None and checkout == _checkout_of(other)


def _checkout_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)


def _stopped_early(connection: sqlite3.Connection, run_id: str) -> bool:
    stored = connection.execute("SELECT result FROM results WHERE run_id = ?", (run_id,)).fetchone()
    result = json.loads(stored[0]) if stored else {}
    return bool(result.get("stopped") or result.get("isQueue"))


def _digest(run: NewRun, idempotency_key: str) -> str:
    return hashlib.sha256(ascii((str(run.project), idempotency_key)).encode()).hexdigest()


def _same_request(run: NewRun, earlier: list[Row]) -> str | None:
    for run_id, request in earlier:
        # By field, since a later release may write the same request with more fields, or in another order.
        if not json.loads(request).items() <= json.loads(run.request).items():
            raise RunConflict(f"that idempotency key was used for a different request (run {run_id})")
        return str(run_id)
    return None
