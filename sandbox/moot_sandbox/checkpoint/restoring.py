"""Restoring a folder to its state before some changes."""

import os
import shutil
import stat
from collections import Counter
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path

from moot_sandbox.checkpoint.entries import (
    ROOT,
    Copies,
    PathChange,
    PathState,
    accessible,
    enclosing,
    is_folder,
    parents,
)
from moot_sandbox.checkpoint.journal import Changes
from moot_sandbox.checkpoint.scanning import CACHES, status_of
from moot_sandbox.checkpoint.scope import BUILD_OUTPUT

_ANY_SIZE = 1 << 62
_YEAR_2000 = 946_684_800


class Restoration:
    """A plan to undo some changes. Nothing is changed until `carry_out`.

    A path that is already as it was needs no work, so an undo that was interrupted can be run again.
    """

    def __init__(
        self, root: Path, copies: Copies, changes: Changes, generated: Collection[str], *, force: bool
    ) -> None:
        """`generated` are the folders of dependencies and build output among the changes."""
        self._root = root
        self._copies = copies
        self._build_output = {folder for folder in generated if folder.rpartition("/")[2] in BUILD_OUTPUT}
        self._now: dict[str, PathState | None] = {}
        self.wanted: dict[str, PathState | None] = {}
        """What each path is to become."""
        self.lost: list[str] = []
        """Paths of which there is no intact copy. They are left as they are."""
        self.conflicts: set[str] = set()
        """Paths whose later edit would be overwritten."""
        self.rebuilt: list[str] = []
        """Generated folders that have changed again since. Without `force` they are left as they are."""
        with ExitStack() as stack:
            self._open_folders_above(stack, list(changes.by_path), stat.S_IXUSR)
            for path, change in sorted(changes.by_path.items()):
                self._plan(path, change, is_shared=path in changes.shared)
            if not force:
                self._leave_rebuilt(generated)
            self._find_obstacles()
            self.hard_linked = self._find_hard_links()
            """Files that have another name, under which the run's version will remain."""

    def _plan(self, path: str, change: PathChange, *, is_shared: bool) -> None:
        before, after = change
        now = self._read(path, -1 if after and after.kind == "uncopied" else _ANY_SIZE)
        if now and now != after and now.kind == "uncopied" and before and before.kind == "file":
            now = self._read(path, _ANY_SIZE)  # It may have been restored already.
        self._now[path] = now
        if now == before:
            return
        if before and not self._can_make(before):
            self.lost.append(path)
            return
        self.wanted[path] = before
        was_edited = now and not is_folder(now) and (now != after or is_shared)
        was_removed = before and after and not now
        if was_edited or was_removed:
            self.conflicts.add(path)

    def _leave_rebuilt(self, generated: Collection[str]) -> None:
        """A later build must not block the undo of the sources, and half of an install is of no use."""
        rebuilt = {folder for path in self.conflicts if (folder := enclosing(path, generated))}
        self.rebuilt = sorted(rebuilt)
        self.conflicts = {path for path in self.conflicts if not enclosing(path, rebuilt)}
        self.wanted = {path: entry for path, entry in self.wanted.items() if not enclosing(path, rebuilt)}

    def _find_hard_links(self) -> list[str]:
        files = {}
        for path in self.wanted:
            status = status_of(self._root, path)
            if status and stat.S_ISREG(status.st_mode):
                files[path] = status
        names = Counter(status.st_ino for status in files.values())
        return [
            path
            for path, status in files.items()
            if self.wanted[path] and status.st_nlink > names[status.st_ino]
        ]

    @property
    def files(self) -> list[str]:
        """The paths to be changed, without those that are only folders."""
        return sorted(
            path
            for path, entry in self.wanted.items()
            if any(each and not is_folder(each) for each in (entry, self._now[path]))
        )

    def carry_out(self, backup: Path) -> None:
        """Restore each path, conflicts too. Whatever is replaced or removed is kept below `backup`."""
        with ExitStack() as stack:
            self._open_folders_above(stack, [f"{path}/" for path in self.wanted], stat.S_IRWXU)
            for path in sorted(self.wanted, reverse=True):
                self._clear(path, backup / path)
            for path, entry in sorted(self.wanted.items()):
                if entry:
                    self._restore(path, entry)
            # Deepest first, since a restored mode may close the folder.
            for path in sorted(self.wanted, key=lambda path: len(Path(path).parts), reverse=True):
                if (entry := self.wanted[path]) and is_folder(entry):
                    (self._root / path).chmod(entry.mode)

    def _restore(self, path: str, entry: PathState) -> None:
        place = self._root / path
        owner = status_of(self._root, path) or self._root.stat()
        make(place, entry, self._copies)
        if entry.kind == "file" and enclosing(path, self._build_output):
            # With today's date, a build tool would take it to include the sources that were edited since.
            os.utime(place, (_YEAR_2000, _YEAR_2000))
        if os.geteuid() == 0 and place.lstat().st_uid != owner.st_uid:
            with suppress(OSError):  # In a container, the files of a mounted project must not become root's.
                os.lchown(place, owner.st_uid, owner.st_gid)

    def _read(self, path: str, largest: int) -> PathState | None:
        status = status_of(self._root, path)
        return status and self._copies.read_entry(self._root / path, status, largest)

    def _can_make(self, entry: PathState) -> bool:
        return self._copies.is_intact(entry) if entry.kind == "file" else entry.kind != "uncopied"

    def _open_folders_above(self, stack: ExitStack, paths: list[str], needed: int) -> None:
        """Give the owner these permissions on the paths' folders until the stack closes."""
        above = {folder for path in paths for folder in parents(path)}
        for folder in [ROOT, *sorted(above - {ROOT})]:
            status = status_of(self._root, folder)
            if not status or not stat.S_ISDIR(status.st_mode) or status.st_mode & needed == needed:
                continue
            if self.wanted.get(folder):  # It is about to get its own mode back, or be replaced.
                (self._root / folder).chmod(status.st_mode | needed)
            else:
                stack.enter_context(suppress(FileNotFoundError))  # It may be removed meanwhile.
                stack.enter_context(accessible(self._root / folder, needed))

    def _find_obstacles(self) -> None:
        """Find later work in a folder that must become a file, or where a folder is needed."""
        for path, entry in list(self.wanted.items()):
            if entry and not is_folder(entry) and is_folder(self._now[path]):
                for folder, folders, files in os.walk(self._root / path):
                    folders[:] = [name for name in folders if name not in CACHES]
                    inside = (f"{os.path.relpath(folder, self._root)}/{name}" for name in folders + files)
                    self.conflicts.update(each for each in inside if each not in self.wanted)
            for folder in parents(path) if entry else ():
                status = None if folder in self.wanted else status_of(self._root, folder)
                if status and not stat.S_ISDIR(status.st_mode):
                    self.conflicts.add(folder)
                    self.wanted[folder], self._now[folder] = PathState("folder", 0o755), PathState("uncopied")

    def _clear(self, path: str, backup: Path) -> None:
        now, wanted, place = self._now[path], self.wanted[path], self._root / path
        if now is None or (is_folder(now) and is_folder(wanted)):
            return
        if is_folder(now):
            if all(child.name in CACHES for child in place.iterdir()):
                shutil.rmtree(place)
            elif wanted:
                shutil.copytree(place, backup, symlinks=True, dirs_exist_ok=True)
                shutil.rmtree(place)
        elif now.kind == "uncopied":
            backup.parent.mkdir(parents=True, exist_ok=True)
            if place.is_file() or place.is_symlink():
                shutil.move(place, backup)
            place.unlink(missing_ok=True)
        else:
            make(backup, now, self._copies)
            if wanted is None or is_folder(wanted):
                place.unlink()


def make(place: Path, entry: PathState, copies: Copies) -> None:
    """Create a path from its entry. An existing file or link is replaced atomically."""
    place.parent.mkdir(parents=True, exist_ok=True)
    if is_folder(entry):
        place.mkdir(exist_ok=True)
        return
    draft = place.with_name(f".moot-undo-{os.urandom(4).hex()}")
    try:
        if entry.kind == "link":
            draft.symlink_to(entry.content)
        else:
            draft.touch(0o600)
            shutil.copyfile(copies.path(entry), draft)
            draft.chmod(entry.mode)
        draft.replace(place)
    finally:
        draft.unlink(missing_ok=True)
