"""Find the JUnit XML files that a check wrote, wherever its runner puts them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from moot_sandbox.confinement.sandbox import MAX_OUTPUT, Sandbox
from moot_sandbox.ecosystems.registry import collect

_NOT_SEARCHED = {".git", *collect(lambda each: each.layout.unsearched)}
# A file's time comes from a clock that is coarser than the one that a program reads.
_TICK_NS = 5_000_000


def reports_written(sandbox: Sandbox, since_ns: int) -> Iterator[str]:
    """Yield each report that is newer than that time. The check has ended, and no link is followed."""
    trees = [
        mount.source for mount in sandbox.mounts if mount.access == "write" and mount.inside == sandbox.cwd
    ]
    left = MAX_OUTPUT
    for file in sorted(file for folder in (*trees, sandbox.scratch) for file in _xml_files(folder, since_ns)):
        with suppress(OSError), Path(file).open("rb") as opened:
            if b"<testsuite" in (start := opened.read(2_000)):
                text = (start + opened.read(max(0, left))).decode("utf-8-sig", errors="replace").lstrip()
                left -= len(text)
                yield text if text.startswith("<?xml") else f'<?xml version="1.0"?>{text}'


def _xml_files(root: Path, since_ns: int) -> Iterator[str]:
    folders = [str(root)]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders += [entry.path] * (
                        entry.name not in _NOT_SEARCHED and not entry.name.startswith("pytest-of-")
                    )
                elif (
                    entry.name.endswith(".xml")
                    and entry.is_file(follow_symlinks=False)
                    and entry.stat().st_mtime_ns >= since_ns - _TICK_NS
                ):
                    yield entry.path
