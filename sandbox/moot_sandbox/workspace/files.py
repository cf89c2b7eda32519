"""Copy, measure and delete whole folders. The system's programs handle any depth, and can be cancelled."""

import os
from pathlib import Path

import trio

from moot_sandbox.git.program import GitError

_MAX_PATHS_PER_CALL = 100


async def copy(source: Path, target: Path) -> None:
    """Make a real copy, with no hard links to the source. Symlinks stay symlinks."""
    target.parent.mkdir(parents=True, exist_ok=True)
    await _run("cp", "-RPp", source, target)


async def delete(*paths: Path) -> None:
    """Delete the paths, even within read-only folders. A symlink is removed, not followed."""
    for start in range(0, len(paths), _MAX_PATHS_PER_CALL):
        some = paths[start : start + _MAX_PATHS_PER_CALL]
        try:
            await _run("rm", "-rf", *some)
        except GitError:
            for path in some:
                await _run("find", path, "-type", "d", "-exec", "chmod", "u+rwx", "{}", ";", check=False)
            await _run("rm", "-rf", *some)


async def disk_usage(folder: Path) -> int:
    """Return the size in bytes of the readable part of the folder."""
    fields = (await _run("du", "-sk", folder, check=False)).split()
    return int(fields[0]) * 1024 if fields else 0


def is_direct(root: Path, path: str) -> bool:
    """Whether `root/path` is reached through no link and no file, so that it really lies in `root`."""
    target = root
    for name in path.split("/"):
        if target.exists() and not target.is_dir():
            return False
        target /= name
        if name == ".." or target.is_symlink():
            return False
    return True


def is_plain_file(path: Path) -> bool:
    """Whether it is a regular file that is reached through no link."""
    return os.path.realpath(path) == str(path) and os.path.isfile(path)  # noqa: PTH113


async def _run(*argv: str | Path, check: bool = True) -> bytes:
    done = await trio.run_process(
        argv, capture_stdout=True, capture_stderr=True, check=False, start_new_session=True
    )
    if check and done.returncode:
        raise GitError(done.stderr.decode(errors="replace").partition("\n")[0] or f"{argv[0]} failed")
    return done.stdout
