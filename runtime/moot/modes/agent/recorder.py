"""Recording what an agent changes, step by step, so that it can be shown and undone."""

import os
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from pathlib import Path

import trio

from moot.modes.agent.checkpoints import ProjectCheckpoints, expire
from moot.modes.agent.protection import Protection
from moot.state.files import make_private_folder, unusable
from moot_actors.calls.context import RunContext
from moot_actors.calls.model import ModelError
from moot_sandbox.checkpoint.diffs import changed_files, names, unified_diff
from moot_sandbox.checkpoint.entries import PathState, differences, is_folder
from moot_sandbox.checkpoint.journal import Changes
from moot_sandbox.checkpoint.scanning import CACHES, Scanner
from moot_sandbox.checkpoint.scope import CheckpointScope, TooLarge, settle_scope
from moot_sandbox.git.program import list_paths
from moot_sandbox.locks import lock, try_lock


class Recorder:
    """Nothing is read or kept until the first step. `finish` must be called in the end."""

    def __init__(self, run: RunContext, protection: Protection, state: Path, keep_days: float) -> None:
        self.changed_files: list[str] = []
        self.diff = ""
        self.uncovered: list[str] = []
        self._run = run
        self._protection = protection
        self._root = protection.workspace
        self._state = state
        self._keep_days = keep_days
        self._project = ProjectCheckpoints.of(state, self._root)
        self._checkpoint = self._project[run.id]
        self._scope = CheckpointScope(ignored=set())
        self._aside: set[str] = set()
        self._scanner: Scanner | None = None
        self._changes = Changes()
        self._failure: OSError | None = None
        self._held = ExitStack()

    @property
    def read_only(self) -> list[Path]:
        """The paths of which there is no copy, and which a step must therefore not be able to change."""
        return [self._root / path for path in sorted(self._scope.read_only)]

    @asynccontextmanager
    async def step(self, target: str | None = None) -> AsyncIterator[None]:
        """Record what the block changes. A `target` is covered even within a dependency.

        Raises `ModelError`, without running the block, if its changes could not be undone.
        """
        journal = self._checkpoint.journal
        async with AsyncExitStack() as stack:
            try:
                if self._failure:
                    raise self._failure
                scanner = self._scanner or await self._begin()
                scanner.named |= self._inside(*([self._root / target] if target else []))
                before = await self._scan(scanner)
                await stack.enter_async_context(journal.timing_a_crash())
                await trio.to_thread.run_sync(journal.begin_step, before, scanner)
            except (TooLarge, OSError) as error:
                raise ModelError("failed", self._explain(error)) from None
            try:
                yield
            finally:
                with trio.CancelScope(shield=True):
                    await self._end_step(scanner, before)

    async def finish(self) -> None:
        """Work out the changed files and their diff, even under cancellation."""
        with self._held, trio.CancelScope(shield=True):
            if self._scanner is None:
                return
            files, skipped = changed_files(self._changes.by_path), self._scanner.skipped
            self.changed_files = names(files)
            self.diff = await unified_diff(
                files, self._project.copies, self._scope.ignored, self._run.secrets
            )
            generated = sorted(skipped - self._aside - self._scope.read_only)
            self.uncovered = names([path for path in generated if path.rpartition("/")[2] not in CACHES])
            if lost := [path for path, (before, _) in files.items() if before and before.kind == "uncopied"]:
                self._run.note(f"There is no copy from which to undo the change to {list_paths(lost)}.")
            with suppress(OSError):
                self._checkpoint.renew()
                await trio.to_thread.run_sync(self._project.write_index, self._scanner.index)

    async def _begin(self) -> Scanner:
        has_mounts = self._protection.mechanism.has_namespaces
        protected = self._protection.others if has_mounts else ()
        self._aside = {".git"} | self._inside(self._state, self._project.folder.parent)
        self._aside |= self._inside(*(path for path in protected if path.exists()))
        self._scope = scope = await settle_scope(self._root, self._aside, can_protect=has_mounts)
        for folder in (self._state, self._project.folder.parent):
            make_private_folder(folder)
        await expire(self._state, self._project)
        if not self._project.all() and scope.size > shutil.disk_usage(self._state).free / 2:
            raise TooLarge("its copy would take over half of the state folder's free space")
        async with lock(self._project.folder.parent):
            self._project.make_folders()
            self._checkpoint.create(self._keep_days)
            self._held.enter_context(try_lock(self._checkpoint.folder))
        if scope.read_only:
            self._run.note(
                "These are read-only to the agent, since a checkpoint cannot hold a copy of them: "
                f"{list_paths(sorted(scope.read_only))}."
            )
        self._scanner = Scanner(
            root=self._root,
            copies=self._project.copies,
            skipped=self._aside | scope.generated | scope.read_only,
            largest=scope.largest,
            index=await trio.to_thread.run_sync(self._project.read_index),
        )
        return self._scanner

    async def _scan(self, scanner: Scanner) -> dict[str, PathState]:
        entries = await trio.to_thread.run_sync(scanner.scan, self._scope.folders)
        self._scope.folders.update(path for path, entry in entries.items() if is_folder(entry))
        return entries

    async def _end_step(self, scanner: Scanner, before: dict[str, PathState]) -> None:
        try:
            changes = differences(before, await self._scan(scanner))
            self._changes.add(changes)
            self._checkpoint.journal.end_step(changes)
        except OSError as error:
            # The step stays open, so an undo treats it like one that a crash cut short.
            self._failure = error
            self._run.note(f"The last step was not recorded, so changed files may be missing: {error}")

    def _inside(self, *paths: Path) -> set[str]:
        real = (Path(os.path.realpath(path)) for path in paths)
        return {str(path.relative_to(self._root)) for path in real if self._root in path.parents}

    def _explain(self, error: TooLarge | OSError) -> str:
        refused = "it was stopped before a step that could not have been undone"
        if isinstance(error, TooLarge):
            return (
                f"{refused}. The folder is too large for a checkpoint: {error}. "
                "Start Moot in a smaller one, or pass --sandbox read-only"
            )
        return f"{refused}. {unusable(self._state, error)}"
