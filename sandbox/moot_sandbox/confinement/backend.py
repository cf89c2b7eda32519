"""What a mechanism of confinement must provide. Each has one module, which is its `Backend`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from moot_sandbox.confinement.policy import Forward, Mechanism, Mount
from moot_sandbox.confinement.process import Launch


@dataclass(frozen=True, kw_only=True)
class Command:
    """A command and all that it may reach. The fields mean what those of `Sandbox` do."""

    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: Path
    mounts: Sequence[Mount]
    scratch: Path
    network: bool
    substitutes: Mapping[Path, bytes]
    concealed: Sequence[Path] = ()
    forwards: Sequence[Forward] = ()
    descriptors: Sequence[int] = ()
    as_ordinary_user: bool = False

    @property
    def host_ports(self) -> dict[int, int]:
        return {forward.port: forward.host_port for forward in self.forwards}

    def concealed_in(self, folder: Path) -> list[Path]:
        """Return the outermost concealed paths below `folder`, relative to it."""
        if not self.concealed:
            return []
        real = Path(os.path.realpath(folder))
        below = {each for each in self.concealed if real in each.parents}
        return [each.relative_to(real) for each in sorted(below) if below.isdisjoint(each.parents)]


class Backend(Protocol):
    def candidates(self) -> Sequence[Mechanism]:
        """Return the variants to try on this host, best first, or raise `SandboxUnavailable`."""

    def scratch_inside(self, scratch: Path) -> Path:
        """Return the path at which a command sees the host's folder `scratch`."""

    def launch(self, mechanism: Mechanism, command: Command) -> AbstractContextManager[Launch]:
        """Say what the keeper must start, and hold what that needs until the command has ended."""
