"""Give a worktree the git objects that its base commit reaches, and no others.

The repository's own packs also hold stashes, other branches and rivals' patches, so the base's history is
packed separately. The packs are cached as a stack of layers, each with what one commit adds to an earlier
one. A new base then costs only its distance from the nearest cached ancestor.

A cache entry is a folder named after a commit, with hard links to all the packs of its stack. Entries never
change and do not depend on each other, so any can be deleted at any time, and nothing needs a lock.
"""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import trio
from dulwich.object_format import get_object_format
from dulwich.object_store import DiskObjectStore
from dulwich.objects import ObjectID

from moot_records import Record
from moot_sandbox.git.program import git, git_text
from moot_sandbox.git.user_checkout import UserCheckout, promisor_remote

MAX_UNUSED_DAYS = 30

_MERGED_AT_ONCE = 8
_STACK_FILE = "layers.json"
# A replace ref could make any commit an ancestor.
_TRUE_HISTORY = {"GIT_NO_REPLACE_OBJECTS": "1"}


class _Layer(Record):
    commit: str
    length: int
    """The number of first-parent commits since the layer below."""
    files: list[str]


class _Stack(Record):
    layers: list[_Layer]
    """Oldest first."""


def history_folder(state_folder: Path) -> Path:
    """Return the folder that holds the caches of all repositories."""
    return state_folder / "history"


async def lend_history(checkout: UserCheckout, state_folder: Path, objects: Path) -> bytes:
    """Fill the new object folder `objects`, and return the tags within that history as a packed-refs file."""
    (objects / "pack").mkdir(parents=True)
    cache = _Cache.of(checkout, state_folder)
    ancestor, commits = await _commits_since(checkout, cache.commits())
    layers = await trio.to_thread.run_sync(cache.restore, ancestor, objects) if ancestor else []
    if ancestor and not layers:
        _, commits = await _commits_since(checkout, ())
    if commits:
        await _merge_small_layers(checkout, layers, objects)
        for commit, length in _split_into_layers(commits):
            layers.append(await _pack_layer(checkout, commit, length, layers, objects))
            await trio.to_thread.run_sync(cache.store, layers, objects)
        await trio.to_thread.run_sync(_expire, history_folder(state_folder))
    if await promisor_remote(checkout.root):
        await _add_fetched_files(checkout, objects)
    return await _add_tags(checkout, objects)


async def lend_commit(checkout: UserCheckout, commit: str, objects: Path) -> None:
    """Give one worktree's own object folder what `commit` has beyond the base."""
    (objects / "pack").mkdir(exist_ok=True)
    await _pack(checkout, _lines([commit, f"^{checkout.commit}"]), objects, "--revs", "--missing=allow-any")


@dataclass(frozen=True)
class _Cache:
    """One repository's entries."""

    folder: Path

    @classmethod
    def of(cls, checkout: UserCheckout, state_folder: Path) -> "_Cache":
        key = hashlib.sha256(bytes(checkout.git_dir))
        with suppress(FileNotFoundError):  # What a commit reaches changes when a shallow clone is deepened.
            key.update((checkout.git_dir / "shallow").read_bytes())
        return cls(history_folder(state_folder) / key.hexdigest()[:16])

    def commits(self) -> set[str]:
        try:
            return {entry.name for entry in self.folder.iterdir()}
        except OSError:
            return set()

    def restore(self, commit: str, objects: Path) -> list[_Layer]:
        """Link an entry's packs into `objects`. An incomplete entry is deleted, and gives no layers."""
        entry = self.folder / commit
        try:
            layers = _Stack.model_validate_json((entry / _STACK_FILE).read_bytes()).layers
            _link(layers, entry, objects / "pack")
        except (FileNotFoundError, ValueError):
            shutil.rmtree(entry, ignore_errors=True)
            for file in (objects / "pack").iterdir():
                file.unlink()
            return []
        for layer in layers:
            with suppress(OSError):
                os.utime(self.folder / layer.commit)
        return layers

    def store(self, layers: list[_Layer], objects: Path) -> None:
        """Add an entry for the top layer's commit. The run does not depend on it, so a failure is ignored."""
        with suppress(OSError):
            self.folder.parent.mkdir(mode=0o700, exist_ok=True)
            self.folder.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder, prefix="draft-") as name:
                draft = Path(name)
                _link(layers, objects / "pack", draft)
                (draft / _STACK_FILE).write_text(_Stack(layers=layers).model_dump_json())
                draft.rename(self.folder / layers[-1].commit)


async def _commits_since(checkout: UserCheckout, cached: Collection[str]) -> tuple[str | None, list[str]]:
    """Return the base's nearest cached ancestor by first parents, and the commits after it, newest first."""
    if checkout.commit in cached:
        return checkout.commit, []
    limit = 64
    while True:
        walk = ("rev-list", "--first-parent", f"--max-count={limit}", checkout.commit, "--")
        commits = (await git_text(checkout.root, *walk, env=_TRUE_HISTORY)).split()
        for distance, commit in enumerate(commits):
            if commit in cached:
                return commit, commits[:distance]
        if len(commits) < limit:
            return None, commits
        limit *= 8


