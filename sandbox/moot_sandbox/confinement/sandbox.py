"""A place to run commands, each of which sees only what it was given."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from moot_sandbox.confinement import bubblewrap, landlock, unconfined
from moot_sandbox.confinement.backend import Backend, Command
from moot_sandbox.confinement.host import SYSTEM_PATH, secrets_on_path
from moot_sandbox.confinement.policy import Forward, Grant, Mechanism, Mount
from moot_sandbox.confinement.process import Bounds, Completed, Launch, run_kept

BACKENDS: dict[str, Backend] = {"bubblewrap": bubblewrap, "landlock": landlock, "none": unconfined}
"""By the name of the mechanism, strongest first."""

MAX_OUTPUT = 32 << 20

# The shell finds the program inside the sandbox, so a missing one is exit 127 under every mechanism.
_EXEC = ("/bin/sh", "-c", 'exec "$@"', "sh")


@dataclass(frozen=True)
class Sandbox:
    """The settings for running commands. It holds no resources, so `dataclasses.replace` is safe."""

    mechanism: Mechanism
    cwd: Path
    """As seen inside. It is visible only if a mount makes it so."""
    mounts: Sequence[Mount]
    """Besides the system's folders and `scratch`."""
    env: Mapping[str, str]
    """These override the defaults for PATH, HOME, TMPDIR and LANG. Nothing is inherited."""
    scratch: Path
    """The host's folder behind HOME and TMPDIR. Commands write there, so follow no link in it."""
    network: bool = False
    memory_mb: int = 4096
    substitutes: Mapping[Path, bytes] = field(default_factory=dict)
    """What a confined command reads in place of these files, which it cannot change or remove."""
    concealed: Sequence[Path] = ()
    """Paths that cannot be read through a system folder or a read-only mount that contains them."""
    forwards: Sequence[Forward] = ()
    descriptors: Sequence[int] = ()
    """Moot's open files that a command inherits."""
    as_ordinary_user: bool = False
    """Whether root should seem to be another user, where the mechanism can do that."""

    @property
    def scratch_inside(self) -> Path:
        return BACKENDS[self.mechanism.name].scratch_inside(self.scratch)

    def granted(self, *grants: Grant) -> Self:
        """Add grants to a copy. Its own mounts cover theirs. Their variables replace its own."""
        mounts = [mount for grant in grants for mount in grant.mounts]
        env = {name: value for grant in grants for name, value in grant.env.items()}
        return replace(self, mounts=(*dict.fromkeys(mounts), *self.mounts), env={**self.env, **env})

    async def run(
        self,
        argv: Sequence[str],
        *,
        stdin: bytes = b"",
        timeout: float | None = None,
        idle_timeout: float | None = None,
        max_output: int = MAX_OUTPUT,
        keep: int | None = None,
        merge_stderr: bool = False,
        on_stdout: Callable[[bytes], None] | None = None,
    ) -> Completed:
        """Run a command to its end or to a limit. No descendant outlives the call, even a cancelled one.

        `timeout` is in seconds. Writing more than `max_output` bytes ends the command. Of each stream the
        first and last bytes are returned, `keep` in all; by default that is everything.
        """
        bounds = Bounds(
            seconds=timeout,
            idle_seconds=idle_timeout,
            memory_mb=self.memory_mb,
            max_output=max_output,
            keep=keep or max_output,
        )
        self.scratch.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):  # It exists, or an earlier command has broken its own home.
            (self.scratch / "home").mkdir()
        with self._launch([*_EXEC, *argv]) as launch:
            return await run_kept(launch, bounds, stdin=stdin, merge_stderr=merge_stderr, on_stdout=on_stdout)

    def _launch(self, argv: list[str]) -> AbstractContextManager[Launch]:
        env = {
            "PATH": SYSTEM_PATH,
            "HOME": str(self.scratch_inside / "home"),
            "TMPDIR": str(self.scratch_inside),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",  # Git takes a config that it may not read for an error.
            **self.env,
            "PWD": str(self.cwd),
        }
        if not self.mechanism.has_namespaces and any(mount.inside != mount.source for mount in self.mounts):
            raise ValueError(f"mechanism {self.mechanism.name} cannot show a file at another path")
        concealed = [*self.concealed, *secrets_on_path(env["PATH"])]
        command = Command(
            argv=argv,
            env=env,
            cwd=self.cwd,
            mounts=self._safe_mounts(),
            scratch=self.scratch,
            network=self.network,
            concealed=[Path(os.path.realpath(path)) for path in concealed],
            forwards=self.forwards,
            descriptors=self.descriptors,
            as_ordinary_user=self.as_ordinary_user,
            substitutes={path: text for path, text in self.substitutes.items() if _is_plain_file(path)},
        )
        return BACKENDS[self.mechanism.name].launch(self.mechanism, command)

    def _safe_mounts(self) -> list[Mount]:
        """Leave out what is missing, and what an earlier command may have redirected with a link.

        Mounts are set up from outside, where such a link would lead to any of the user's files.
        """
        sound = [Mount(self.scratch, "write", self.scratch_inside)]
        for mount in self.mounts:
            under = next((m for m in reversed(sound) if mount.inside.is_relative_to(m.inside)), None)
            if under and _crosses_link(under, mount.inside):
                continue
            if _exists(mount.source, if_unknown=bool(under and under.access == "write")):
                sound.append(mount)
        return sound[1:]


def _exists(path: Path, *, if_unknown: bool) -> bool:
    """A command could chmod a folder to make a protected path look missing, so that it is not mounted."""
    try:
        path.stat()
    except OSError as error:
        return if_unknown and isinstance(error, PermissionError)
    return True


def _is_plain_file(path: Path) -> bool:
    return _exists(path, if_unknown=True) and os.path.realpath(path) == str(path) and not os.path.isdir(path)  # noqa: PTH112


def _crosses_link(mount: Mount, inside: Path) -> bool:
    within = inside.relative_to(mount.inside)
    return any(os.path.islink(mount.source / step) for step in (within, *within.parents) if step.name)  # noqa: PTH114
