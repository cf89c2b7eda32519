"""Turn what a contestant left into a commit on its branch."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass

import trio

from moot_records import Record
from moot_sandbox.confinement.policy import Mechanism
from moot_sandbox.git.branches import SNAPSHOT_SUBJECT
from moot_sandbox.git.filters import clean_filtered, having_filters
from moot_sandbox.git.program import IDENTITY, git, list_paths, readable, resolve, split_paths
from moot_sandbox.git.staging import (
    TreeChange,
    changes_between,
    edit_tree,
    folders_of,
    is_within,
    list_tree,
    make_commit,
    object_sizes,
)
from moot_sandbox.git.transfer import Quarantine
from moot_sandbox.workspace.dependencies import is_worth_naming
from moot_sandbox.workspace.export import PACK_INDEX, Export
from moot_sandbox.workspace.files import delete, is_direct
from moot_sandbox.workspace.intent import read_intent
from moot_sandbox.workspace.junk import MAX_BINARY_BYTES, Junk, find_junk
from moot_sandbox.workspace.side_work import write_side_work
from moot_sandbox.workspace.tidying import MAX_FILE_BYTES, Leftovers, tidy
from moot_sandbox.workspace.worktree_dir import Manifest, WorktreeDir

# The contestant's index may be anything, so errors in reading it do not count.
_LIST = r"""
GIT_INDEX_FILE=$THEIR_INDEX git ls-files -z --cached >"$GIT_DIR/staged" 2>/dev/null
git ls-files -z --others --exclude-standard >"$GIT_DIR/new"
"""
_PACK = rf"""
# What the contestant added against the ignore rules.
GIT_INDEX_FILE=$THEIR_INDEX git ls-files -z --cached --ignored --exclude-standard 2>/dev/null |
    git update-index --add --remove --replace -z --stdin 2>&1 | grep 'will be replaced' >&2
git add --all --ignore-errors -- . "$@" || [ $? = 1 ] || exit
{PACK_INDEX}
git clean -dffX 2>/dev/null || true
"""
# Git's warning of a file that will not be checked out as it was left, in its new and its old wording.
_CONVERTED = re.compile(
    r"^warning: (?:in the working copy of '(.*)', \w+ will be replaced .*"
    r"|\w+ will be replaced by \w+ in (.*)\.(?:\nThe file will have .*)?)$",
    re.M,
)


class Snapshot(Record):
    branch: str
    commit: str
    """The base commit itself if nothing changed."""
    commit_range: str
    is_new: bool
    """Whether a commit was made."""
    worktree: str
    changed_paths: list[str]
    notes: list[str]
    """What is not in the commit, and why."""
    left_out: tuple[str, ...] = ()
    """Large files that are in the worktree alone."""


@dataclass
class Draft:
    """A contestant's files as a git tree. Its objects are in `held` if that is set, else in the checkout."""

    tree: str
    notes: list[str]
    held: Quarantine | None = None
    from_setup: Set[str] = frozenset()
    left_out: Sequence[str] = ()


async def save(
    worktree_dir: WorktreeDir, manifest: Manifest, mechanism: Mechanism, environ: Mapping[str, str]
) -> Snapshot:
    """Commit the tree's files to the branch. The tree loses its dependencies, ignored files and `.git`."""
    if worktree_dir.tree.is_symlink() or not worktree_dir.tree.is_dir():
        await delete(worktree_dir.tree)
        worktree_dir.tree.mkdir()
        draft = Draft(
            f"{manifest.base}^{{tree}}", ["The worktree was deleted, so there was nothing to save."]
        )
    else:
        leftovers = await trio.to_thread.run_sync(tidy, worktree_dir, manifest)
        await delete(*(worktree_dir.tree / path for path in leftovers.unwanted))
        draft = await _read_files(worktree_dir, manifest, leftovers, mechanism, environ)
    draft.notes += await write_side_work(worktree_dir, manifest, mechanism, environ)
    return await commit_tree(worktree_dir, manifest, draft)


