"""Undoing an agent's run."""

import json
import tempfile
from pathlib import Path

import trio

from moot.errors import StateError, UsageError
from moot.modes.agent.checkpoints import Checkpoint, ProjectCheckpoints
from moot.state.folder import State
from moot.state.store import UnknownRun
from moot_actors.agent.results import UndoResult
from moot_sandbox.checkpoint.coverage import Coverage
from moot_sandbox.checkpoint.diffs import changed_files, display_names
from moot_sandbox.checkpoint.entries import Copies
from moot_sandbox.checkpoint.journal import Changes
from moot_sandbox.checkpoint.restoring import Restoration, make
from moot_sandbox.checkpoint.scanning import Scanner
from moot_sandbox.git.program import list_paths, readable
from moot_sandbox.locks import lock


async def undo_run(state: State, project: Path, name: str = "last", *, force: bool = False) -> UndoResult:
    """Restore what an agent run changed in `project`, unless that would overwrite a later edit.

    `name` is an id, the start of one, or `last`. With `force`, later edits are overwritten too. Either way,
    what is replaced is kept in the state folder. Raises `UsageError` if that is not an agent run in this
    project, or an agent is still running there.
    """
    checkpoints = ProjectCheckpoints.of(state.folder, project)
    checkpoint = checkpoints[await _find(state, checkpoints, project, name)]
    run_id = checkpoint.run_id
    stored = json.loads(await state.store.result(run_id) or "{}")
    if not checkpoint.exists():
        if stored.get("changedFiles") and not stored.get("undone"):
            message = "Nothing was undone, because the run's checkpoint has expired or was deleted."
            notes = [f"The run changed {list_paths(stored['changedFiles'])}."]
            return UndoResult(run_id=run_id, status="incomplete", message=message, notes=notes)
        return _nothing_to_undo(run_id, checkpoints)
    async with lock(checkpoints.folder.parent):
        if live := next((each for each in checkpoints.all() if each.is_live), None):
            raise _still_running(live.run_id)
        if checkpoint.is_undone:
            return UndoResult(
                run_id=run_id, status="ok", message="That run has already been undone. Nothing was changed."
            )
        try:
            result = await trio.to_thread.run_sync(
                _undo, checkpoints, checkpoint, project, stored.get("uncovered", []), force
            )
        except (OSError, ValueError) as error:
            raise StateError(f"run {run_id} was not fully undone: {error}. It is safe to try again") from None
    if checkpoint.is_undone:
        await state.store.amend(run_id, undone=True)
    return result


async def _find(state: State, checkpoints: ProjectCheckpoints, project: Path, name: str) -> str:
    """A run has no checkpoint until it writes, and is not in the store while that is turned off."""
    stored = {each.run_id: each for each in await state.store.entries(project) if each.tool == "run"}
    begun = {each.run_id: each.created for each in checkpoints.all() if each.exists()}
    begun |= {run_id: entry.created_at.timestamp() for run_id, entry in stored.items()}
    if name == "last":
        if not begun:
            raise UnknownRun(f"no agent run is stored for {project}")
        run_id = max(begun, key=begun.__getitem__)
        attempts = [each for each in await state.store.attempts() if each.project == project]
        if any(
            each.tool == "run" and each.at > begun[run_id] and each.repeats != run_id for each in attempts
        ):
            raise UnknownRun(
                f"the last agent run here was refused, or changed nothing. "
                f"The one before it is {run_id}. Give that id if you mean it"
            )
    elif len(matches := [each for each in begun if name and each.startswith(name)]) == 1:
        run_id = matches[0]
    elif matches:
        raise UsageError(f"several runs begin with {name!r}. Give more of the id")
    else:
        other = await state.store.find(name)
        if other.tool != "run":
            raise UsageError(f"run {other.run_id} is not an agent run, and only agent runs can be undone")
        raise UsageError(f"run {other.run_id} worked in {other.project}. Undo it from there")
    if run_id in stored and stored[run_id].status in ("queued", "running"):
        raise _still_running(run_id)
    return run_id


def _still_running(run_id: str) -> UsageError:
    return UsageError(f"run {run_id} is still running in this project. Wait for it, or cancel it")


def _nothing_to_undo(run_id: str, checkpoints: ProjectCheckpoints) -> UndoResult:
    others = [
        each
        for each in checkpoints.all()
        if each.exists() and each.run_id != run_id and not each.is_undone and each.journal.has_changes()
    ]
    latest = max(others, key=lambda each: each.created, default=None)
    notes = (
        [f"The last run that changed files can be undone with `moot undo {latest.run_id}`."] if latest else []
    )
    message = "That run has no recorded changes, so nothing was undone."
    return UndoResult(run_id=run_id, status="ok", message=message, notes=notes)


