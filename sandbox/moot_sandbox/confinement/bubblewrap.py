"""Confinement by namespaces: the command gets a file tree, processes and a network of its own."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from moot_sandbox.confinement.policy import Mount
from moot_sandbox.confinement.system import PROGRAM_FOLDERS, is_system, system_paths

SCRATCH = Path("/tmp")

UNPROTECTED = (
    "Disk space, CPU and the number of processes are not limited.",
    "A command that is given the network, as an agent program is, can reach any address, loopback included.",
)


def find_program() -> str | None:
    """The first on PATH that no agent can have put there."""
    found = (shutil.which("bwrap", path=folder) for folder in os.get_exec_path() if folder.startswith("/"))
    return next((program for program in found if program and not _is_in_a_project(Path(program))), None)


def _is_in_a_project(program: Path) -> bool:
    if is_system(program):
        return False
    real = program.resolve()
    return any(
        folder == Path.cwd() or os.path.lexists(folder / ".git") or os.path.lexists(folder / "pyvenv.cfg")
        for folder in (*program.parents[:-1], *real.parents[:-1])
    )


def wrapper(mounts: Sequence[Mount], scratch: Path, cwd: Path, *, network: bool, overlays: bool) -> list[str]:
    """The words that go before a command to confine it."""
    words: list[str | Path] = [find_program() or "bwrap", "--unshare-all", "--die-with-parent"]
    # With its capabilities, root could make a read-only mount writable.
    words += ["--cap-drop", "ALL"]
    if network:
        words += ["--share-net"]
    for path in system_paths():
        if path in PROGRAM_FOLDERS and path.is_symlink():
            words += ["--symlink", path.readlink(), path]
        else:
            words += ["--ro-bind", path, path]
    words += ["--proc", "/proc", "--dev", "/dev", "--bind", scratch, SCRATCH, "--bind", scratch, "/dev/shm"]
    for mount in mounts:
        if mount.access == "overlay" and overlays and mount.source.is_dir():
            words += ["--overlay-src", mount.source, "--tmp-overlay", mount.inside]
        else:
            words += ["--bind" if mount.access == "write" else "--ro-bind", mount.source, mount.inside]
    # Both live in memory, where files would escape the memory limit.
    words += ["--remount-ro", "/dev", "--remount-ro", "/"]
    return [*map(str, words), "--chdir", str(cwd), "--"]
