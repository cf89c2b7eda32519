"""Turn what a contestant left into a commit on its branch.

Git runs whatever a working tree's settings tell it to. So the git that reads these files runs in a
sandbox, with a git folder that the contestant never saw, and the host takes in only checked objects.
"""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import trio

from moot_sandbox.confinement.policy import Mechanism, Mount
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.confinement.toolchains import toolchains
from moot_sandbox.git.filters import clean_filtered
from moot_sandbox.git.program import IDENTITY, GitError, git, list_paths, readable, resolve
from moot_sandbox.git.staging import Change, changes_between, edit_tree, is_within, make_commit
from moot_sandbox.record import Record
from moot_sandbox.workspace.dependencies import is_worth_naming
from moot_sandbox.workspace.files import delete, is_direct
from moot_sandbox.workspace.plot import Manifest, Plot
from moot_sandbox.workspace.private_git import create_git_folder, object_mounts, shared_files
from moot_sandbox.workspace.tidying import LARGEST_FILE, Leftovers, is_touched, tidy

_PACK = r"""
# What the contestant added against the ignore rules. Its index may be anything, so errors do not count.
GIT_INDEX_FILE=$THEIR_INDEX git ls-files -z --cached --ignored --exclude-standard 2>/dev/null |
    git update-index --add --remove --replace -z --stdin 2>&1 | grep 'will be replaced' >&2
git add --all --ignore-errors -- . "$@" || [ $? = 1 ] || exit
tree=$(git write-tree) || exit
printf '%s\n--not\nHEAD^{tree}\n' "$tree" |
    git pack-objects --quiet --revs --local --window=0 --stdout >"$GIT_DIR/snapshot.pack" || exit
echo "$tree"
git clean -dffX 2>/dev/null || true
"""
_SIDE_WORK = r"""
git log --patch --binary --diff-merges=first-parent --source --branches \
    $(git log --walk-reflogs --format=%H refs/stash -- 2>/dev/null) --not HEAD "$1" --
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


async def save(plot: Plot, manifest: Manifest, mechanism: Mechanism, environ: Mapping[str, str]) -> Snapshot:
    """Commit the tree's files to the branch. The tree loses its dependencies, ignored files and `.git`."""
    if plot.tree.is_symlink() or not plot.tree.is_dir():
        await delete(plot.tree)
        plot.tree.mkdir()
        tree, notes = f"{manifest.base}^{{tree}}", ["The worktree was deleted, so there was nothing to save."]
    else:
        leftovers = await trio.to_thread.run_sync(tidy, plot, manifest)
        await delete(*(plot.tree / path for path in leftovers.unwanted))
        tree, notes = await _import_files(plot, manifest, leftovers, mechanism, environ)
        tree = await _without(leftovers.from_setup, tree, plot, manifest)
    notes += await _keep_side_work(plot, manifest, mechanism, environ)
    return await commit_tree(plot, manifest, tree, notes)


async def commit_tree(plot: Plot, manifest: Manifest, tree: str, notes: list[str]) -> Snapshot:
    """Put a tree that is in the primary on the branch, less its changes to protected paths."""
    root, ref = manifest.root, f"refs/heads/{manifest.branch}"
    changes = await changes_between(root, manifest.base, tree)
    undone = {change.path: change.old for change in changes if _is_protected(change, manifest)}
    kept = [change for change in changes if change.path not in undone]
    if undone:
        notes.append(f"Changes to protected paths were left out: {list_paths(undone)}.")
        # One may be a hook, which the user's git would run in the kept worktree.
        await delete(*(plot.tree / path for path in undone if is_direct(plot.tree, path.rpartition("/")[0])))
    if edits := undone | await clean_filtered(root, kept):
        tree = await edit_tree(root, tree, edits, plot.folder / "edited-index")
        kept = await changes_between(root, manifest.base, tree)

    tip = await resolve(root, ref)
    commit = tip or manifest.base
    if await changes_between(root, commit, tree) if tip else kept:
        commit = await make_commit(root, tree, commit, f"Save the work of {manifest.seat}")
    await git(root, "update-ref", ref, commit, tip or "", env=IDENTITY)
    return Snapshot(
        branch=manifest.branch,
        commit=commit,
        commit_range=f"{manifest.base}..{commit}",
        is_new=commit != (tip or manifest.base),
        worktree=str(plot.tree),
        changed_paths=[readable(change.path) for change in kept],
        notes=notes,
    )


async def unsaved(plot: Plot) -> Manifest | None:
    """The manifest, if the run died before its snapshot or someone has edited the worktree since."""
    manifest = plot.manifest()
    if manifest is None or plot.tree.is_symlink() or not plot.tree.is_dir():
        return None
    return manifest if not manifest.saved or await trio.to_thread.run_sync(is_touched, plot) else None


