"""One run's log of changes on disk, which can be read after a crash at any moment.

Each step adds a line when it begins, and one with its changes when it ends. While a step is open,
`before.json` says what the folder held when it began.
"""

import json
import os
import subprocess
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import trio

from moot_sandbox.checkpoint.entries import ROOT, PathChange, PathState, differences, parents
from moot_sandbox.checkpoint.scanning import Scanner, status_of

# Touches a file every second, and once more when its input closes, as it does if Moot is killed.
_WATCHER = 'while read -t 1; [ $? -gt 128 ]; do : >"$0"; done; : >"$0"'


@dataclass
class Changes:
    """The sum of a run's steps."""

    by_path: dict[str, PathChange] = field(default_factory=dict)
    shared: set[str] = field(default_factory=set)
    """Paths that someone else changed between two steps that changed them."""
    doubtful: dict[str, PathChange] = field(default_factory=dict)
    """Paths that changed after a crash during a step. That step may have changed them too."""

    def add(self, step: dict[str, PathChange]) -> None:
        for path, change in step.items():
            earlier = self.by_path.pop(path, None)
            if earlier and earlier.after != change.before:
                self.shared.add(path)
            before = earlier.before if earlier else change.before
            if before != change.after:
                self.by_path[path] = PathChange(before, change.after)


def write_json(path: Path, value: object) -> None:
    """Replace the file atomically."""
    draft = path.with_name(f"{path.name}.{os.urandom(4).hex()}")
    draft.touch(0o600)
    draft.write_text(json.dumps(value))
    draft.replace(path)


class CheckpointLog:
    def __init__(self, folder: Path) -> None:
        self._steps = folder / "steps.jsonl"
        self._before = folder / "before.json"
        self._alive = folder / "alive"

    def begin_step(self, entries: dict[str, PathState], scanner: Scanner) -> None:
        scope = {"skipped": list(scanner.skipped), "named": list(scanner.named), "largest": scanner.largest}
        write_json(self._before, {"entries": entries, **scope})
        self._alive.touch(0o600)
        self._append(None)

    def end_step(self, changes: dict[str, PathChange]) -> None:
        self._append(changes)
        self._before.unlink()

    @asynccontextmanager
    async def recording_crash_time(self) -> AsyncIterator[None]:
        """If this process dies within the block, a child process records the time."""
        watcher = await trio.lowlevel.open_process(
            ["bash", "--norc", "-c", _WATCHER, self._alive],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.environ.get("PATH", os.defpath)},
            start_new_session=True,
        )
        assert watcher.stdin
        try:
            yield
        finally:
            with trio.CancelScope(shield=True):
                await watcher.stdin.aclose()
                await watcher.wait()

    def read(self, scanner: Scanner) -> Changes:
        """Add up the steps. If one never ended, file times separate its changes from later ones."""
        changes, steps = Changes(), self._read_steps()
        for step in filter(None, steps):
            changes.add(step)
        if steps and steps[-1] is None:
            own, changes.doubtful = self._open_step(scanner)
            changes.add(own)
        return changes

    def has_changes(self) -> bool:
        return any(self._read_steps()) or self._before.exists()

    def entries_needed(self) -> Iterable[PathState | None]:
        yield from (change.before for step in self._read_steps() for change in (step or {}).values())
        with suppress(FileNotFoundError):
            yield from map(_entry, json.loads(self._before.read_text())["entries"].values())

    def _append(self, step: dict[str, PathChange] | None) -> None:
        self._steps.touch(0o600)
        with self._steps.open("a") as file:
            file.write(f"{json.dumps(step)}\n")

    def _read_steps(self) -> list[dict[str, PathChange] | None]:
        # What follows the last line break was cut off by a crash.
        lines = self._steps.read_text().split("\n")[:-1] if self._steps.exists() else []
        return [
            step and {path: PathChange(*map(_entry, change)) for path, change in step.items()}
            for step in map(json.loads, lines)
        ]

    def _open_step(self, scanner: Scanner) -> tuple[dict[str, PathChange], dict[str, PathChange]]:
        """Return the changes of the step that a crash interrupted, and those made after the crash."""
        kept = json.loads(self._before.read_text())
        before = {path: PathState(*entry) for path, entry in kept["entries"].items()}
        scanner.skipped, scanner.named = set(kept["skipped"]), set(kept["named"])
        scanner.largest, scanner.previous = kept["largest"], before
        began, died = self._before.stat().st_mtime_ns, self._alive.stat().st_mtime_ns
        found = differences(before, scanner.scan(before))
        if ROOT not in before:  # Release 0.1.0 did not record the folder itself.
            del found[ROOT]

        def changed_at(path: str) -> int:
            status = status_of(scanner.root, path)
            return status.st_ctime_ns if status else 0

        def is_own(path: str) -> bool:
            if found[path].after is None:
                return True  # A deletion has no time, and bringing a file back destroys nothing.
            # A file that was moved with its folder keeps its old time.
            times = (changed_at(each) for each in (path, *parents(path)) if each in found)
            return next((time <= died for time in times if time >= began), False)

        own = {path: change for path, change in found.items() if is_own(path)}
        return own, {path: change for path, change in found.items() if path not in own}


def _entry(fields: list[Any] | None) -> PathState | None:
    return PathState(*fields) if fields else None