async def commit_tree(worktree_dir: WorktreeDir, manifest: Manifest, draft: Draft) -> Snapshot:
    """Commit the tree to the branch, without its changes to protected paths."""
    root, ref = manifest.root, f"refs/heads/{manifest.branch}"
    tree, notes, env = draft.tree, draft.notes, draft.held.env if draft.held else None
    changes = await changes_between(root, manifest.base, tree, env)
    from_setup = {change.path: change.old for change in changes if change.path in draft.from_setup}
    changes = [change for change in changes if change.path not in from_setup]
    undone = {change.path: change.old for change in changes if _is_protected(change, manifest)}
    kept = [change for change in changes if change.path not in undone]
    if undone:
        notes.append(f"Changes to protected paths were left out: {list_paths(undone)}.")
        # One may be a hook, which the user's git would run in the kept worktree.
        await delete(
            *(
                worktree_dir.tree / path
                for path in undone
                if is_direct(worktree_dir.tree, path.rpartition("/")[0])
            )
        )
    if edits := from_setup | undone | await clean_filtered(root, kept, env):
        tree = await edit_tree(root, tree, edits, env)
        kept = await changes_between(root, manifest.base, tree, env)
    if draft.held and kept:
        await draft.held.admit(tree, manifest.base)

    tip = await resolve(root, ref)
    commit = tip or manifest.base
    if await changes_between(root, commit, tree) if tip else kept:
        commit = await make_commit(root, tree, commit, f"{SNAPSHOT_SUBJECT} {manifest.seat}")
    await git(root, "update-ref", ref, commit, tip or "", env=IDENTITY)
    return Snapshot(
        branch=manifest.branch,
        commit=commit,
        commit_range=f"{manifest.base}..{commit}",
        is_new=commit != (tip or manifest.base),
        worktree=str(worktree_dir.tree),
        changed_paths=[readable(change.path) for change in kept],
        notes=notes,
        left_out=tuple(draft.left_out),
    )


def is_unsaved(worktree_dir: WorktreeDir, manifest: Manifest) -> bool:
    """Whether the run died before its snapshot, or that failed."""
    return not manifest.saved and not worktree_dir.tree.is_symlink() and worktree_dir.tree.is_dir()


async def _read_files(
    worktree_dir: WorktreeDir,
    manifest: Manifest,
    leftovers: Leftovers,
    mechanism: Mechanism,
    environ: Mapping[str, str],
) -> Draft:
    export = await Export.open(
        worktree_dir, manifest, mechanism, environ, head=manifest.base, their_index=worktree_dir.git / "index"
    )
    # `tidy` has marked every touched file, so git need not reread the others as racily clean.
    os.utime(export.git_folder / "index", (worktree_dir.recorded_ns / 1e9 + 2,) * 2)
    junk = await _clear_junk(worktree_dir, manifest, leftovers, export)
    oversized = [path for path in leftovers.oversized if path not in junk]
    large = [*oversized, *(path for path, found in junk.items() if found.kind == "binary")]

    done = await export.run(_PACK, *(f":(exclude,literal){path}" for path in large))
    held = await export.unpack()
    shutil.copy(export.git_folder / "index", worktree_dir.folder / "export/index")
    said = done.stderr.decode(errors="replace")
    converted = sorted({new or old for new, old in _CONVERTED.findall(said)})
    complaint = " ".join(_CONVERTED.sub("", said).split())[:400]
    tree, *cleaned = done.stdout.decode(errors="replace").splitlines()
    ignored = [line.removeprefix("Removing ") for line in cleaned]
    notes = _notes(manifest, leftovers, junk, ignored, converted, complaint)
    return Draft(tree, notes, held, set(leftovers.from_setup), large)


