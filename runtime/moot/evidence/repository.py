"""What gathering learns from the repository beside the text itself."""

import hashlib
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from moot.evidence.items import Item, matcher
from moot.evidence.notebooks import NotebookTree, is_notebook
from moot.evidence.sections import Hunk, read_hunks
from moot_sandbox.git.program import git_text
from moot_sandbox.git.reading import CodeTree, CommitTree, FilteredTree, WorkingTree


async def repository_root(project: Path) -> Path | None:
    if not any(os.path.lexists(folder / ".git") for folder in (project, *project.parents)):
        return None
    found = await git_text(project, "rev-parse", "--show-toplevel", ok=(0, 128))
    return Path(found) if found else None


async def main_checkout(root: Path) -> Path:
    """Return the checkout that a linked worktree was made from, or else `root` itself."""
    common = Path(await git_text(root, "rev-parse", "--path-format=absolute", "--git-common-dir"))
    return common.parent if common.name == ".git" else root


def reviewed_tree(root: Path, exclude: Sequence[str]) -> CodeTree:
    """Return the checkout's files, without those that the user keeps from review."""
    return NotebookTree(FilteredTree(WorkingTree(root), matcher(exclude)))


def base_tree(root: Path, base: str, exclude: Sequence[str]) -> CodeTree:
    """Return the same files as they were before the change."""
    return NotebookTree(FilteredTree(CommitTree(root, base), matcher(exclude)))


def spans_of(item: Item) -> list[tuple[int, int]]:
    """Return the first and last line of each hunk in the new file."""
    if is_notebook(item.path):  # Its hunks count the lines of its cells, which are not those of the file.
        return []
    sides = ([line.new for line in hunk.lines if line.marker != "-"] for hunk in _hunks(item))
    return [(side[0], side[-1]) for side in sides if side]


def digests_of(item: Item) -> list[str]:
    """Return a digest of each hunk, which stays the same when its lines move. What is unread has none."""
    if item.unread:
        return []
    return [_digest(item, hunk) for hunk in _hunks(item)] or [_digest(item, None)]


def digest_of(item: Item) -> str:
    """Return one digest of all that changed in a file."""
    return hashlib.sha256("".join(digests_of(item)).encode()).hexdigest()[:16]


def without_reviewed(item: Item, reviewed: Collection[str]) -> Item | None:
    """Return the item without the hunks that an earlier review read, or None if nothing is left."""
    digests = digests_of(item)
    if digests and all(digest in reviewed for digest in digests):
        return None
    new = [hunk for hunk in _hunks(item) if _digest(item, hunk) not in reviewed]
    if item.unread or len(new) == len(_hunks(item)):
        return item
    return replace(item, body="".join(hunk.text for hunk in new)).noting(
        "its other changes were reviewed before"
    )


def _hunks(item: Item) -> tuple[Hunk, ...]:
    return read_hunks(item.body)[0] if item.form == "hunks" else ()


def _digest(item: Item, hunk: Hunk | None) -> str:
    text = "".join(line.text for line in hunk.lines) if hunk else item.body
    return hashlib.sha256(ascii((item.path, item.kind, item.notes, text)).encode()).hexdigest()[:16]
