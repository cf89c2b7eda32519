"""The user's content filters, such as LFS, which turn what is committed into what is checked out."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from moot_sandbox.git.program import GitError, git, git_text, join_paths, split_paths
from moot_sandbox.git.staging import PLAIN, TreeChange, TreeEntry

_PLAIN_PROGRAM = re.compile(r"[\w./+-]+(?=\s|$)")


async def require_filters(root: Path) -> None:
    """Raise `GitError` if a tracked file needs a filter whose program is not installed."""
    required = await git_text(
        root, "config", "--type=bool", "--get-regexp", r"^filter\..*\.required$", ok=(0, 1)
    )
    for name in re.findall(r"^filter\.(.+)\.required true$", required, re.MULTILINE):
        commands = await git_text(
            root, "config", "--get-regexp", rf"^filter\.{re.escape(name)}\.(process|smudge)$", ok=(0, 1)
        )
        programs = [_PLAIN_PROGRAM.match(line.partition(" ")[2]) for line in commands.splitlines()]
        missing = [found[0] for found in programs if found and not _is_installed(found[0], root)]
        if missing and await git(root, "ls-files", "--", f":(attr:filter={name})"):
            raise GitError(
                f'This repository requires the git filter "{name}", but its program {missing[0]} '
                "is not installed. Install it, then try again."
            )


async def filtered_paths(root: Path) -> list[str]:
    """The tracked paths that have a filter."""
    return split_paths(await git(root, "ls-files", "-z", "--", ".", ":(exclude,attr:!filter)"))


async def clean_filtered(
    root: Path, changes: Iterable[TreeChange], env: Mapping[str, str] | None = None
) -> dict[str, TreeEntry]:
    """Pass new content through the filter that the checkout names for its path, and return the new entries.

    Otherwise a large file would be committed in place of its LFS pointer, or a secret without its encryption.
    """
    files = {change.path: change.new for change in changes if change.new.is_file}
    cleaned = {}
    for path in await having_filters(root, files):
        content = await git(root, "cat-file", "blob", files[path].id, env=env)
        id = await git_text(
            root, "hash-object", "-w", "--stdin", f"--path={path}", stdin=content, env=env, settings=PLAIN
        )
        cleaned[path] = TreeEntry(files[path].mode, id)
    return cleaned


async def having_filters(root: Path, paths: Collection[str]) -> list[str]:
    """Those of the paths, tracked or not, for which the checkout names a filter."""
    if not paths:
        return []
    answers = await git(
        root, "check-attr", "-z", "--stdin", "filter", stdin=join_paths(paths), settings=PLAIN
    )
    fields = [os.fsdecode(field) for field in answers.split(b"\0")]
    named = zip(fields[::3], fields[2::3], strict=False)
    return [path for path, name in named if name not in ("unspecified", "unset")]


def _is_installed(program: str, root: Path) -> bool:
    return shutil.which(root / program if "/" in program else program) is not None