async def _clear_junk(
    worktree_dir: WorktreeDir, manifest: Manifest, leftovers: Leftovers, export: Export
) -> dict[str, Junk]:
    """Delete the junk that git would add, large binaries aside, and the new files that `setup` made."""
    listing = ("ls-tree", "-r", "-z", "--name-only", "--full-tree", manifest.base)
    tracked = set(split_paths(await git(manifest.root, *listing)))
    touched = [path for path in leftovers.touched if "__pycache__/" not in path]  # Ignored in any case.
    junk = await trio.to_thread.run_sync(find_junk, worktree_dir.tree, touched, tracked)
    if not junk and not leftovers.from_setup:
        return {}
    await export.run(_LIST)
    new, staged = set(export.listed("new")), set(export.listed("staged"))
    intent = await trio.to_thread.run_sync(read_intent, worktree_dir, manifest.root)
    junk = {
        path: found
        for path, found in junk.items()
        if path in new and (path not in staged or intent.swept_in(path, found))
    }
    binaries = [path for path, found in junk.items() if found.kind == "binary"]
    for path in await _free_to_commit(binaries, worktree_dir, manifest):
        del junk[path]
    to_delete = [path for path, found in junk.items() if found.kind != "binary"]
    # Without its .gitignore, the rest of a folder would be added.
    to_delete += [path for path in leftovers.from_setup if path in new and not path.endswith(".gitignore")]
    await trio.to_thread.run_sync(_unlink, worktree_dir, to_delete)
    return junk


async def _free_to_commit(binaries: list[str], worktree_dir: WorktreeDir, manifest: Manifest) -> set[str]:
    """Return the binaries that add nothing to the repository: LFS files, and moved ones, judged by size."""
    if not binaries:
        return set()
    entries = await list_tree(manifest.root, manifest.base)
    deleted = (entry.id for path, entry in entries.items() if not os.path.lexists(worktree_dir.tree / path))
    gone = set(await object_sizes(manifest.root, deleted))
    moved = [path for path in binaries if (worktree_dir.tree / path).lstat().st_size in gone]
    return {*moved, *await having_filters(manifest.root, binaries)}


def _unlink(worktree_dir: WorktreeDir, paths: list[str]) -> None:
    for path in paths:
        (worktree_dir.tree / path).unlink(missing_ok=True)
        with suppress(OSError):  # It stops at the first folder that is not empty.
            for folder in folders_of(path):
                (worktree_dir.tree / folder).rmdir()


def _notes(
    manifest: Manifest,
    leftovers: Leftovers,
    junk: Mapping[str, Junk],
    ignored: list[str],
    converted: list[str],
    complaint: str,
) -> list[str]:
    nested = [path for path in leftovers.unwanted if path.endswith("/.git")]
    in_submodules = [
        path
        for path in leftovers.touched
        if is_within(path, manifest.submodules) and "__pycache__" not in path
    ]
    roots = {found.root + "/" * (found.root != path): found.kind for path, found in sorted(junk.items())}
    topics = {
        f"Files over {MAX_FILE_BYTES >> 20} MB were left out": [
            p for p in leftovers.oversized if p not in junk
        ],
        f"New binary files over {MAX_BINARY_BYTES >> 20} MB that were not staged by name were left out": [
            path for path, kind in roots.items() if kind == "binary"
        ],
        "Caches and other tool output were left out": [
            path for path, kind in roots.items() if kind != "binary"
        ],
        "Changes inside submodules were left out": in_submodules,
        "Nested repositories were saved as plain files, without": nested,
        "Ignored files were left out": [path for path in ignored if is_worth_naming(path)],
        "The repository's .gitattributes changed the line endings of": converted,
    }
    notes = [f"{topic}: {list_paths(paths)}." for topic, paths in topics.items() if paths]
    return [*notes, f"Git could not save everything: {complaint}"] if complaint else notes


def _is_protected(change: TreeChange, manifest: Manifest) -> bool:
    """A link in place of a folder would redirect the protected paths within it."""
    redirects = change.new.is_link and any(is_within(path, [change.path]) for path in manifest.protected)
    return redirects or is_within(change.path, manifest.protected)
