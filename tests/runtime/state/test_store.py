import json
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
import trio

from moot.errors import StateError, UsageError
from moot.state.database import Database
from moot.state.folder import open_state
from moot.state.owners import is_alive, this_process
from moot.state.store import RunConflict, UnknownRun, note_attempt_now
from moot.state.tables import MIGRATIONS
from moot_actors.kernel.events import Noted
from moot_actors.kernel.journal import Step
from support.metering import together
from support.state import new_run, no_file_may_grow_past, outputs, processes, result_of

STEP = Step("p/m", "review")
IMPORTS = "from support.state import *\nfrom moot_actors.kernel.journal import Step"


def noted(text):
    return Noted(run_id="run-1", at_ms=0, text=text)


async def statuses(state, *args, **filters):
    return {entry.run_id: entry.status for entry in await state.store.entries(*args, **filters)}


def sql(folder, statement):
    with closing(sqlite3.connect(folder / "runs.sqlite")) as connection:
        return connection.execute(statement).fetchall()


async def test_a_run_goes_from_queued_to_its_result(tmp_path):
    async with open_state(tmp_path) as state:
        run = state.store.begin(new_run(queued=True, title="Is\n it \udcff?", project=Path("/\udcff")))
        assert await statuses(state) == {"run-1": "queued"}
        run.mark("running")
        assert (await statuses(state), await state.store.result("run-1")) == ({"run-1": "running"}, None)
        assert await run.finish(result_of(status="incomplete"))
        run.release()

    async with open_state(tmp_path) as state:
        entry = await state.store.find("last", Path("/\udcff"))
        assert (entry.status, entry.title, entry.cost_usd) == ("incomplete", "Is it ??", 0)
        assert await state.store.result("run-1") == result_of(status="incomplete").model_dump_json()
        with pytest.raises(RunConflict, match="has finished"):
            await state.store.claim("run-1")


async def test_runs_are_found_by_prefix_by_project_and_as_the_last(tmp_path):
    async with open_state(tmp_path) as state:
        await state.store.begin(new_run("ab", tool="arena")).finish(result_of("ab"))
        state.store.begin(new_run("abc1"))
        state.store.begin(new_run("abd2", project=Path("/other")))

        found = [
            await state.store.find("ab"),
            await state.store.find("abc"),
            await state.store.find("last"),
            await state.store.find("last", Path("/project")),
            await state.store.find("last", tool="arena"),
        ]
        assert [entry.run_id for entry in found] == ["ab", "abc1", "abd2", "abc1", "ab"]
        assert list(await statuses(state, limit=2)) == ["abd2", "abc1"]
        assert list(await statuses(state, Path("/project"), unfinished=True)) == ["abc1"]
        with pytest.raises(UsageError, match=r"several.*abc1, abd2"):
            await state.store.find("a")
        for name in ["", "%", "a_", "' OR 1 --", "\udcff", "a\0"]:
            with pytest.raises(UnknownRun):
                await state.store.find(name)


async def test_a_resumed_run_has_its_steps_and_goes_on_numbering_its_events(tmp_path):
    async with open_state(tmp_path) as state:
        run = state.store.begin(new_run())
        assert [run.record(noted(text)) for text in "ab"] == [1, 2]
        await run.keep(STEP, '"answer"')

    async with open_state(tmp_path) as state:
        assert await statuses(state) == {"run-1": "interrupted"}
        run = await state.store.claim("run-1")
        run.record(noted("c"))

        assert (run.run.request, run.recall(STEP), run.recall(Step("p/m", "debate"))) == (
            '{"q": 1}',
            '"answer"',
            None,
        )
        events = await state.store.events("run-1", after=1)
        assert [(number, json.loads(event)["text"]) for number, event in events] == [(2, "b"), (3, "c")]


async def test_a_cancelled_run_still_stores_its_result_and_can_be_resumed(tmp_path):
    async with open_state(tmp_path) as state:
        with trio.CancelScope() as scope:
            scope.cancel()
            await state.store.begin(new_run()).finish(result_of(status="cancelled"))
        assert await statuses(state) == {"run-1": "cancelled"}

        await state.store.claim("run-1")
        assert (await statuses(state), await state.store.result("run-1")) == ({"run-1": "running"}, None)


