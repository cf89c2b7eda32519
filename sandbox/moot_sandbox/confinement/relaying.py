"""Start the relay script in front of a command."""

import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from moot_sandbox.confinement.host import read_only
from moot_sandbox.confinement.policy import Mount

_SCRIPT = Path(__file__).with_name("relay.py")
_PYTHON = Path(sys.executable).resolve()


def relayed(routes: Iterable[tuple[object, object]], argv: Iterable[str]) -> list[str]:
    """Return a command that carries each route's connections while `argv` runs."""
    words = (f"{source}>{target}" for source, target in routes)
    return [str(_PYTHON), "-I", "-S", "-c", _SCRIPT.read_text(), *words, "--", *argv]


def relay_mounts() -> tuple[Mount, ...]:
    """Return what a sandbox must show for that command, which is Moot's own Python."""
    return read_only([_PYTHON, _PYTHON.parent.parent / "lib", Path(sysconfig.get_path("stdlib"))])
