"""Find the strongest mechanism that really starts. Being installed proves nothing."""

import sys
import tempfile
from pathlib import Path

from moot_sandbox.confinement import bubblewrap, landlock
from moot_sandbox.confinement.policy import Mechanism, Mount, SandboxMode
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.errors import SandboxUnavailable

UNCONFINED = Mechanism(
    name="none",
    unprotected=(
        "Nothing is confined: a command can read and change all your files, and use the network.",
        "A command that kills its keeper can live on."
        if sys.platform == "linux"
        else "A process that leaves its process group can live on.",
    ),
)

_REMEDY = (
    "Install bubblewrap and allow it user namespaces, or use Linux 6.2 or later with Landlock enabled. "
    'To run without confinement, pass --sandbox full-access or set isolation.mode to "full-access".'
)
_PROBE_SECONDS = 30

_strongest: Mechanism | None = None


async def choose_mechanism(mode: SandboxMode) -> Mechanism:
    """Raises `SandboxUnavailable`. A success is remembered; after a failure the next call looks again."""
    global _strongest
    if mode == "full-access":
        return UNCONFINED
    if _strongest is None:
        _strongest = await probe_strongest()
    return _strongest


async def probe_strongest() -> Mechanism:
    if sys.platform != "linux":
        raise SandboxUnavailable(f"Moot can confine commands only on Linux. {_REMEDY}")
    passed_over: list[str] = []
    for probe in probe_bubblewrap, probe_landlock:
        try:
            return (await probe()).model_copy(update={"passed_over": tuple(passed_over)})
        except SandboxUnavailable as reason:
            passed_over.append(str(reason))
    raise SandboxUnavailable(f"No sandbox starts on this host. {' '.join(passed_over)} {_REMEDY}")


async def probe_bubblewrap() -> Mechanism:
    if bubblewrap.find_program() is None:
        raise SandboxUnavailable("bubblewrap is not installed.")
    for overlays in True, False:
        mechanism = Mechanism(name="bubblewrap", overlays=overlays, unprotected=bubblewrap.UNPROTECTED)
        if (failure := await _failure_to_start(mechanism)) is None:
            return mechanism
    raise SandboxUnavailable(f"bubblewrap is installed but cannot start ({failure}).")


async def probe_landlock() -> Mechanism:
    try:
        version = landlock.abi()
    except OSError as error:
        raise SandboxUnavailable(f"The kernel does not offer Landlock ({error.strerror}).") from error
    if version < landlock.OLDEST_ABI:
        raise SandboxUnavailable(f"The kernel's Landlock is too old (version {version}).")
    mechanism = Mechanism(name="landlock", unprotected=landlock.unprotected(version))
    if failure := await _failure_to_start(mechanism):
        raise SandboxUnavailable(f"Landlock cannot start ({failure}).")
    return mechanism


async def _failure_to_start(mechanism: Mechanism) -> str | None:
    try:
        with tempfile.TemporaryDirectory(prefix="moot-probe-") as folder:
            work = Path(folder, "work")
            work.mkdir()
            sandbox = Sandbox(mechanism, work, [Mount(work, "overlay")], {}, Path(folder, "scratch"))
            done = await sandbox.run(["true"], timeout=_PROBE_SECONDS)
    except OSError as error:
        return str(error)
    if done.ok:
        return None
    said = " ".join(done.stderr.decode(errors="replace").split())[:300]
    return done.limit_message or said or f"exit {done.exit_code}"
