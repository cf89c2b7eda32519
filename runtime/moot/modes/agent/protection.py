"""Keeping the agent away from Moot's config, from `.git`, from `isolation.protected` and from secrets.

The file tools refuse these paths. Against commands, the sandbox makes them read-only. Where it cannot,
because the file does not exist yet or there is no sandbox, a new path or changed config is undone afterwards.
"""

import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from moot.config.files import MAX_BYTES
from moot_sandbox.confinement.policy import Mechanism, Mount
from moot_sandbox.git.program import list_paths, readable


@dataclass(frozen=True, kw_only=True)
class Protection:
    workspace: Path
    mechanism: Mechanism
    config_files: tuple[Path, ...]
    """Whether or not they exist."""
    others: tuple[Path, ...]
    hidden: Mapping[Path, bytes]
    """The files that hold secrets, and what commands read in their place."""

    def covers(self, name: str) -> bool:
        """Whether a file tool must refuse to write to this path."""
        named = self.workspace / name
        real = _real(named)
        # Case is folded, since some file systems do that.
        in_git = any(part.casefold() == ".git" for part in (*Path(name).parts, *self._relative(real).parts))
        paths = (*self.config_files, *self.others, *self.hidden)
        return in_git or any(real.is_relative_to(_real(path)) for path in paths)

    def mounts(self) -> list[Mount]:
        inside = sorted(path for path in self._real_paths() if self._inside(path) and not _is_absent(path))
        # A mount point cannot be renamed, which would take a protected path out of its place.
        above = sorted(
            {folder for path in inside for folder in path.parents if self.workspace in folder.parents}
        )
        return [*(Mount(folder, "write") for folder in above), *map(Mount, inside)]

    def gaps(self) -> list[str]:
        """Return what a command can still do, one sentence each."""
        if not self.mechanism.confines:
            return [
                "Commands can change .git and the protected paths; only the file tools refuse to. "
                "A config file that a command changes is restored afterwards."
            ]
        loose = [path for path in self.others if self._inside(path) and path.is_symlink()]
        names = list_paths(str(self._relative(path)) for path in loose)
        return [f"A command can replace a protected path that is a link: {names}."] if loose else []

    @contextmanager
    def restoring(self, tell: Callable[[str], None]) -> Iterator[None]:
        """Undo what the block does to a config file or an absent path. What it wrote is kept beside it."""
        absent = (path for path in self.others if self._inside(path) and not os.path.lexists(path))
        paths = dict.fromkeys((*self.config_files, *map(_real, self.config_files), *absent))
        before = {path: _State.of(path) for path in paths if self._command_can_change(path)}
        try:
            yield
        finally:
            for path, state in before.items():
                if _State.of(path) != state:
                    tell(state.restore(path))

    def _command_can_change(self, path: Path) -> bool:
        """A change to any other path was made by the user, and must be kept."""
        if not self.mechanism.confines:
            return True
        is_mounted = path.exists() and not path.is_symlink()
        return self._inside(path) and not is_mounted

    def _real_paths(self) -> set[Path]:
        """If a protected folder contains the workspace, only the workspace can be mounted."""
        paths = map(_real, (*self.config_files, *self.others, *self.hidden))
        return {self.workspace if self.workspace.is_relative_to(path) else path for path in paths}

    def _inside(self, path: Path) -> bool:
        return path.is_relative_to(self.workspace)

    def _relative(self, path: Path) -> Path:
        return path.relative_to(self.workspace) if self._inside(path) else path


@dataclass(frozen=True)
class _State:
    folder: Path
    mode: int = 0
    """0 if nothing is there."""
    content: bytes = b""
    """A file's bytes, or a link's target."""

    @classmethod
    def of(cls, path: Path) -> "_State":
        folder = _real(path.parent)
        try:
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                return cls(folder, mode, os.fsencode(path.readlink()))
            if not stat.S_ISREG(mode):
                return cls(folder, mode)
            with path.open("rb") as file:
                return cls(folder, mode, file.read(MAX_BYTES + 1))
        except OSError:
            return cls(folder)

    def restore(self, path: Path) -> str:
        changed = f"A command changed the protected path {readable(str(path))}."
        if _real(path.parent) != self.folder:
            return f"{changed} Its folder is now a link to somewhere else, so it was not restored. Check it."
        names = (path.with_name(f"{path.name}.proposed{n or ''}") for n in count())
        aside = next(name for name in names if not os.path.lexists(name))
        try:
            if kept := os.path.lexists(path):
                path.rename(aside)
            if stat.S_ISLNK(self.mode):
                path.symlink_to(os.fsdecode(self.content))
            elif stat.S_ISREG(self.mode):
                path.touch(stat.S_IMODE(self.mode), exist_ok=False)
                path.write_bytes(self.content)
        except OSError as error:
            return f"{changed} It could not be restored ({error.strerror}). Check it."
        return f"{changed} That was undone{f', and what it wrote is in {aside.name}' if kept else ''}."


def _is_absent(path: Path) -> bool:
    """A path still exists if a command has only removed the permissions of its folder."""
    try:
        return not path.exists()
    except PermissionError:
        return False


def _real(path: Path) -> Path:
    """Unlike `Path.resolve`, this does not raise at a loop of links."""
    return Path(os.path.realpath(path))
