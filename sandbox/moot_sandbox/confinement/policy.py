"""What confinement was asked for, and what this host can give."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from moot_records import Record

SandboxMode = Literal["workspace-write", "read-only", "full-access"]
Port = Annotated[int, Field(ge=1, le=65_535, strict=True)]


class Isolation(Record):
    """The confinement that the user asked for."""

    mode: SandboxMode = "workspace-write"
    """What a confined process may write: its workspace, nothing, or anything."""
    network: bool = False
    """Whether the built-in agent's commands may use the network."""
    protected: tuple[str, ...] = ()
    """Paths in the workspace that stay read-only."""
    memory_mb: int = Field(default=4096, gt=0)
    """The most memory that one command and its descendants may hold."""


class Mechanism(Record):
    """The confinement mechanism that was found to work on this host."""

    name: Literal["bubblewrap", "landlock", "none"]
    confines: bool = True
    """Whether a command is held to its mounts and its network setting at all."""
    has_namespaces: bool = False
    """Whether a folder can appear at another path, and loopback is private."""
    overlays: bool = False
    """Whether a folder can be made writable without the writes reaching it."""
    unprotected: tuple[str, ...] = ()
    """What it does not protect, a sentence each."""
    passed_over: tuple[str, ...] = ()
    """Why each stronger mechanism was not used, a sentence each."""

    @property
    def fallback_notes(self) -> list[str]:
        return [f"{reason} {self.name.capitalize()} is used instead." for reason in self.passed_over]

    @property
    def standing_limits(self) -> list[str]:
        """The gaps that a verdict need not repeat. Having no sandbox at all is always worth a warning."""
        return [*self.unprotected, *self.fallback_notes] if self.confines else []


@dataclass(frozen=True)
class Mount:
    """A file or folder that a confined process sees. A later mount covers an earlier one.

    One whose source is missing is left out.
    """

    source: Path
    access: Literal["read", "write", "overlay"] = "read"
    """`overlay` discards writes when the command ends, and is `read` where the mechanism has no overlays."""
    target: Path | None = None
    """Where it appears, if not at `source`. Needs a mechanism with namespaces."""

    @property
    def inside(self) -> Path:
        return self.target or self.source


@dataclass(frozen=True)
class Forward:
    """A loopback port that a confined process can connect to, although another process holds it."""

    port: int
    host_port: int
    """Where the host's own loopback reaches the same server."""
    socket: Path
    """A Unix socket that reaches it too, for a command with a network of its own."""


@dataclass(frozen=True)
class Grant:
    """The files and variables that a confined process needs for some purpose."""

    mounts: tuple[Mount, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)


class Service(Record):
    command: Annotated[str, Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]
    """A shell command that runs the server in the foreground. It keeps its data in `$TMPDIR`."""
    port: Port
    """The loopback port that it listens on."""
