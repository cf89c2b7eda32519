"""The folder of what one run's worktrees share. It exists while any of them is open, or while it is kept."""

import secrets
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import trio

from moot_sandbox.workspace.config import WorkspaceConfig
from moot_sandbox.workspace.history import lend_history
from moot_sandbox.workspace.lifecycle import claimed, discard, removed_on_failure
from moot_sandbox.workspace.worktree_dir import WorktreeDir


@dataclass(frozen=True)
class SharedFiles:
    """The files that a run's worktrees share. No command can write to them."""

    folder: Path
    objects: Path
    """The base's history, which every worktree's git folder uses as an alternate."""
    tags: bytes
    """The tags within that history, as a packed-refs file."""


@dataclass
class SharedFolder:
    run_folder: Path
    _users: int = 0
    _files: SharedFiles | None = None
    _claim: ExitStack = field(default_factory=ExitStack)
    _making: trio.Lock = field(default_factory=trio.Lock)

    @asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        """Keep the folder, once it is made, until the last such block ends."""
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if not self._users and (files := self._files):
                self._files = None
                with self._claim.pop_all():
                    await discard(WorktreeDir(files.folder))

    async def files(self, config: WorkspaceConfig) -> SharedFiles:
        """Return the files, which the first caller makes. Call this within `kept`."""
        async with self._making:
            if self._files is None:
                folder = self.run_folder.resolve() / f"shared.{secrets.token_hex(4)}"
                place, objects = WorktreeDir(folder), folder / "objects"
                with ExitStack() as claim:
                    claim.enter_context(claimed(place))
                    async with removed_on_failure(place):
                        tags = await lend_history(config.checkout, place.state_folder, objects)
                    self._files = SharedFiles(folder, objects, tags)
                    self._claim = claim.pop_all()
            return self._files