def _split_into_layers(commits: Sequence[str]) -> list[tuple[str, int]]:
    """Return each layer's top commit and length, oldest first.

    The tops are 0, 1, 4, 16... commits back, so a base that later moves back finds one within 4 times as far.
    """
    layers, distance = [], 0
    while distance < len(commits):
        end = min(max(1, distance * 4), len(commits))
        layers.append((commits[distance], end - distance))
        distance = end
    return layers[::-1]


async def _merge_small_layers(checkout: UserCheckout, layers: list[_Layer], objects: Path) -> None:
    """Replace the newest layers by one if they are of similar length, so that a stack stays short."""
    newest = layers[-_MERGED_AT_ONCE:]
    length = sum(layer.length for layer in newest)
    if len(layers) <= _MERGED_AT_ONCE or newest[0].length > length / 2:
        return
    del layers[-_MERGED_AT_ONCE:]
    for layer in newest:
        for name in layer.files:
            (objects / "pack" / name).unlink()
    layers.append(await _pack_layer(checkout, newest[-1].commit, length, layers, objects))


async def _pack_layer(
    checkout: UserCheckout, commit: str, length: int, below: Sequence[_Layer], objects: Path
) -> _Layer:
    revisions = [commit, f"^{below[-1].commit}"] if below else [commit]
    files = await _pack(checkout, await _list_objects(checkout, *revisions), objects)
    return _Layer(commit=commit, length=length, files=files)


async def _add_fetched_files(checkout: UserCheckout, objects: Path) -> None:
    """A partial clone may have fetched some of the base's files after their layer was packed."""
    needed = (await _list_objects(checkout, f"{checkout.commit}^{{tree}}")).decode().split()
    present = await trio.to_thread.run_sync(_present, checkout, objects, needed)
    if missing := set(needed) - present:
        await _pack(checkout, _lines(missing), objects)


async def _add_tags(checkout: UserCheckout, objects: Path) -> bytes:
    """Builds read their version from `git describe`, which needs the tags of the base's ancestors."""
    fields = "--format=%(objectname) %(refname) %(object)"
    listed = await git_text(checkout.root, "for-each-ref", fields, "refs/tags", env=_TRUE_HISTORY)
    tags = [line.split(" ") for line in listed.split("\n") if line]
    # Only an annotated tag has an object of its own, which names a target.
    targets = [target or id for id, _, target in tags]
    present = await trio.to_thread.run_sync(_present, checkout, objects, targets)
    if annotated := {id for id, _, target in tags if target in present}:
        await _pack(checkout, _lines(annotated), objects)
    return _lines(f"{id} {name}" for id, name, target in tags if (target or id) in present)


async def _list_objects(checkout: UserCheckout, *revisions: str) -> bytes:
    """Unlike `pack-objects --revs`, this skips the trees that a partial clone lacks."""
    walk = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any", *revisions, "--")
    return await git(checkout.root, *walk, env=_TRUE_HISTORY)


async def _pack(checkout: UserCheckout, wanted: bytes, objects: Path, *flags: str) -> list[str]:
    """Pack the wanted objects into `objects`, and return the names of the new files."""
    # Git drafts a pack in its object folder, which must therefore be on the same disk.
    own = str(checkout.git_dir / "objects").replace("\\", "\\\\").replace('"', '\\"')
    env = {"GIT_OBJECT_DIRECTORY": str(objects), "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{own}"'}
    packing = ("pack-objects", "--quiet", "--window=0", "--delta-base-offset", *flags, f"{objects}/pack/pack")
    hashes = await git_text(checkout.root, *packing, stdin=wanted, env=env)
    return [f"pack-{each}{suffix}" for each in hashes.split() for suffix in (".pack", ".idx")]


def _present(checkout: UserCheckout, objects: Path, ids: Iterable[str]) -> set[str]:
    """Dulwich looks them up, because git in a partial clone would fetch the missing ones."""
    store = DiskObjectStore(objects, object_format=get_object_format(checkout.object_format))
    try:
        return {id for id in ids if store.contains_packed(ObjectID(id.encode()))}
    finally:
        store.close()


def _link(layers: Iterable[_Layer], source: Path, target: Path) -> None:
    for layer in layers:
        for name in layer.files:
            try:
                (target / name).hardlink_to(source / name)
            except OSError:  # Not every file system has hard links.
                shutil.copyfile(source / name, target / name)


def _expire(caches: Path) -> None:
    oldest = time.time() - MAX_UNUSED_DAYS * 86_400
    with suppress(OSError):
        for entry in list(caches.glob("*/*")):
            if entry.stat().st_mtime < oldest:
                shutil.rmtree(entry)


def _lines(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{line}\n" for line in lines))
