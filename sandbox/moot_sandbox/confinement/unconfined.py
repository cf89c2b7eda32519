"""No confinement, as under `full-access`. The keeper, the limits and the cleared environment remain."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from moot_sandbox.confinement.backend import Command
from moot_sandbox.confinement.policy import Mechanism
from moot_sandbox.confinement.process import Launch

MECHANISM = Mechanism(
    name="none",
    confines=False,
    unprotected=(
        "Nothing is confined: a command can read and change all your files, and use the network.",
        "A command that kills its supervisor process can keep running."
        if sys.platform == "linux"
        else "A process that leaves its process group can keep running.",
    ),
)


def candidates() -> list[Mechanism]:
    return [MECHANISM]


def scratch_inside(scratch: Path) -> Path:
    return scratch


@contextmanager
def launch(mechanism: Mechanism, command: Command) -> Iterator[Launch]:
    yield Launch(command.argv, command.env, command.cwd, (), command.descriptors)