async def test_a_run_is_its_owners_until_that_process_dies(tmp_path):
    body = """
        await state.store.begin(new_run()).keep(Step("p/m", "review"), "1")
        print("kept", flush=True)
        await trio.sleep_forever()
    """
    async with open_state(tmp_path) as state:
        with processes(tmp_path, body, imports=IMPORTS) as (child,):
            assert child.stdout.readline() == "kept\n"
            assert await statuses(state) == {"run-1": "running"}
            with pytest.raises(RunConflict, match=f"process {child.pid}"):
                await state.store.claim("run-1")
            child.kill()
            # Dead, but not yet reaped.
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)  # noqa: ASYNC222

            assert await statuses(state) == {"run-1": "interrupted"}
            assert (await state.store.claim("run-1")).recall(STEP) == "1"


async def test_an_owner_in_another_container_is_seen_to_live_until_it_dies(tmp_path):
    # There its id means another process, or none.
    body = """
        import moot.state.owners
        moot.state.owners._name = lambda pid: "1:2.00:3.00"
        await state.store.begin(new_run()).keep(Step("p/m", "review"), "1")
        print("kept", flush=True)
        await trio.sleep_forever()
    """
    async with open_state(tmp_path) as state:
        with processes(tmp_path, body, imports=IMPORTS) as (child,):
            assert child.stdout.readline() == "kept\n"
            assert await statuses(state) == {"run-1": "running"}
            with pytest.raises(RunConflict):
                await state.store.claim("run-1")
            child.kill()
            child.wait()

            assert await statuses(state) == {"run-1": "interrupted"}
            await (await state.store.claim("run-1")).finish(result_of())
    assert list(tmp_path.glob(".owner-*")) == []


async def test_a_retry_with_an_idempotency_key_is_the_attempt_that_it_repeats(tmp_path):
    async with open_state(tmp_path) as state:
        run = new_run()
        await state.store.begin_once(run, "key")
        state.store.note_attempt(run.project, run.tool)
        with pytest.raises(UnknownRun, match=run.id):
            await state.store.find("last")

        assert await state.store.begun_with(run, "key") == (await state.store.find("last")).run_id


async def test_a_store_of_format_1_opens_with_its_runs_and_its_attempt_files(tmp_path):
    with closing(Database(tmp_path / "runs.sqlite", MIGRATIONS[:1])) as old, old.transaction() as connection:
        for run_id, tool in ("run-1", "council"), ("run-2", "arena"):
            row = (run_id, b"/project", tool, "Title", "ok", time.time() - 60, time.time() - 50, 0, 30, None)
            connection.execute("INSERT INTO runs VALUES (?,?,?,?,?,?,?,?,?,?)", row)
    refused = {"project": "/project", "tool": "arena", "at": time.time(), "repeats": None}
    (tmp_path / ".attempt-0a").write_text(json.dumps(refused))
    (tmp_path / ".attempt-0b").write_text("{")

    for _ in range(2):
        async with open_state(tmp_path) as state:
            assert await statuses(state) == {"run-1": "ok", "run-2": "ok"}
            assert (await state.store.find("last", tool="council")).run_id == "run-1"
            with pytest.raises(UnknownRun, match="run-2"):
                await state.store.find("last", tool="arena")


async def test_an_attempt_does_not_create_the_store(tmp_path):
    async with open_state(tmp_path / "state") as state:
        state.store.note_attempt(tmp_path, "arena")
    note_attempt_now(tmp_path / "state", tmp_path, "arena")

    assert not (tmp_path / "state").exists()


def test_a_reused_process_id_is_not_the_owner_but_a_changed_clock_does_not_hide_it():
    pid, created, after_boot = this_process().split(":")

    assert not is_alive(f"{pid}:{float(created) - 1}:{float(after_boot) - 1}")
    assert is_alive(f"{pid}:{float(created) - 3600}:{after_boot}")


async def test_of_processes_that_claim_at_once_exactly_one_gets_each_run(tmp_path):
    async with open_state(tmp_path) as state:
        for number in range(40):
            state.store.begin(new_run(f"run-{number:02}"))
    body = """
        mine = []
        for number in range(40):
            try:
                mine.append((await state.store.claim(f"run-{number:02}")).run.id)
            except ValueError:
                pass
        print(*mine, flush=True)
        await trio.sleep_forever()
    """
    with processes(tmp_path, body, count=3) as children:
        claimed = [run_id for child in children for run_id in child.stdout.readline().split()]

    assert sorted(claimed) == [f"run-{number:02}" for number in range(40)]


