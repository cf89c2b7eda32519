"""When each tool was last asked for in each project, so that `last` never stands for an older run.

A run that is refused, or fails on its arguments or config, leaves nothing in the run store.
"""

import hashlib
import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from moot.state.files import private_opener

STORE_FILE = "runs.sqlite"


class LastAttempt(NamedTuple):
    project: str
    tool: str
    at: float
    repeats: str | None
    """The run that answered it, if it was a retry with that run's idempotency key."""


def note_attempt(state: Path, project: Path, tool: str, *, repeats: str | None = None) -> None:
    """Call it before anything can refuse. While no run is stored, it writes nothing."""
    with suppress(OSError):  # The run itself reports a state folder that cannot be written.
        if not (state / STORE_FILE).exists():
            return
        digest = hashlib.sha256(os.fsencode(f"{tool}:{project}")).hexdigest()
        file = state / f".attempt-{digest[:32]}"
        draft = file.with_suffix(f".{threading.get_native_id()}")
        with open(draft, "w", opener=private_opener) as opened:
            json.dump(LastAttempt(str(project), tool, time.time(), repeats)._asdict(), opened)
        draft.replace(file)


def read_attempts(state: Path) -> Iterator[LastAttempt]:
    for file in state.glob(".attempt-*"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            found = json.loads(file.read_bytes())
            yield LastAttempt(str(found["project"]), str(found["tool"]), float(found["at"]), found["repeats"])


def forget_attempts(state: Path, *, before: float) -> None:
    for file in state.glob(".attempt-*"):
        with suppress(OSError):
            if file.stat().st_mtime < before - 2:  # File times are coarser than the clock.
                file.unlink()


def is_same_project(one: Path, other: Path) -> bool:
    """Whether they are one folder, or one lies within the other in the same checkout."""
    if one == other:
        return True
    related = one.is_relative_to(other) or other.is_relative_to(one)
    return related and (checkout := _checkout_of(one)) is not None and checkout == _checkout_of(other)


def _checkout_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)
