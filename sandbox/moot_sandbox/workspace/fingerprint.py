"""Sum up all that a check's outcome may depend on, beside its commit and its commands."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from moot_sandbox.ecosystems.registry import collect
from moot_sandbox.workspace.config import WorkspaceConfig

_LIBRARIES = collect(lambda each: each.toolchain.library_folders)


def environment_digest(config: WorkspaceConfig) -> str:
    """Return a digest that changes when a dependency, a tool, a variable or the sandbox does."""
    digest = hashlib.sha256()
    settings = (
        version("moot"),
        config.mechanism,
        config.tools,
        config.variables,
        config.absent,
        config.checkout.prefix,
    )
    digest.update(ascii((settings, config.environ.get("CONDA_PREFIX"), config.dependencies)).encode())
    programs = [Path(folder) for folder in config.tools.env["PATH"].split(":")]
    libraries = (
        each for folder in programs for glob in _LIBRARIES for each in sorted(folder.parent.glob(glob))
    )
    # Others write to an overlaid cache all the time, and what is in it changes no outcome.
    shown = (mount.source for mount in config.tools.mounts if mount.access != "overlay")
    within = (path for each in config.dependencies for path in _walk(each.source))
    for path in map(str, (*programs, *libraries, *shown, *config.project.programs, *within)):
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116
            digest.update(b"%s %d %d\0" % (os.fsencode(path), status.st_size, status.st_ctime_ns))
    return digest.hexdigest()


def _walk(source: Path) -> Iterator[str]:
    if not source.is_dir():
        yield str(source)
    for folder, folders, names in os.walk(source):
        folders[:] = sorted(name for name in folders if name not in ("__pycache__", ".cache", ".vite"))
        yield from (f"{folder}/{name}" for name in sorted(names))
