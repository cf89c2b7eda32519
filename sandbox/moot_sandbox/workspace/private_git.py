"""A worktree's own git folder, which has the base's history and nothing else of the checkout's.

It is written directly because that takes a millisecond, and because a clone would bring the user's
branches, remotes and the other contestants' snapshots.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from moot_sandbox.git.program import EMAIL, NAME, git_text
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.workspace.worktree_dir import WorktreeDir

# Running the tests creates these, and they must not count as a patch.
_LEFT_BY_TOOLS = b"__pycache__/\n"


async def shared_files(checkout: UserCheckout, environ: Mapping[str, str]) -> dict[str, bytes]:
    """Return what is copied from the checkout's git folder: ignore rules, attributes and `shallow`."""
    config_home = environ.get("XDG_CONFIG_HOME") or Path(environ.get("HOME") or Path.home(), ".config")
    named = await git_text(checkout.root, "config", "--type=path", "core.excludesFile", ok=(0, 1))
    ignore_files = (
        checkout.root / (named or Path(config_home, "git/ignore")),
        checkout.git_dir / "info/exclude",
    )
    files = {
        "info/exclude": b"\n".join([_LEFT_BY_TOOLS, *map(_read, ignore_files)]),
        "info/attributes": _read(checkout.git_dir / "info/attributes"),
        "shallow": _read(checkout.git_dir / "shallow"),
    }
    return {name: content for name, content in files.items() if content}


def create_git_folder(
    folder: Path,
    checkout: UserCheckout,
    *,
    head: str,
    index: Path,
    objects: Path,
    shared: Mapping[str, bytes],
) -> None:
    """Write the git folder. `objects` is its alternate object folder, as seen inside the sandbox."""
    config = f"[user]\nname = {NAME}\nemail = {EMAIL}\n[gc]\nauto = 0\n[core]\nbare = false\n"
    if checkout.object_format != "sha1":
        config += f"repositoryFormatVersion = 1\n[extensions]\nobjectFormat = {checkout.object_format}\n"
    files = {
        **shared,
        "config": config.encode(),
        "HEAD": b"ref: refs/heads/work\n",
        "refs/heads/work": f"{head}\n".encode(),
        "objects/info/alternates": os.fsencode(objects) + b"\n",
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    # Git needs the index's mtime to detect files that changed in the same second as their checkout.
    shutil.copy2(index, folder / "index")


def concealed_folders(checkout: UserCheckout, worktree_dir: WorktreeDir) -> list[Path]:
    """Return what a worktree's commands must not read, even where it lies in a folder such as /usr/src."""
    objects = object_folders(checkout.git_dir / "objects")
    return [checkout.root, checkout.git_dir, *objects, worktree_dir.state_folder]


def object_folders(objects: Path, depth: int = 5) -> list[Path]:
    """Return an object folder and its alternates, direct or not."""
    file = objects / "info/alternates"
    lines = os.fsdecode(file.read_bytes()).splitlines() if depth and file.is_file() else []
    folders = [objects]
    for line in lines:
        if line and not line.startswith("#"):
            folders += object_folders(Path(os.path.normpath(objects / line)), depth - 1)
    return folders


def _read(file: Path) -> bytes:
    return file.read_bytes().removeprefix(b"\xef\xbb\xbf") if file.is_file() else b""
