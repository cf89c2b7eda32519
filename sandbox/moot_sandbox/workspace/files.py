"""Copy, measure and delete whole folders. The system's programs cope with any depth, and can be cancelled."""

import os
from pathlib import Path

import trio

from moot_sandbox.git.program import GitError

_PATHS_A_CALL = 100


async def copy(source: Path, target: Path) -> None:
    """A copy that shares nothing with its source, as hard links would. Links stay links."""
    target.parent.mkdir(parents=True, exist_ok=True)
    await _run("cp", "-RPp", source, target)


async def delete(*paths: Path) -> None:
    """Whatever is there, even in folders that were made read-only. A link is removed, not followed."""
    for start in range(0, len(paths), _PATHS_A_CALL):
        some = paths[start : start + _PATHS_A_CALL]
        try:
            await _run("rm", "-rf", *some)
        except GitError:
            for path in some:
                await _run("find", path, "-type", "d", "-exec", "chmod", "u+rwx", "{}", ";", check=False)
            await _run("rm", "-rf", *some)


async def disk_usage(folder: Path) -> int:
    """In bytes, of as much as can be read."""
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
