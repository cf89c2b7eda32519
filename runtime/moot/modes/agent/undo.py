"""Undoing an agent's run."""

import tempfile
from pathlib import Path

import trio

from moot.errors import StateError, UsageError
from moot.modes.agent.checkpoints import Checkpoint, ProjectCheckpoints
from moot.state.folder import State
from moot.state.store import UnknownRun
from moot_actors.agent.results import UndoResult
from moot_sandbox.checkpoint.diffs import changed_files, names
from moot_sandbox.checkpoint.restoring import Restoration, make
from moot_sandbox.checkpoint.scanning import Scanner
from moot_sandbox.git.program import list_paths, readable
from moot_sandbox.locks import lock


async def undo_run(state: State, project: Path, name: str = "last", *, force: bool = False) -> UndoResult:
    """Put back what an agent's run changed in `project`, unless that would overwrite a later edit.

    `name` is an id, the start of one, or `last`. With `force`, later edits are overwritten too. Either way,
    what is replaced is kept in the state folder. Raises `UsageError` if that is no agent's run in this
    project, or an agent is still at work there.
    """
    checkpoints = ProjectCheckpoints.of(state.folder, project)
    checkpoint = checkpoints[await _find(state, checkpoints, project, name)]
    run_id = checkpoint.run_id
    if not checkpoint.exists():
        return _nothing_to_undo(run_id, checkpoints)
    async with lock(checkpoints.folder.parent):
        if live := next((each for each in checkpoints.all() if each.is_live), None):
            raise _still_running(live.run_id)
        if checkpoint.is_undone:
            return UndoResult(
                run_id=run_id, status="ok", message="It was undone before. Nothing was changed."
            )
        try:
            result = await trio.to_thread.run_sync(_undo, checkpoints, checkpoint, project, force)
        except (OSError, ValueError) as error:
            raise StateError(
                f"run {run_id} was not undone in full: {error}. It is safe to try again"
            ) from None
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
            raise UnknownRun(f"no agent's run is stored for {project}")
        run_id = max(begun, key=begun.__getitem__)
        attempts = [each for each in await state.store.attempts() if each.project == project]
        if any(
            each.tool == "run" and each.at > begun[run_id] and each.repeats != run_id for each in attempts
        ):
            raise UnknownRun(
                f"the last agent's run here was refused, or has changed nothing. "
                f"The one before it is {run_id}. Give that id if you mean it"
            )
    elif len(matches := [each for each in begun if name and each.startswith(name)]) == 1:
        run_id = matches[0]
    elif matches:
        raise UsageError(f"several runs begin with {name!r}. Give more of the id")
    else:
        other = await state.store.find(name)
        if other.tool != "run":
            raise UsageError(f"run {other.run_id} is no agent's run, and only those can be undone")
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
    message = "No change of that run is on record, so nothing was undone."
    return UndoResult(run_id=run_id, status="ok", message=message, notes=notes)


def _undo(checkpoints: ProjectCheckpoints, checkpoint: Checkpoint, project: Path, force: bool) -> UndoResult:
    run_id, copies = checkpoint.run_id, checkpoints.copies
    changes = checkpoint.journal.read(Scanner(root=project, copies=copies, index=checkpoints.read_index()))
    if not changes.by_path and not changes.doubtful:
        return _nothing_to_undo(run_id, checkpoints)
    restoration = Restoration(project, copies, changes)
    if restoration.conflicts and not force:
        conflicts = names(sorted(restoration.conflicts))
        message = (
            f"Nothing was undone, since that would overwrite a later edit of {list_paths(conflicts)}. "
            "With --force it is undone all the same, and the later versions are kept aside."
        )
        return UndoResult(run_id=run_id, status="conflict", message=message, conflicts=conflicts)
    aside = Path(tempfile.mkdtemp(prefix="undo-", dir=checkpoint.folder))
    checkpoint.renew()
    restoration.carry_out(aside / "replaced")
    notes = []
    if restoration.lost:
        notes.append(f"There is no sound copy of {list_paths(restoration.lost)}.")
    doubtful = changed_files(changes.doubtful)
    if left := {path: change for path, change in doubtful.items() if path not in restoration.wanted}:
        for path, (before, _) in left.items():
            if before and before.kind != "uncopied":
                make(aside / "earlier" / path, before, copies)
        notes.append(
            "The run died in mid-step, and these were changed later, so they were left as they are: "
            f"{list_paths(left)}. That step may have changed them too."
        )
    for folder, what in (("earlier", "Their earlier versions are"), ("replaced", "What was replaced is")):
        if (aside / folder).exists():
            notes.append(f"{what} in `{readable(str(aside / folder))}`.")
    checkpoint.mark_undone()
    done = "The changes that are known to be the run's" if left else "The run's changes"
    return UndoResult(
        run_id=run_id,
        status="incomplete" if restoration.lost else "ok",
        message="Some files could not be put back." if restoration.lost else f"{done} were undone.",
        notes=notes,
        changed_files=names(restoration.files),
    )
