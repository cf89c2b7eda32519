"""This module keeps the commits that a worker has been sent, and makes each job a repository of them."""

import re
import shutil
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

import trio

from moot.workers.messages import MAX_BASE_BYTES, MAX_HAVES, OBJECT_ID, ProjectRef, WorkerError
from moot_sandbox.git.program import git
from moot_sandbox.git.staging import PLAIN
from moot_sandbox.git.transfer import admit_commit, lend_objects
from moot_sandbox.git.user_checkout import UserCheckout

Download = Callable[[str, list[str], Path], Awaitable[None]]


class CommitStore:
    """Keeps a bare repository for each project, whose `whole` folder names each complete commit."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._locks = defaultdict[str, trio.Lock](trio.Lock)

    def remove_unused(self, days: int) -> None:
        """Delete the projects that no job has used for this many days."""
        for project in self._folder.glob("*"):
            used = max(path.stat().st_mtime for path in (project, *project.glob("whole/*")))
            if time.time() - used > days * 86_400:
                shutil.rmtree(project)

    async def repository(
        self, project: ProjectRef, commits: Iterable[str], download: Download, root: Path
    ) -> UserCheckout:
        """Make `root` a repository with `commits`, at the base. It has an index, but no files."""
        kept = self._folder / project.key
        init = ("init", "--quiet", "--template=", f"--object-format={_object_format(project.base)}")
        root.mkdir()
        # Jobs that start together wait for one download.
        async with self._locks[project.key]:
            if not (kept / "whole").is_dir():
                await git(root, *init, "--bare", kept)
                (kept / "whole").mkdir()
            for commit in commits:
                if not re.fullmatch(OBJECT_ID, commit):
                    raise WorkerError(f"{commit!r} is not a commit's id")
                if (kept / "whole" / commit).exists():
                    (kept / "whole" / commit).touch()
                else:
                    await download(commit, _latest(kept / "whole"), root / "incoming")
                    await self.keep(project, commit, root / "incoming")
                    (root / "incoming").unlink()
        await git(root, *init)
        git_dir = root / ".git"
        lend_objects(kept, git_dir / "objects")
        # This machine's filters, such as LFS, lack the project's data. The coordinator applies its own.
        (git_dir / "info").mkdir(exist_ok=True)
        (git_dir / "info/attributes").write_text("* !filter\n")
        for name in ("HEAD", "shallow"):
            (git_dir / name).write_text(f"{project.base}\n")
        await git(root, "read-tree", project.base, settings=PLAIN)
        return UserCheckout(root=root, commit=project.base, git_dir=git_dir, prefix=project.prefix)

    async def keep(self, project: ProjectRef, commit: str, pack: Path) -> None:
        """Check a pack and add its commit to the project. Raises `GitError` if it is unsound or too large."""
        kept = self._folder / project.key
        await admit_commit(kept, pack, commit, max_bytes=MAX_BASE_BYTES)
        (kept / "whole" / commit).touch()


def _latest(folder: Path) -> list[str]:
    return [
        path.name for path in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime)[:MAX_HAVES]
    ]


def _object_format(commit: str) -> str:
    return "sha256" if len(commit) == 64 else "sha1"
