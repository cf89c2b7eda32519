"""Recording what an agent changes, step by step, so that it can be shown and undone."""

import os
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import trio

from moot.modes.agent.checkpoints import ProjectCheckpoints, expire
from moot.modes.agent.protection import Protection
from moot.own_code import Patch
from moot.state.files import make_private_folder, unusable
from moot_actors.calls.context import RunContext
from moot_actors.calls.model import ModelError
from moot_sandbox.checkpoint.coverage import Coverage
from moot_sandbox.checkpoint.diffs import bulk_changed, changed_files, display_names, unified_diff, whole_diff
from moot_sandbox.checkpoint.entries import Copies, PathState, differences, enclosing, is_folder
from moot_sandbox.checkpoint.journal import Changes
from moot_sandbox.checkpoint.scanning import Scanner, is_cache, status_of
from moot_sandbox.checkpoint.scope import CheckpointScope, TooLarge, choose_scope
from moot_sandbox.git.program import list_paths
from moot_sandbox.locks import lock, try_lock
from moot_sandbox.secrets.project import learn_secret_files


class RecordedChanges(NamedTuple):
    files: tuple[str, ...] = ()
    diff: str = ""


async def changes_before_crash(run: RunContext, state: Path, root: Path) -> RecordedChanges:
    """Read what an interrupted run changed from its checkpoint, as an undo would."""
    project = ProjectCheckpoints.of(state, root)
    checkpoint = project[run.id]
    if not checkpoint.exists() or checkpoint.is_undone:
        return RecordedChanges()
    await learn_secret_files(run.secrets.known, root)
    scope = await choose_scope(root, {".git"}, can_protect=True, disk_space=shutil.disk_usage(state).free)
    scanner = Scanner(root=root, copies=project.copies, generated=scope.generated, index=project.read_index())
    async with lock(project.folder.parent):
        changes = await trio.to_thread.run_sync(checkpoint.journal.read, scanner)
        return await _describe(changes, scope, project.copies, run)


async def _describe(
    changes: Changes, scope: CheckpointScope, copies: Copies, run: RunContext
) -> RecordedChanges:
    files = changed_files(changes.by_path)
    bulk = bulk_changed(files, scope.generated)
    shown = {path: change for path, change in files.items() if not enclosing(path, bulk)}
    diff = await unified_diff(shown, copies, scope.ignored, run.secrets)
    return RecordedChanges(tuple(display_names(files, scope.generated)), diff)


