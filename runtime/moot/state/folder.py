"""Where state lives, and opening all of it at once."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from moot._util.nurseries import open_background
from moot._util.user_folders import named_path, user_folder
from moot.state.database import Database
from moot.state.decisions import Approvals, Dismissals
from moot.state.ledger import Ledger
from moot.state.memory import OutcomeMemory
from moot.state.patch_ledger import PatchLedger
from moot.state.spending import Spending
from moot.state.store import RunStore, TransientStore
from moot.state.tables import MIGRATIONS, STORE_FILE
from moot.state.writer import Writer


def state_folder(environ: Mapping[str, str]) -> Path:
    if named := environ.get("MOOT_STATE_DIR"):
        return named_path(named)
    return user_folder("state")


class State:
    def __init__(self, writer: Writer, folder: Path) -> None:
        self.folder = folder
        # Before the store, so that no step is ever stored without what it cost.
        self.spending = Spending(writer, folder)
        self.store = RunStore(writer, Database(folder / STORE_FILE, MIGRATIONS))
        self.transient = TransientStore(writer)
        self.ledger = Ledger(writer, folder)
        self.patch_ledger = PatchLedger(writer, folder)
        self.memory = OutcomeMemory(writer, folder)
        self.dismissals = Dismissals(writer, folder)
        self.approvals = Approvals(writer, folder)


@asynccontextmanager
async def open_state(folder: Path) -> AsyncIterator[State]:
    """Creates nothing until something is written. Leaving writes what is pending, even when cancelled."""
    writer = Writer()
    state = State(writer, folder)
    try:
        async with open_background() as nursery:
            nursery.start_soon(writer.run, name="state writer")
            try:
                yield state
            finally:
                state.spending.leave()
                state.store.leave()
                writer.close()
    finally:
        state.spending.close()
        state.store.close()
        state.transient.close()
