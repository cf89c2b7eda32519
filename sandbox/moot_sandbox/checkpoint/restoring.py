"""Putting a folder back as it was before some changes."""

import os
import shutil
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

from moot_sandbox.checkpoint.entries import Copies, PathState, accessible, is_folder, parents
from moot_sandbox.checkpoint.journal import Changes
from moot_sandbox.checkpoint.scanning import CACHES, status_of

_ANY_SIZE = 1 << 62


class Restoration:
    """Making one changes nothing. A path that is already as it was needs no work, so it can be made again."""

    def __init__(self, root: Path, copies: Copies, changes: Changes) -> None:
        self._root = root
        self._copies = copies
        self._now: dict[str, PathState | None] = {}
        self.wanted: dict[str, PathState | None] = {}
        """What each path is to become."""
        self.lost: list[str] = []
        """Paths of which there is no sound copy. They are left as they are."""
        self.conflicts: set[str] = set()
        """Paths whose later edit would be overwritten."""
        with ExitStack() as stack:
            self._open_folders_above(stack, list(changes.by_path), stat.S_IXUSR)
            for path, (before, after) in sorted(changes.by_path.items()):
                largest = -1 if after and after.kind == "uncopied" else _ANY_SIZE
                now = self._now[path] = self._read(path, largest)
                if now == before:
                    continue
                if before and not self._can_make(before):
                    self.lost.append(path)
                    continue
                self.wanted[path] = before
                is_untouched = now == after and path not in changes.shared
                if now and not is_untouched and not is_folder(now):
                    self.conflicts.add(path)
                elif after and before and not now:
                    self.conflicts.add(path)  # It was deleted or moved since.
            self._find_obstacles()

    @property
    def files(self) -> list[str]:
        """The paths to be changed, without those that are only folders."""
        return sorted(
            path
            for path, entry in self.wanted.items()
            if any(each and not is_folder(each) for each in (entry, self._now[path]))
        )

    def carry_out(self, aside: Path) -> None:
        """Restore each path, conflicts too. Whatever is replaced or removed is kept below `aside`."""
        with ExitStack() as stack:
            self._open_folders_above(stack, [f"{path}/" for path in self.wanted], stat.S_IRWXU)
            for path in sorted(self.wanted, reverse=True):
                self._clear(path, aside / path)
            for path, entry in sorted(self.wanted.items()):
                if entry:
                    self._restore(path, entry)
        for path, entry in sorted(self.wanted.items(), reverse=True):
            if entry and is_folder(entry):
                (self._root / path).chmod(entry.mode)

    def _restore(self, path: str, entry: PathState) -> None:
        place = self._root / path
        owner = status_of(self._root, path) or self._root.stat()
        make(place, entry, self._copies)
        if os.geteuid() == 0 and place.lstat().st_uid != owner.st_uid:
            with suppress(OSError):  # In a container, the files of a mounted project must not become root's.
                os.lchown(place, owner.st_uid, owner.st_gid)

    def _read(self, path: str, largest: int) -> PathState | None:
        status = status_of(self._root, path)
        return status and self._copies.read_entry(self._root / path, status, largest)

    def _can_make(self, entry: PathState) -> bool:
        return self._copies.is_intact(entry) if entry.kind == "file" else entry.kind != "uncopied"

    def _open_folders_above(self, stack: ExitStack, paths: list[str], needed: int) -> None:
        def open_up(folder: Path) -> None:
            stack.enter_context(suppress(FileNotFoundError))  # It may be removed meanwhile.
            stack.enter_context(accessible(folder, needed))

        for folder in sorted({folder for path in paths for folder in parents(path)}):
            status = status_of(self._root, folder)
            stays = folder not in self.wanted or not self.wanted[folder] or is_folder(self.wanted[folder])
            if status and stat.S_ISDIR(status.st_mode) and status.st_mode & needed != needed:
                if stays or needed != stat.S_IRWXU:
                    open_up(self._root / folder)
                else:
                    (self._root / folder).chmod(status.st_mode | needed)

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

    def _clear(self, path: str, aside: Path) -> None:
        now, wanted, place = self._now[path], self.wanted[path], self._root / path
        if now is None or (is_folder(now) and is_folder(wanted)):
            return
        if is_folder(now):
            if all(child.name in CACHES for child in place.iterdir()):
                shutil.rmtree(place)
            elif wanted:
                shutil.copytree(place, aside, symlinks=True, dirs_exist_ok=True)
                shutil.rmtree(place)
        elif now.kind == "uncopied":
            aside.parent.mkdir(parents=True, exist_ok=True)
            if place.is_file() or place.is_symlink():
                shutil.move(place, aside)
            place.unlink(missing_ok=True)
        else:
            make(aside, now, self._copies)
            if wanted is None or is_folder(wanted):
                place.unlink()


def make(place: Path, entry: PathState, copies: Copies) -> None:
    """Make a path from its entry. A file or link that is there is replaced in one step."""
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
