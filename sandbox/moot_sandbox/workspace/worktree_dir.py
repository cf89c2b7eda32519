"""The folder that holds one worktree and all that belongs to it."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import trio

from moot_records import Record
from moot_sandbox.confinement.policy import SandboxMode
from moot_sandbox.git.program import GitError
from moot_sandbox.git.user_checkout import UserCheckout


class Manifest(Record):
    """What another process needs in order to save a contestant's work."""

    version: Literal[1] = 1
    root: Path
    git_dir: Path
    base: str
    seat: str
    branch: str
    mode: SandboxMode
    provided: tuple[str, ...] = ()
    """Dependencies and included files, which are never part of a snapshot."""
    protected: tuple[str, ...] = ()
    submodules: tuple[str, ...] = ()
    saved: bool = False
    """Whether the work is on the branch, and the worktree is now the user's."""
    commit: str | None = None
    """The worktree's commit when it was handed over."""
    left_out: tuple[str, ...] = ()
    """The contestant's files that were too large for that commit, and stayed in the worktree."""

    @property
    def checkout(self) -> UserCheckout:
        return UserCheckout(root=self.root, commit=self.base, git_dir=self.git_dir)


@dataclass(frozen=True)
class WorktreeDir:
    """A confined command can write to `tree`, `git` and `scratch`, and to nothing else here."""

    folder: Path

    @property
    def state_folder(self) -> Path:
        """This folder is `STATE/worktrees/RUN/NAME`."""
        return self.folder.parents[2]

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    @property
    def git(self) -> Path:
        return self.folder / "git"

    @property
    def scratch(self) -> Path:
        return self.folder / "scratch"

    @property
    def originals(self) -> Path:
        """Copies of the protected paths. A mount's source must be where no command can replace it."""
        return self.folder / "originals"

    @property
    def pristine(self) -> Path:
        """What the pool needs in order to reset the tree."""
        return self.folder / "pristine"

    @property
    def index(self) -> Path:
        """The tree as it was when the manifest was written."""
        return self.folder / "index"

    @property
    def _manifest(self) -> Path:
        return self.folder / "workspace.json"

    @property
    def recorded_ns(self) -> int:
        """When the manifest was written, by the file system's own clock."""
        return self._manifest.stat().st_mtime_ns

    @property
    def set_up_ns(self) -> int:
        """When `setup` last ended, by the same clock; 0 if it has not run."""
        mark = self.folder / "set-up"
        return mark.stat().st_mtime_ns if mark.exists() else 0

    async def mark_set_up(self) -> None:
        await trio.sleep(0.02)  # File times advance in ticks, and the mark must be the later.
        (self.folder / "set-up").touch()

    def record(self, manifest: Manifest) -> None:
        draft = self._manifest.with_suffix(".new")
        # Pydantic's own JSON cannot hold a file name that is not UTF-8.
        draft.write_text(json.dumps(manifest.model_dump(), default=str))
        draft.replace(self._manifest)

    def amend(self, manifest: Manifest) -> None:
        """Like `record`, but keep the manifest's mtime, so that earlier edits still count as edits."""
        recorded = self.recorded_ns
        self.record(manifest)
        os.utime(self._manifest, ns=(recorded, recorded))

    def forget(self) -> None:
        self._manifest.unlink(missing_ok=True)

    def manifest(self) -> Manifest | None:
        """None where no contestant has worked: the worktree was for checks, or was never ready."""
        try:
            return Manifest.model_validate(json.loads(self._manifest.read_bytes()))
        except FileNotFoundError:
            return None
        except ValueError:
            raise GitError(f"{self._manifest} is damaged, or was written by a newer Moot.") from None


def slug(name: str) -> str:
    """A name that is safe for a branch and a folder. Different names never share one."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-")
    if plain == name:
        return plain
    return f"{plain}_{hashlib.sha256(os.fsencode(name)).hexdigest()[:6]}"


def branch_folders(run_id: str) -> tuple[str, str]:
    """Where a run's branches go, and where they go instead if the user has a branch called `moot`."""
    run = run_id if re.fullmatch(r"[\w-]+", run_id) else slug(run_id)
    return f"moot/{run}", f"moot-{run}"


def run_of_branch(branch: str) -> str | None:
    found = re.fullmatch(r"moot[/-]([\w-]+)/[^/]+", branch)
    return found[1] if found else None