async def test_processes_that_make_the_store_at_once_lose_no_run(tmp_path):
    body = """
        for number in range(20):
            assert await state.store.begin(new_run(f"{sys.argv[1]}-{number}")).finish(result_of())
    """
    with processes(tmp_path, body, count=3, imports=IMPORTS) as children:
        outputs(children)

    async with open_state(tmp_path) as state:
        assert list((await statuses(state)).values()) == ["ok"] * 60


async def test_an_idempotency_key_begins_one_run_in_a_project(tmp_path):
    async with open_state(tmp_path) as state:
        first, *rest = await together(*(state.store.begin_once(new_run(f"run-{n}"), "key") for n in range(5)))
        assert (first.run.id, rest) == ("run-0", ["run-0"] * 4)

        await state.store.begin_once(new_run("elsewhere", project=Path("/other")), "key")
        with pytest.raises(RunConflict, match="different request"):
            await state.store.begin_once(new_run("changed", request="{}"), "key")
        assert await statuses(state) == {"run-0": "running", "elsewhere": "running"}


async def test_each_run_expires_by_its_own_retention_and_leaves_nothing(tmp_path, monkeypatch):
    async with open_state(tmp_path) as state:
        short = await state.store.begin_once(new_run("short", keep_days=1), "key")
        short.record(noted("a"))
        await short.keep(STEP, "1")
        await short.finish(result_of("short"))
        await state.store.begin(new_run("long", keep_days=3)).finish(result_of("long"))
        await state.store.begin_once(new_run("live", keep_days=1), None)
        later = time.time() + 2 * 86_400
        monkeypatch.setattr(time, "time", lambda: later)
        state.store.begin(new_run("new"))

        assert set(await statuses(state)) == {"long", "live", "new"}
    for table in ["requests", "results", "steps", "events", "idempotency_keys"]:
        assert sql(tmp_path, f"SELECT * FROM {table} WHERE run_id = 'short'") == []


async def test_on_a_full_disk_the_run_goes_on_and_its_result_is_stored_later(tmp_path):
    async with open_state(tmp_path) as state:
        await state.store.begin(new_run("earlier")).finish(result_of("earlier"))
        with no_file_may_grow_past((tmp_path / "runs.sqlite-wal").stat().st_size + 5000):
            run = state.store.begin(new_run(request="x" * 500_000))
            await run.keep(STEP, "1")
            assert not await run.finish(result_of())

            assert "runs.sqlite" in run.problem
            assert "free space" in run.problem
            assert run.recall(STEP) == "1"
            assert (await state.store.find("run-1")).status == "ok"
            noted_result = result_of().model_copy(update={"notes": [run.problem]})
            assert await state.store.result("run-1") == noted_result.model_dump_json()

        await state.store.begin(new_run("later")).finish(result_of("later"))
        assert await statuses(state) == {"earlier": "ok", "run-1": "ok", "later": "ok"}
    assert sql(tmp_path, "PRAGMA integrity_check") == [("ok",)]
    assert len(sql(tmp_path, "SELECT * FROM results")) == 3


async def test_a_damaged_store_is_named_and_left_as_it_is(tmp_path):
    (tmp_path / "runs.sqlite").write_text("not a database" * 100)
    async with open_state(tmp_path) as state:
        assert not await state.store.begin(new_run()).finish(result_of())
        with pytest.raises(StateError, match=r"runs\.sqlite is damaged.*Move it away"):
            await state.store.entries()
        assert (tmp_path / "runs.sqlite").read_text() == "not a database" * 100

        (tmp_path / "runs.sqlite").unlink()
    assert sql(tmp_path, "SELECT id, status FROM runs") == [("run-1", "ok")]


async def test_a_newer_store_is_refused(tmp_path):
    sql(tmp_path, "PRAGMA user_version = 99")
    async with open_state(tmp_path) as state:
        with pytest.raises(StateError, match=r"newer Moot \(format 99"):
            await state.store.entries()
        assert not await state.store.begin(new_run()).finish(result_of())

    assert sql(tmp_path, "SELECT * FROM sqlite_master") == []


async def test_an_older_file_is_migrated_and_a_failed_migration_changes_nothing(tmp_path):
    first, second = "CREATE TABLE t (a); INSERT INTO t VALUES (1)", "ALTER TABLE t ADD b DEFAULT 2"

    async def rows(*migrations):
        with closing(Database(tmp_path / "runs.sqlite", migrations)) as database:
            return await database.transact(
                lambda connection: connection.execute("SELECT * FROM t").fetchall()
            )

    assert await rows(first) == [(1,)]
    with pytest.raises(StateError):
        await rows(first, f"{second}; nonsense")
    assert await rows(first, second) == [(1, 2)]
