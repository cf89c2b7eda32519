"""Read commits and combine them, from their objects alone."""

import os
import secrets
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Self

from dulwich.diff_tree import tree_changes
from dulwich.object_format import get_object_format
from dulwich.object_store import DiskObjectStore, iter_tree_contents
from dulwich.objects import Blob, Commit, ObjectID, ShaFile, Tree

from moot_sandbox.git.program import EMAIL, NAME, GitError, git, split_paths
from moot_sandbox.git.staging import folders_of
from moot_sandbox.git.user_checkout import UserCheckout

_Entries = dict[str, tuple[ObjectID, int]]


class Trees:
    """The checkout's objects. Use it in a `with` block, which closes the pack files."""

    def __init__(self, checkout: UserCheckout) -> None:
        self._format = get_object_format(checkout.object_format)
        self._store = DiskObjectStore(checkout.git_dir / "objects", object_format=self._format)
        for lender in self._store.alternates:  # Dulwich takes them all for SHA-1.
            lender.object_format = self._format

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()

    def files(self, commit: str) -> Mapping[str, bytes]:
        """The commit's regular files, each read when it is asked for."""
        return _Files(self._store, self._commit(commit).tree)

    def changed_paths(self, old: str, new: str) -> list[str]:
        """A rename counts as both of its paths."""
        changes = tree_changes(self._store, self._commit(old).tree, self._commit(new).tree)
        sides = (side for change in changes for side in (change.old, change.new))
        return sorted({os.fsdecode(side.path) for side in sides if side})

    def tree_of(self, commit: str) -> str:
        """Return the id of the commit's tree, which two commits with the same files share."""
        return bytes(self._commit(commit).tree).decode()

    def with_paths(
        self, commit: str, source: str, paths: Iterable[str], copies: Mapping[str, str] | None = None
    ) -> str:
        """Return a child of `commit` with `paths` as they are in `source`, where an absent one is deleted.

        `copies` are more paths of `source`, each with the path that it gets. The same arguments give one id.
        """
        theirs, places = self._entries(source), {path: path for path in paths} | dict(copies or {})
        taken = {place: theirs[path] for path, place in places.items() if path in theirs}
        return self._child(commit, taken, set(places.values()))

    def with_contents(
        self, commit: str, contents: Mapping[str, bytes], programs: Collection[str] = ()
    ) -> str:
        """Return a child of `commit` with these files. One is executable if it was, or is in `programs`."""
        modes = {path: mode for path, (_, mode) in self._entries(commit).items() if stat.S_ISREG(mode)}
        modes |= dict.fromkeys(programs, stat.S_IFREG | 0o755)
        taken = {
            path: (self._add(Blob.from_string(content)), modes.get(path, stat.S_IFREG | 0o644))
            for path, content in contents.items()
        }
        return self._child(commit, taken, set(taken))

    def _child(self, commit: str, taken: _Entries, wanted: set[str]) -> str:
        entries = self._entries(commit)
        # A file cannot stay where a folder is needed, nor the other way round.
        in_the_way = wanted | {folder for path in taken for folder in folders_of(path)}
        kept = {
            path: entry
            for path, entry in entries.items()
            if path not in in_the_way and taken.keys().isdisjoint(folders_of(path))
        }
        child = Commit()
        child.tree = self._add_tree(kept | taken)
        child.parents = [ObjectID(commit.encode())]
        child.author = child.committer = f"{NAME} <{EMAIL}>".encode()
        child.author_time = child.commit_time = self._commit(commit).commit_time
        child.author_timezone = child.commit_timezone = 0
        child.message = b"Lay some files over the parent\n"
        return self._add(child).decode()

    def _add_tree(self, entries: _Entries) -> ObjectID:
        """Dulwich's own helper knows only SHA-1."""
        tree = Tree()
        folders: dict[str, _Entries] = {}
        for path, (id, mode) in entries.items():
            name, _, rest = path.partition("/")
            if rest:
                folders.setdefault(name, {})[rest] = id, mode
            else:
                tree.add(os.fsencode(name), mode, id)
        for name, within in folders.items():
            tree.add(os.fsencode(name), stat.S_IFDIR, self._add_tree(within))
        return self._add(tree)

    def _add(self, new: ShaFile) -> ObjectID:
        """Checks side by side write the same objects. Dulwich's lock would fail all but one, so rename."""
        id = ObjectID(new.get_id(self._format))
        if id not in self._store:
            place = Path(self._store.path, id[:2].decode(), id[2:].decode())
            place.parent.mkdir(exist_ok=True)
            draft = place.with_name(f"tmp_obj_{secrets.token_hex(8)}")
            draft.write_bytes(new.as_legacy_object())
            draft.chmod(0o444)
            draft.replace(place)
        return id

    def _commit(self, id: str) -> Commit:
        try:
            found = self._store[ObjectID(id.encode())]
        except KeyError:
            found = None
        if not isinstance(found, Commit):
            raise GitError(f"The repository has no commit {id}.")
        return found

    def _entries(self, commit: str) -> _Entries:
        listed = iter_tree_contents(self._store, self._commit(commit).tree)
        return {os.fsdecode(entry.path): (entry.sha, entry.mode) for entry in listed}


class _Files(Mapping[str, bytes]):
    """Looking a path up reads only the folders above it, so its cost does not grow with the repository."""

    def __init__(self, store: DiskObjectStore, tree: ObjectID) -> None:
        self._store = store
        self._tree = tree
        self._object = cache(store.__getitem__)

    def __getitem__(self, path: str) -> bytes:
        if (blob := self._blob(path)) is None:
            raise KeyError(path)
        try:
            return self._store[blob].as_raw_string()
        except KeyError:  # A partial clone lacks it.
            return b""

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and self._blob(path) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    @cached_property
    def _paths(self) -> list[str]:
        listed = iter_tree_contents(self._store, self._tree)
        return [os.fsdecode(entry.path) for entry in listed if stat.S_ISREG(entry.mode)]

    def _blob(self, path: str) -> ObjectID | None:
        mode, id = stat.S_IFDIR, self._tree
        for name in os.fsencode(path).split(b"/"):
            folder = self._object(id) if stat.S_ISDIR(mode) else None
            if not isinstance(folder, Tree) or name not in folder:
                return None
            mode, id = folder[name]
        return id if stat.S_ISREG(mode) else None


async def patch(checkout: UserCheckout, old: str, new: str, *, max_bytes: int = 200_000) -> str:
    """The difference, for reading rather than applying. One that is cut says so."""
    printed = await _diff(checkout, "--patch", "--find-renames", old, new)
    text = printed[:max_bytes].decode(errors="replace")
    if len(printed) > max_bytes:
        text += f"\n[cut: {len(printed) - max_bytes:,} more bytes]\n"
    return text


async def line_counts(checkout: UserCheckout, old: str, new: str) -> dict[str, tuple[int, int]]:
    """The lines added to and removed from each changed path. A binary file has none."""
    rows = (row.split("\t", 2) for row in split_paths(await _diff(checkout, "--numstat", "-z", old, new)))
    return {path: (0, 0) if added == "-" else (int(added), int(removed)) for added, removed, path in rows}


async def _diff(checkout: UserCheckout, *args: str) -> bytes:
    """Git does this, since dulwich's diff takes quadratic time. A huge file counts as binary."""
    settings = ("core.bigFileThreshold=4m", "core.quotePath=false")
    return await git(checkout.root, "diff-tree", "-r", *args, "--", settings=settings)
