"""A git folder that borrows the checkout's objects and shares nothing else with it.

It is written by hand because that takes a millisecond, and because a clone would bring the user's
branches, remotes and the other contestants' snapshots.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from moot_sandbox.confinement.policy import Mount
from moot_sandbox.git.program import EMAIL, NAME, git, git_text
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.workspace.lending import borrowed_by

# Running the tests leaves these, and they must not turn an idle contestant's work into a patch.
_LEFT_BY_TOOLS = b"__pycache__/\n"


async def shared_files(checkout: UserCheckout, environ: Mapping[str, str]) -> dict[str, bytes]:
    """What a private git folder takes from the checkout's: rules, the edge of a shallow clone, and tags."""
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
        # Builds read their version from `git describe`.
        "packed-refs": await git(
            checkout.root, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"
        ),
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
    """`objects` is where the checkout's are seen from inside the sandbox."""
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
    # By the index's own time git knows which files may have changed within the second of their checkout.
    shutil.copy2(index, folder / "index")


def object_mounts(objects: Path) -> list[Mount]:
    """Return mounts for an object folder, and for those that it borrows from."""
    return [Mount(folder) for folder in (objects, *borrowed_by(objects))]


def _read(file: Path) -> bytes:
    return file.read_bytes().removeprefix(b"\xef\xbb\xbf") if file.is_file() else b""
