import time

import pytest
import trio

from moot.errors import StateError
from moot.state.folder import open_state
from support.metering import Crowd, call, costing, dear_member, metered_run, refusal, together
from support.models import FakeModel
from support.state import outputs, processes

IMPORTS = "from support.metering import *\nfrom support.models import *"


async def spend(state, usd, run_id="run-1", **caps):
    return await call(metered_run(run_id, state=state, **caps), dear_member(FakeModel("p/m", costing(usd))))


async def test_runs_share_the_daily_cap_and_wait_for_each_other(tmp_path):
    crowd = Crowd(costing("0.1"), seconds=0.02)
    member = dear_member(FakeModel("p/m", crowd))
    async with open_state(tmp_path) as state:
        runs = [metered_run(str(n), state=state, daily="1") for n in range(12)]
        outcomes = await together(*(call(run, member) for run in runs))
        assert "modes.budget.maxDailyUsd" in await refusal(runs[0], member)

    assert sorted(outcomes) == ["ok"] * 7 + ["spend_exhausted"] * 5
    assert crowd.most <= 2


@pytest.mark.parametrize(("hours", "outcome"), [(23.9, "spend_exhausted"), (24.1, "ok")])
async def test_uncapped_runs_count_too_and_for_24_hours(tmp_path, monkeypatch, hours, outcome):
    async with open_state(tmp_path) as state:
        await spend(state, "0.4")
    later = time.time() + hours * 3600
    monkeypatch.setattr(time, "time", lambda: later)

    async with open_state(tmp_path) as state:
        assert await spend(state, "0.1", daily="0.5") == outcome


def test_processes_cannot_pass_the_daily_cap_together(tmp_path):
    body = """
        member = dear_member(FakeModel("p/m", costing("0.4"), delay=0.01))
        run = metered_run(sys.argv[1], state=state, daily="4.1")
        print((await together(*(call(run, member) for _ in range(8)))).count("ok"))
    """
    with processes(tmp_path, body, count=3, imports=IMPORTS) as children:
        assert sum(map(int, outputs(children))) == 10


async def test_a_killed_process_leaves_its_spend_and_its_calls_in_flight_counted(tmp_path):
    body = """
        async def in_flight(request, on_output):
            print("in flight", flush=True)
            await trio.sleep_forever()
        run = metered_run("run-1", state=state, cap="0.8")
        await call(run, dear_member(FakeModel("p/done", costing("0.1"))))
        await call(run, dear_member(FakeModel("p/lost", in_flight)))
    """
    async with open_state(tmp_path) as state:
        with processes(tmp_path, body, imports=IMPORTS) as (child,):
            assert child.stdout.readline() == "in flight\n"
            with trio.move_on_after(0.3) as while_it_lives:
                await spend(state, "0.1", "run-2", daily="0.8")
        assert while_it_lives.cancelled_caught
        assert await spend(state, "0.1", "run-2", daily="0.8") == "spend_exhausted"

        resumed = metered_run("run-1", state=state, cap="0.8")
        await resumed.meter.restore()
        cost = resumed.meter.cost()
        assert (cost.usd, cost.known_usd, cost.calls, cost.unpriced_members) == (None, 0.1, 2, ["p/lost"])
        assert await call(resumed, dear_member(FakeModel("p/m", costing("0.1")))) == "spend_exhausted"


async def test_a_call_cancelled_while_it_reserves_keeps_no_reservation(tmp_path):
    async with open_state(tmp_path) as state:
        for microseconds in range(0, 4000, 100):
            with trio.move_on_after(microseconds / 1e6):
                await call(metered_run(state=state, daily="0.4"), dear_member(FakeModel("p/m", "x", delay=9)))

        with trio.fail_after(30):
            assert await spend(state, "0.1", daily="0.4") == "ok"


async def test_with_a_broken_file_only_the_daily_cap_fails_closed(tmp_path):
    (tmp_path / "spend.sqlite").write_text("not a database" * 100)
    async with open_state(tmp_path) as state:
        assert await spend(state, "0.2") == "ok"
        assert await spend(state, "0.2", cap="1") == "ok"
        run = metered_run(state=state, daily="100")
        member = dear_member(FakeModel("p/m", costing("0.1")))
        assert await call(run, member) == "spend_exhausted"
        assert "spend.sqlite is damaged" in await refusal(run, member)

        (tmp_path / "spend.sqlite").unlink()
        assert await spend(state, "0.1", daily="0.7") == "spend_exhausted"
        assert await spend(state, "0.1", daily="0.8") == "ok"


async def test_charges_that_could_not_be_written_are_tried_again_on_leaving(tmp_path):
    (tmp_path / "spend.sqlite").mkdir()
    async with open_state(tmp_path) as state:
        await spend(state, "0.1")
        with pytest.raises(StateError):
            await state.spending.charges("run-1")
        (tmp_path / "spend.sqlite").rmdir()

    async with open_state(tmp_path) as state:
        assert [str(charge.usd) for charge in await state.spending.charges("run-1")] == ["0.1"]


async def test_a_nested_run_spends_under_its_callers_cap_and_counts_when_that_is_resumed(tmp_path):
    member = dear_member(FakeModel("p/m", costing("0.3")))
    async with open_state(tmp_path) as state:
        outer, nested, resumed = (
            metered_run(id, state=state, cap="1") for id in ("outer", "nested", "outer")
        )
        await call(outer, member)
        nested.meter.count_within(outer.meter)

        assert [await call(nested, member) for _ in range(3)] == ["ok", "ok", "spend_exhausted"]
        await resumed.meter.restore()
        assert [run.meter.cost().usd for run in (nested, outer, resumed)] == [0.6, 0.9, 0.9]
