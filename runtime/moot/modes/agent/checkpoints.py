"""Where checkpoints are kept, and for how long.

A project's runs share one folder of copies, so only its first checkpoint reads every file. A run's folder is
locked while it lives, and the folder of all checkpoints while one is added, undone or removed.
"""

import hashlib
import json
import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import trio

from moot_sandbox.checkpoint.entries import Copies, PathState
from moot_sandbox.checkpoint.journal import CheckpointLog, write_json
from moot_sandbox.locks import lock, try_lock


@dataclass(frozen=True)
class Checkpoint:
    """One run's checkpoint: a folder named by the run's id."""

    folder: Path

    @property
    def run_id(self) -> str:
        return self.folder.name

    @property
    def journal(self) -> CheckpointLog:
        return CheckpointLog(self.folder)

    @property
    def coverage_file(self) -> Path:
        """Release 0.1.0 did not write it."""
        return self.folder / "coverage.json"

    @property
    def created(self) -> float:
        return float(json.loads(self._header.read_text())["created"])

    @property
    def is_live(self) -> bool:
        with try_lock(self.folder) as was_free:
            return not was_free

    @property
    def has_expired(self) -> bool:
        try:
            keep_days = float(json.loads(self._header.read_text())["keepDays"])
        except FileNotFoundError:
            return not self.is_live
        return self._header.stat().st_mtime + keep_days * 86400 < time.time() and not self.is_live

    @property
    def is_undone(self) -> bool:
        return (self.folder / "undone").exists()

    def create(self, keep_days: float) -> None:
        self.folder.mkdir(0o700)
        write_json(self._header, {"version": 1, "created": time.time(), "keepDays": keep_days})

    def exists(self) -> bool:
        return self._header.exists()

    def renew(self) -> None:
        """Restart its retention period."""
        self._header.touch()

    def mark_undone(self) -> None:
        (self.folder / "undone").touch(0o600)

    @property
    def _header(self) -> Path:
        return self.folder / "run.json"


@dataclass(frozen=True)
class ProjectCheckpoints:
    folder: Path

    @classmethod
    def of(cls, state: Path, project: Path) -> "ProjectCheckpoints":
        return cls(state / "checkpoints" / hashlib.sha256(os.fsencode(project)).hexdigest()[:16])

    @property
    def copies(self) -> Copies:
        return Copies(self.folder / "copies")

    def __getitem__(self, run_id: str) -> Checkpoint:
        return Checkpoint(self.folder / "runs" / run_id)

    def all(self) -> list[Checkpoint]:
        return [Checkpoint(folder) for folder in self.folder.glob("runs/*")]

    def make_folders(self) -> None:
        for folder in (self.folder, self.folder / "runs", self.copies.folder):
            folder.mkdir(0o700, exist_ok=True)

    def read_index(self) -> dict[str, tuple[str, PathState]]:
        """Return each file's stamp and state from the last scan, if its copy still exists."""
        try:
            index = json.loads((self.folder / "index.json").read_text())
        except (OSError, ValueError):
            return {}
        kept = {copy.name for copy in self.copies.folder.iterdir()}
        return {
            path: (stamp, PathState(*entry)) for path, (stamp, entry) in index.items() if entry[2] in kept
        }

    def write_index(self, index: dict[str, tuple[str, PathState]]) -> None:
        write_json(self.folder / "index.json", index)

    def prune(self, *, always: bool) -> None:
        """Remove expired checkpoints. If there were any, or with `always`, remove unused copies too."""
        expired = [each for each in self.all() if each.has_expired]
        for checkpoint in expired:
            shutil.rmtree(checkpoint.folder)
        left = self.all()
        if not left:
            shutil.rmtree(self.folder)
        elif (expired or always) and not any(each.is_live for each in left):
            needed = {entry.content for _, entry in self.read_index().values()}
            needed |= {entry.content for each in left for entry in each.journal.entries_needed() if entry}
            for copy in self.copies.folder.iterdir():
                if copy.name not in needed:
                    copy.unlink()


async def expire(state: Path, own: ProjectCheckpoints | None = None) -> None:
    """Remove the expired checkpoints of every project, and the unused copies of `own`. It never raises."""
    with suppress(OSError):
        async with lock(state / "checkpoints"):
            for project in map(ProjectCheckpoints, list((state / "checkpoints").iterdir())):
                with suppress(OSError, ValueError):
                    await trio.to_thread.run_sync(partial(project.prune, always=project == own))
