import stat
from pathlib import Path

import pytest
import trio

from moot.state.folder import open_state, state_folder
from moot.state.ledger import read_ledger
from support.metering import call, costing, dear_member, metered_run
from support.models import FakeModel
from support.results import PLAN, council
from support.state import ledger_line, new_run, result_of


def test_the_variable_wins_over_the_platforms_folder(home):
    assert state_folder({"MOOT_STATE_DIR": "~/here"}) == home / "here"
    assert state_folder({"MOOT_STATE_DIR": ""}) == home / ".local/state/moot"


async def test_reading_creates_nothing(tmp_path):
    async with open_state(tmp_path / "state") as state:
        assert await state.store.entries() == []
        assert await state.store.result("run-1") is None
        assert await state.spending.charges("run-1") == []
        assert state.memory.biases("review") == {}
        assert not state.approvals.is_approved(tmp_path, "council", PLAN)
        assert read_ledger(state.folder).lines == []

    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("existing", [False, True])
async def test_only_the_owner_can_read_the_folder_and_its_files(tmp_path, existing):
    folder = tmp_path / "state"
    if existing:
        folder.mkdir(mode=0o755)
    async with open_state(folder) as state:
        await call(metered_run(state=state), dear_member(FakeModel("p/m", costing("0.1"))))
        state.memory.learn(council())
        await state.approvals.trust(Path("/project"), "digest")
        await state.store.begin(new_run()).finish(result_of())
        modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()}

    assert {"runs.sqlite-wal", "spend.sqlite", "outcomes.json", "approvals.json"} <= set(modes)
    assert (set(modes.values()), stat.S_IMODE(folder.stat().st_mode)) == ({0o600}, 0o700)


async def test_pending_writes_survive_a_cancel(tmp_path):
    with trio.CancelScope() as scope:
        async with open_state(tmp_path) as state:
            state.ledger.add(ledger_line())
            scope.cancel()
            await trio.sleep_forever()

    assert len(read_ledger(tmp_path).lines) == 1


async def test_the_callers_error_comes_out_as_it_was_raised(tmp_path):
    with pytest.raises(KeyError):
        async with open_state(tmp_path):
            raise KeyError


async def test_writing_after_the_close_raises_rather_than_hangs(tmp_path):
    async with open_state(tmp_path) as state:
        pass

    with pytest.raises(trio.ClosedResourceError):
        await state.approvals.trust(tmp_path, "digest")