async def _import_files(
    plot: Plot, manifest: Manifest, leftovers: Leftovers, mechanism: Mechanism, environ: Mapping[str, str]
) -> tuple[str, list[str]]:
    """Return the id of the tree, which is now in the primary, and notes on what it lacks."""
    primary, folder = manifest.primary, plot.folder / "export"
    git_folder, objects = folder / "git", manifest.git_dir / "objects"
    await delete(folder)
    shared = await shared_files(primary, environ)
    create_git_folder(
        git_folder, primary, head=manifest.base, index=plot.index, objects=objects, shared=shared
    )
    # `tidy` has marked every touched file, so git need not read the others for fear of a quick edit.
    os.utime(git_folder / "index", (plot.recorded_ns / 1e9 + 2,) * 2)

    mounts = [*object_mounts(primary, objects), Mount(plot.tree, "write"), Mount(git_folder, "write")]
    their_index = plot.git / "index"
    if _is_plain_file(their_index):
        mounts.append(Mount(their_index))
    else:
        their_index = git_folder / "index"
    env = {"GIT_DIR": str(git_folder), "GIT_WORK_TREE": str(plot.tree), "THEIR_INDEX": str(their_index)}
    sandbox = Sandbox(mechanism, plot.tree, mounts, env, folder / "scratch")
    sandbox = sandbox.granted(toolchains(environ, project=manifest.root))
    left_out = [f":(exclude,literal){path}" for path in leftovers.oversized]
    done = await sandbox.run(["sh", "-c", _PACK, "sh", *left_out], keep=64_000)
    said = done.stderr.decode(errors="replace")
    converted = sorted({new or old for new, old in _CONVERTED.findall(said)})
    complaint = " ".join(_CONVERTED.sub("", said).split())[:400]
    if not done.ok:
        raise GitError(f"git could not read the worktree: {done.limit_message or complaint}")

    with (git_folder / "snapshot.pack").open("rb") as pack:
        await git(manifest.root, "unpack-objects", "-q", "--strict", stdin=pack)
    shutil.copy(git_folder / "index", folder / "index")
    tree, *cleaned = done.stdout.decode(errors="replace").splitlines()
    ignored = [line.removeprefix("Removing ") for line in cleaned]
    return tree, _notes(plot, manifest, leftovers, ignored, converted, complaint)


async def _without(paths: Sequence[str], tree: str, plot: Plot, manifest: Manifest) -> str:
    """The tree with these paths as in the base."""
    unwanted = set(paths)
    changes = await changes_between(manifest.root, manifest.base, tree) if paths else []
    undone = {change.path: change.old for change in changes if change.path in unwanted}
    return await edit_tree(manifest.root, tree, undone, plot.folder / "edited-index") if undone else tree


async def _keep_side_work(
    plot: Plot, manifest: Manifest, mechanism: Mechanism, environ: Mapping[str, str]
) -> list[str]:
    """Write out what it stashed or left on another branch. That is no part of its patch, but is not lost."""
    if not os.path.lexists(plot.git / "logs"):  # It has not committed, switched or stashed.
        return []
    objects = manifest.git_dir / "objects"
    env = {"GIT_DIR": str(plot.git), "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{objects}"'}
    mounts = [*object_mounts(manifest.primary, objects), Mount(plot.git)]
    sandbox = Sandbox(mechanism, plot.git, mounts, env, plot.folder / "export/scratch")
    sandbox = sandbox.granted(toolchains(environ, project=manifest.root))
    done = await sandbox.run(["sh", "-c", _SIDE_WORK, "sh", manifest.base], timeout=20)
    if not done.stdout:
        return []
    file = plot.folder / "side-work.patch"
    file.write_bytes(done.stdout)
    return [f"Its stash and other branches are not in its patch. Until a clean-up they are in {file}."]


def _notes(
    plot: Plot,
    manifest: Manifest,
    leftovers: Leftovers,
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
    topics = {
        f"Files over {LARGEST_FILE >> 20} MB were left out": leftovers.oversized,
        "Changes inside submodules were left out": in_submodules,
        "Nested repositories were saved as plain files, without": nested,
        "Ignored files were left out": [path for path in ignored if is_worth_naming(path)],
        "The repository's .gitattributes changed the line endings of": converted,
    }
    notes = [f"{topic}: {list_paths(paths)}." for topic, paths in topics.items() if paths]
    return [*notes, f"Git could not save everything: {complaint}"] if complaint else notes


def _is_protected(change: Change, manifest: Manifest) -> bool:
    """A link in place of a folder would redirect the protected paths within it."""
    redirects = change.new.is_link and any(is_within(path, [change.path]) for path in manifest.protected)
    return redirects or is_within(change.path, manifest.protected)


def _is_plain_file(path: Path) -> bool:
    return os.path.realpath(path) == str(path) and os.path.isfile(path)  # noqa: PTH113
