"""The user's content filters, such as LFS, which turn what is committed into what is checked out."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from moot_sandbox.git.program import GitError, git, git_text, split_paths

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


async def filtered_paths(root: Path, env: Mapping[str, str]) -> list[str]:
    """The paths that have a filter, in the index that `env` names."""
    return split_paths(await git(root, "ls-files", "-z", "--", ".", ":(exclude,attr:!filter)", env=env))


def _is_installed(program: str, root: Path) -> bool:
    return shutil.which(root / program if "/" in program else program) is not None