def _undo(
    checkpoints: ProjectCheckpoints, checkpoint: Checkpoint, project: Path, uncovered: list[str], force: bool
) -> UndoResult:
    run_id, copies = checkpoint.run_id, checkpoints.copies
    has_coverage = checkpoint.coverage_file.exists()
    coverage = Coverage.load(checkpoint.coverage_file) if has_coverage else Coverage()
    generated = set(coverage.generated)
    scanner = Scanner(root=project, copies=copies, generated=generated, index=checkpoints.read_index())
    changes = checkpoint.journal.read(scanner)
    coverage.compare(project, changes.by_path)  # After a crash, this has not been done yet.
    restoration = Restoration(project, copies, changes, generated, force=force)
    if restoration.conflicts and not force:
        conflicts = display_names(sorted(restoration.conflicts))
        message = (
            f"Nothing was undone, because that would overwrite a later edit of {list_paths(conflicts)}. "
            "Pass --force to undo anyway. The later versions are then saved in the state folder."
        )
        return UndoResult(run_id=run_id, status="conflict", message=message, conflicts=conflicts)

    failures = _not_restored(restoration, coverage)
    caveats = _caveats(restoration, coverage, unwatched=[] if has_coverage else uncovered)
    if not (changes.by_path or changes.doubtful or failures or caveats):
        return _nothing_to_undo(run_id, checkpoints)
    backup = Path(tempfile.mkdtemp(prefix="undo-", dir=checkpoint.folder))
    checkpoint.renew()
    restoration.carry_out(backup / "replaced")
    caveats += _save_doubtful(changes, restoration, copies, backup / "earlier")
    notes = failures + caveats
    if (backup / "replaced").exists():
        notes.append(
            f"The files that undo replaced or removed are in `{readable(str(backup / 'replaced'))}`."
        )

    if failures:
        message = "Some of the run's changes could not be undone."
    else:
        checkpoint.mark_undone()
        message = (
            "The run's changes were undone, except as noted." if caveats else "The run's changes were undone."
        )
    return UndoResult(
        run_id=run_id,
        status="incomplete" if failures else "ok",
        message=message,
        notes=notes,
        changed_files=display_names(restoration.files, generated),
    )


def _not_restored(restoration: Restoration, coverage: Coverage) -> list[str]:
    """Name what was there before the run and does not come back."""
    notes = []
    if restoration.lost:
        notes.append(f"Not restored, because there is no intact copy: {list_paths(restoration.lost)}.")
    if coverage.damaged:
        notes.append(
            f"Not restored: {list_paths(coverage.damaged)}. Files there were changed or deleted, and the "
            "checkpoint has no copy of them. Reinstall or rebuild what was generated."
        )
    if restoration.rebuilt:
        notes.append(
            f"Not restored, because they changed again since the run: {list_paths(restoration.rebuilt)}. "
            "Pass --force to restore them too."
        )
    return notes


def _caveats(restoration: Restoration, coverage: Coverage, unwatched: list[str]) -> list[str]:
    """Name what the run may have left behind."""
    notes = []
    if coverage.extended:
        notes.append(f"What the run added to {list_paths(coverage.extended)} was left in place.")
    if coverage.deleted_caches:
        notes.append(f"Deleted caches were not restored: {list_paths(coverage.deleted_caches)}.")
    if restoration.hard_linked:
        notes.append(f"Other hard links to {list_paths(restoration.hard_linked)} keep the run's version.")
    if unwatched:
        notes.append(f"What commands did in {list_paths(unwatched)} was not recorded, and was not undone.")
    if coverage.unconfined:
        notes.append("The run had no sandbox. Any changes outside the project were not recorded or undone.")
    return notes


def _save_doubtful(changes: Changes, restoration: Restoration, copies: Copies, folder: Path) -> list[str]:
    """Save the earlier version of each file that changed after a crash, and return the notes about them."""
    left = {
        path: change
        for path, change in changed_files(changes.doubtful).items()
        if path not in restoration.wanted
    }
    if not left:
        return []
    for path, (before, _) in left.items():
        if before and before.kind != "uncopied":
            make(folder / path, before, copies)
    notes = [
        "The run crashed during a step. These files changed after the crash, so they were left as they are, "
        f"although that step may have changed them too: {list_paths(left)}."
    ]
    if folder.exists():
        notes.append(f"Their earlier versions are in `{readable(str(folder))}`.")
    return notes
