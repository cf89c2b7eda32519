"""Find the strongest mechanism by starting a command in each, since an installed one may not work."""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from moot_sandbox.confinement import unconfined
from moot_sandbox.confinement.policy import Mechanism, Mount, SandboxMode
from moot_sandbox.confinement.sandbox import BACKENDS, Sandbox
from moot_sandbox.errors import SandboxUnavailable

UNCONFINED = unconfined.MECHANISM

_ADVICE = (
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
        raise SandboxUnavailable(f"Moot can confine commands only on Linux. {_ADVICE}")
    passed_over: list[str] = []
    for name in BACKENDS:
        if name == UNCONFINED.name:
            continue
        try:
            return (await probe(name)).model_copy(update={"passed_over": tuple(passed_over)})
        except SandboxUnavailable as reason:
            passed_over.append(str(reason))
    raise SandboxUnavailable(f"No sandbox starts on this host. {' '.join(passed_over)} {_ADVICE}")


async def probe(name: str) -> Mechanism:
    """Return the best variant of this mechanism that starts, or raise `SandboxUnavailable`."""
    failure = None
    for mechanism in BACKENDS[name].candidates():
        if (failure := await _failure_to_start(mechanism)) is None:
            return mechanism
    raise SandboxUnavailable(f"{name} is installed but cannot start ({failure}).")


def weakest(mechanisms: Iterable[Mechanism]) -> Mechanism:
    """Return the one that protects least."""
    return max(mechanisms, key=lambda mechanism: list(BACKENDS).index(mechanism.name))


async def _failure_to_start(mechanism: Mechanism) -> str | None:
    try:
        with tempfile.TemporaryDirectory(prefix="moot-probe-") as folder:
            work = Path(folder, "work")
            work.mkdir()
            sandbox = Sandbox(mechanism, work, [Mount(work, "overlay")], {}, Path(folder, "scratch"))
            # Under Landlock, `chmod` shows that the keeper can make a call for the command.
            done = await sandbox.run(["sh", "-c", 'chmod 700 "$HOME"'], timeout=_PROBE_SECONDS)
    except OSError as error:
        return str(error)
    if done.ok:
        return None
    said = " ".join(done.stderr.decode(errors="replace").split())[:300]
    return done.limit_message or said or f"exit {done.exit_code}"