class Recorder:
    """Keeps one run's checkpoint. Nothing is copied before the first step. Always call `finish`."""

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
        self._excluded: set[str] = set()
        self._coverage = Coverage()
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
        """Record what the block changes. A `target` file is copied even if its folder is not.

        Raises `ModelError`, without running the block, if its changes could not be undone.
        """
        journal = self._checkpoint.journal
        async with AsyncExitStack() as stack:
            try:
                if self._failure:
                    raise self._failure
                scanner = self._scanner or await self._begin()
                targets = self._inside(self._root / target) if target else set()
                scanner.named |= targets
                before = await self._scan(scanner, after_step=False)
                for path in targets:
                    self._coverage.release(self._root, path)
                await stack.enter_async_context(journal.recording_crash_time())
                await trio.to_thread.run_sync(journal.begin_step, before, scanner)
            except (TooLarge, OSError) as error:
                raise ModelError("failed", self._explain(error)) from None
            try:
                yield
            finally:
                with trio.CancelScope(shield=True):
                    await self._end_step(scanner, before)

    async def patch(self) -> Patch:
        """Return the changes so far for the caller's own checks: whole, and with no secret hidden."""
        if self._failure:
            raise self._failure
        left_out = {*self._scope.ignored, *self._scope.generated}
        files = {
            path: change
            for path, change in changed_files(self._changes.by_path).items()
            if not enclosing(path, left_out) and "/.git/" not in path
        }
        deleted = [path for path, change in files.items() if change.after is None]
        return Patch(await whole_diff(files, self._project.copies), list(files), deleted, self._content)

    def _content(self, path: str) -> bytes | None:
        file = Path(os.path.realpath(self._root / path))  # The agent may have made a link that leads outside.
        return file.read_bytes() if file.is_relative_to(self._root) and file.is_file() else None

    async def finish(self) -> None:
        """Work out the changed files and their diff, even under cancellation."""
        with self._held, trio.CancelScope(shield=True):
            if self._scanner is None:
                return
            files = changed_files(self._changes.by_path)
            names, self.diff = await _describe(self._changes, self._scope, self._project.copies, self._run)
            self.changed_files = list(names)
            self.uncovered = display_names(sorted(self._coverage.listings))
            await trio.to_thread.run_sync(self._coverage.compare, self._root, self._scanner.named)
            caches = filter(is_cache, sorted(self._scope.uncopied))
            self._coverage.deleted_caches = [path for path in caches if not status_of(self._root, path)]
            lost = [path for path, (before, _) in files.items() if before and before.kind == "uncopied"]
            if lost := lost + self._coverage.damaged:
                self._run.note(
                    f"The changes to {list_paths(lost)} cannot be undone, because there is no copy."
                )
            with suppress(OSError):
                self._checkpoint.renew()
                self._coverage.save(self._checkpoint.coverage_file)
                await trio.to_thread.run_sync(self._project.write_index, self._scanner.index)

    async def _begin(self) -> Scanner:
        mechanism = self._protection.mechanism
        protected = self._protection.others if mechanism.has_namespaces else ()
        self._excluded = {".git"} | self._inside(self._state, self._project.folder.parent)
        self._excluded |= self._inside(*(path for path in protected if path.exists()))
        for folder in (self._state, self._project.folder.parent):
            make_private_folder(folder)
        await expire(self._state, self._project)
        disk_space = shutil.disk_usage(self._state).free // 2
        self._scope = scope = await choose_scope(
            self._root, self._excluded, can_protect=mechanism.has_namespaces, disk_space=disk_space
        )
        if not self._project.all() and scope.size > disk_space:
            raise TooLarge("its copy would take over half of the state folder's free space")
        async with lock(self._project.folder.parent):
            self._project.make_folders()
            self._checkpoint.create(self._keep_days)
            self._held.enter_context(try_lock(self._checkpoint.folder))
        if scope.read_only:
            self._run.note(
                "These are read-only to the agent, because they cannot be copied for undo: "
                f"{list_paths(sorted(scope.read_only))}."
            )
        self._coverage = Coverage(generated=sorted(scope.generated), unconfined=not mechanism.confines)
        if not mechanism.confines:
            await trio.to_thread.run_sync(self._coverage.watch, self._root, ".git")
        await trio.to_thread.run_sync(self._coverage.save, self._checkpoint.coverage_file)
        self._scanner = Scanner(
            root=self._root,
            copies=self._project.copies,
            skipped=self._excluded | scope.uncopied | scope.read_only,
            generated=scope.generated,
            largest=scope.largest,
            index=await trio.to_thread.run_sync(self._project.read_index),
        )
        return self._scanner

    async def _scan(self, scanner: Scanner, *, after_step: bool) -> dict[str, PathState]:
        entries = await trio.to_thread.run_sync(scanner.scan, self._scope.folders)
        self._scope.folders.update(path for path, entry in entries.items() if is_folder(entry))
        await trio.to_thread.run_sync(self._watch_uncopied, scanner, after_step)
        return entries

    def _watch_uncopied(self, scanner: Scanner, after_step: bool) -> None:
        """Watch each generated folder that is not copied, from when it is first seen."""
        uncopied = scanner.skipped - self._excluded - self._scope.read_only
        unwatched = [path for path in uncopied if path not in self._coverage.listings and not is_cache(path)]
        for folder in unwatched:
            self._coverage.watch(self._root, folder, is_new=after_step)
        if unwatched:
            self._coverage.save(self._checkpoint.coverage_file)

    async def _end_step(self, scanner: Scanner, before: dict[str, PathState]) -> None:
        try:
            changes = differences(before, await self._scan(scanner, after_step=True))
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
