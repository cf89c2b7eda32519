"""Free the worktrees of runs that have ended. Work that is on no branch is saved first, or stays."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from moot.errors import UsageError
from moot.modes.agent import checkpoints
from moot.providers.programs.folders import delete_abandoned_folders
from moot.state.folder import State
from moot.state.store import UnknownRun
from moot.state.tables import PART_MARK, is_part
from moot_records import Record
from moot_sandbox.confinement.mechanisms import choose_mechanism
from moot_sandbox.errors import SandboxError
from moot_sandbox.git.branches import checked_out_at, holds_users_commits
from moot_sandbox.git.program import GitError, git, git_text, readable
from moot_sandbox.git.user_checkout import find_root
from moot_sandbox.locks import try_lock
from moot_sandbox.workspace.files import delete, disk_usage
from moot_sandbox.workspace.history import history_folder
from moot_sandbox.workspace.kept import is_in_use, keep_patch, save_edits
from moot_sandbox.workspace.lifecycle import remove_worktree, unlink_missing
from moot_sandbox.workspace.pool import empty_pool, pool_folder
from moot_sandbox.workspace.side_work import side_work_folder
from moot_sandbox.workspace.snapshot import is_unsaved, save
from moot_sandbox.workspace.worktree_dir import WorktreeDir, run_of_branch

_RUN_ID = re.compile(r"[0-9a-f]{12}(?:-t\w+)?")


class CleanedWorktree(Record):
    run_id: str
    path: str
    size_bytes: int
    outcome: Literal["freed", "live", "kept"]
    """`kept` if its work could not be saved, or it could not be removed."""
    branch: str | None = None
    recovered: bool = False
    """Whether it held work that was on no branch. That is on `branch` now."""
    notes: tuple[str, ...] = ()


class DeletedBranch(Record):
    name: str
    commit: str


class Cleaning(Record):
    """In a dry run, what would be done."""

    version: Literal[1] = 1
    status: Literal["ok", "failed"]
    dry_run: bool
    freed_bytes: int
    worktrees: list[CleanedWorktree]
    deleted_branches: list[DeletedBranch]
    notes: list[str]


@dataclass(kw_only=True)
class Cleaner:
    state: State
    project: Path
    environ: Mapping[str, str]
    dry_run: bool = False
    branches: bool = False
    """Also delete the runs' branches in the project's repository."""
    force: bool = False
    """Remove a worktree even if its work cannot be saved."""
    spared: Collection[str] = ()
    """These branches stay."""
    _notes: list[str] = field(default_factory=list, init=False)

    @property
    def _folder(self) -> Path:
        return self.state.folder.resolve() / "worktrees"

    async def clean(self, run: str | None = None) -> Cleaning:
        """Clean up after one run, or after the runs of every project."""
        return await self.clean_run(await self._find(run) if run is not None else None)

    async def clean_run(self, only: str | None) -> Cleaning:
        """As `clean`, given the whole id of a run that need not be stored."""
        root = await self._root() if self.branches else None
        store = self.state.store
        entries = [await store.entry(only)] if only and is_part(only) else await store.entries(parts=True)
        arenas = [entry for entry in entries if entry and entry.tool == "arena"]
        live = {entry.run_id for entry in arenas if entry.status in ("queued", "running")}

        worktrees: list[CleanedWorktree] = []
        for folder in _folders_in(self._folder):
            if _belongs(folder.name, only):
                worktrees += await self._clean_run(folder, is_live=folder.name in live)
        if not self.dry_run:
            await checkpoints.expire(self.state.folder)
            await delete_abandoned_folders()
            for project in {self.project, *(Path(entry.project) for entry in arenas)}:
                await unlink_missing(project, self._folder / (only or ""))

        spared = live | {each.run_id for each in worktrees if each.outcome != "freed"}
        deleted = await self._delete_branches(root, only, spared, worktrees) if root else []
        cache_bytes = 0 if only else await self._free_history() + await self._free_pool()
        return Cleaning(
            status="failed" if any(each.outcome == "kept" for each in worktrees) else "ok",
            dry_run=self.dry_run,
            freed_bytes=cache_bytes + sum(each.size_bytes for each in worktrees if each.outcome == "freed"),
            worktrees=worktrees,
            deleted_branches=deleted,
            notes=self._notes,
        )

    async def _free_history(self) -> int:
        """Delete the cached git history, and return its size. A live run has its own links to the files."""
        folder = history_folder(self.state.folder)
        if not folder.exists():
            return 0
        size = await disk_usage(folder)
        if not self.dry_run:
            with suppress(GitError):  # A run that is starting may be adding to it.
                await delete(folder)
        self._notes.append("The total includes the cached git history, which the next arena packs again.")
        return size

    async def _free_pool(self) -> int:
        """Delete the pooled worktrees, and return their size. Those in use are not in the pool."""
        folder = pool_folder(self.state.folder)
        if not any(folder.glob("*/*")):
            return 0
        size = await disk_usage(folder)
        if not self.dry_run:
            await empty_pool(self.state.folder)
        self._notes.append("The total includes the pool of worktrees, which the next arena fills again.")
        return size

    async def _find(self, run: str) -> str:
        try:
            return (await self.state.store.find(run, self.project, tool="arena")).run_id
        except UnknownRun:
            # Worktrees can outlast the record of their run.
            if run in (folder.name for folder in _folders_in(self._folder)):
                return run
            raise

    async def _root(self) -> Path:
        try:
            return await find_root(self.project)
        except GitError:
            raise UsageError("--branches deletes branches of this repository, but this is not one.") from None

    async def _clean_run(self, folder: Path, *, is_live: bool) -> list[CleanedWorktree]:
        with ExitStack() as locks:
            # A run that is not stored is known to be live only by the worktrees that it holds.
            free: dict[WorktreeDir, bool] = {}
            for each in _folders_in(folder):
                with suppress(FileNotFoundError):
                    free[WorktreeDir(each)] = locks.enter_context(try_lock(each))
            if is_live or not all(free.values()):
                return [await self._measure(worktree_dir, "live") for worktree_dir in free]
            cleaned = [await self._free(worktree_dir) for worktree_dir in free]
        if not self.dry_run:
            with suppress(OSError):
                folder.rmdir()
        return cleaned

    async def _measure(self, worktree_dir: WorktreeDir, outcome: Literal["freed", "live"]) -> CleanedWorktree:
        return CleanedWorktree(
            run_id=readable(worktree_dir.folder.parent.name),
            path=readable(str(worktree_dir.tree)),
            size_bytes=await disk_usage(worktree_dir.folder),
            outcome=outcome,
        )

    async def _free(self, worktree_dir: WorktreeDir) -> CleanedWorktree:
        measured = await self._measure(worktree_dir, "freed")
        try:
            saved = await self._save(worktree_dir)
        except (SandboxError, OSError) as error:
            problem = f"Its work could not be saved: {str(error).rstrip('.')}."
            if not self.force:
                remedy = "Copy out what you need, then pass --force."
                return measured.model_copy(update={"outcome": "kept", "notes": (problem, remedy)})
            if not self.dry_run:
                worktree_dir.forget()
            saved = {"notes": (problem,)}
        try:
            if not self.dry_run:
                await remove_worktree(worktree_dir.tree, even_in_use=True)
        except (GitError, OSError) as error:
            saved |= {"outcome": "kept", "notes": (f"It could not be removed: {error}",)}
        return measured.model_copy(update=saved)

    async def _save(self, worktree_dir: WorktreeDir) -> dict[str, object]:
        manifest = worktree_dir.manifest()
        if manifest is None:
            return {}
        if await is_in_use(worktree_dir, manifest):
            mechanism = await choose_mechanism(manifest.mode)
            edited = await save_edits(worktree_dir, manifest, mechanism, self.environ, dry_run=self.dry_run)
            notes = [] if self.dry_run else await keep_patch(manifest)
            return {"branch": manifest.branch, "recovered": edited, "notes": tuple(notes)}
        if not is_unsaved(worktree_dir, manifest):
            return {"branch": manifest.branch}
        if self.dry_run:
            return {"branch": manifest.branch, "recovered": True}
        snapshot = await save(worktree_dir, manifest, await choose_mechanism(manifest.mode), self.environ)
        return {"branch": manifest.branch, "recovered": snapshot.is_new, "notes": tuple(snapshot.notes)}

    async def _delete_branches(
        self, root: Path, only: str | None, spared: set[str], worktrees: list[CleanedWorktree]
    ) -> list[DeletedBranch]:
        listed = await git_text(
            root, "for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads"
        )
        deleted = []
        staying = set()
        for name, commit in (line.split(" ") for line in listed.split("\n") if line):
            run_id = run_of_branch(name) or ""
            is_meant = _belongs(run_id, only) if only else _RUN_ID.fullmatch(run_id)
            if run_id in spared or name in self.spared or not is_meant:
                continue
            try:
                reason = await self._reason_to_stay(root, name, run_id, worktrees)
                if not reason and not self.dry_run:
                    await git(root, "branch", "--delete", "--force", name)
            except GitError as error:
                reason = str(error).rstrip(".")
            if reason:
                self._notes.append(f"{readable(name)} was kept: {readable(reason)}.")
                staying.add(run_id)
            else:
                deleted.append(DeletedBranch(name=readable(name), commit=commit))
        if not self.dry_run:
            gone = {run_of_branch(branch.name) for branch in deleted} - staying
            await delete(*(side_work_folder(self._folder / run_id) for run_id in gone if run_id))
        return deleted

    async def _reason_to_stay(
        self, root: Path, branch: str, run_id: str, worktrees: list[CleanedWorktree]
    ) -> str | None:
        if any(each.recovered and each.branch == branch for each in worktrees):
            return "it has work that was just recovered"
        place = await checked_out_at(root, branch)
        if place and not Path(place).is_relative_to(self._folder):
            return f"it is checked out at {place}"
        base = json.loads(await self.state.store.result(run_id) or "{}").get("baseCommit")
        if await holds_users_commits(root, branch, base):
            return "it has commits of yours that are on no other branch"
        return None


def _belongs(run_id: str, only: str | None) -> bool:
    """Tell whether this is the run to clean, or one of that campaign's own runs."""
    return only in (None, run_id, run_id.partition(PART_MARK)[0])


def _folders_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.is_dir() and not path.is_symlink())
