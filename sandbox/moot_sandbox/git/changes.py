"""The user's changes as a unified diff, read without writing anything in the repository."""

import os
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from moot_sandbox.git.program import GitError, git, git_text, list_paths, resolve, split_paths

MAX_SHOWN_FILE_BYTES = 2 << 20
MAX_UNTRACKED_FILES = 5_000
MAX_UNTRACKED_BYTES = 100 << 20

# Plumbing ignores colour, prefixes, external diffs and the like. These are what it would still heed.
_SETTINGS = (
    f"core.bigFileThreshold={MAX_SHOWN_FILE_BYTES}",
    "core.quotePath=true",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "diff.indentHeuristic=true",
    "diff.renameLimit=1000",
    "diff.suppressBlankEmpty=false",
)
_DIFF = (
    "diff-index",
    "--patch",
    "--find-renames",
    "--no-ext-diff",
    "--no-textconv",
    "--ignore-submodules=none",
)


async def read_changes(root: Path, revision: str | None = None) -> bytes:
    """Staged, unstaged and untracked changes since HEAD, or since its merge base with `revision`.

    A file that is binary or over `MAX_SHOWN_FILE_BYTES` is named without its content. Raises `GitError`.
    """
    base = await _base(root, revision)
    untracked = await _untracked(root)
    index = root / await git_text(root, "rev-parse", "--git-path", "index")
    # No file matches an entry's empty stat data, so git reads each of them from the working tree.
    nothing = await git_text(root, "hash-object", "--stdin")
    entries = b"".join(os.fsencode(f"100644 {nothing}\t{path}\0") for path in untracked)
    with tempfile.TemporaryDirectory(prefix="moot-diff-") as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        with suppress(FileNotFoundError):
            shutil.copy2(index, env["GIT_INDEX_FILE"])  # Its time tells git which entries to doubt.
        await git(root, "update-index", "-z", "--index-info", stdin=entries, env=env, settings=_SETTINGS)
        return await git(root, *_DIFF, base, "--", env=env, settings=_SETTINGS)


async def _base(root: Path, revision: str | None) -> str:
    head = await resolve(root, "HEAD^{commit}")
    if revision is None:
        return head or await git_text(root, "hash-object", "-t", "tree", "--stdin")
    if ".." in revision:
        raise GitError(f"{revision!r} is a range. Give one revision; the diff starts from the merge base.")
    is_a_name = revision.isprintable() and not revision.startswith(("-", "^"))
    other = await resolve(root, f"{revision}^{{commit}}") if is_a_name else None
    if other is None:
        raise GitError(f"{revision!r} is not a branch, tag or commit in this repository.")
    base = head and await git_text(root, "merge-base", head, other, ok=(0, 1))
    if not base:
        raise GitError(
            f"HEAD and {revision!r} have no commit in common. In a shallow clone, run git fetch --unshallow."
        )
    return base


async def _untracked(root: Path) -> list[str]:
    listed = split_paths(await git(root, "ls-files", "-z", "--others", "--exclude-standard"))
    paths = [path for path in listed if not path.endswith("/")]  # Those are other repositories.
    if len(paths) > MAX_UNTRACKED_FILES or sum(_shown_size(root / p) for p in paths) > MAX_UNTRACKED_BYTES:
        fullest = [top for top, _ in Counter(path.partition("/")[0] for path in paths).most_common(3)]
        raise GitError(
            f"The {len(paths):,} untracked files are too much to review. Most are in {list_paths(fullest)}; "
            "add what is not source to .gitignore."
        )
    return paths


def _shown_size(path: Path) -> int:
    with suppress(OSError):
        return size if (size := path.lstat().st_size) <= MAX_SHOWN_FILE_BYTES else 0
    return 0
