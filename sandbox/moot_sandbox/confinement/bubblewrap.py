"""Confinement by namespaces: the command gets a file tree, processes and a network of its own."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from moot_sandbox.confinement.policy import Mount
from moot_sandbox.confinement.system import PROGRAM_FOLDERS, system_paths

SCRATCH = Path("/tmp")

UNPROTECTED = (
    "Disk space, CPU and the number of processes are not limited.",
    "A command that is given the network, as an agent program is, can reach any address, loopback included.",
)


def find_program() -> str | None:
    """The system's comes first, since PATH may lead into a project."""
    return shutil.which("bwrap", path="/usr/bin:/usr/local/bin") or shutil.which("bwrap")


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
