"""Confinement by namespaces: the command gets a file tree, processes and a network of its own."""

import os
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from moot_sandbox.confinement.backend import Command
from moot_sandbox.confinement.host import PROGRAM_FOLDERS, is_system, read_only, system_paths
from moot_sandbox.confinement.policy import Mechanism, Mount
from moot_sandbox.confinement.process import Launch
from moot_sandbox.confinement.seccomp.filter import redirection
from moot_sandbox.errors import SandboxUnavailable

_SCRATCH = Path("/tmp")
_SOCKETS = Path("/run/moot")
_NOBODY = "65534"

_UNPROTECTED = (
    "Disk space, CPU and the number of processes are not limited.",
    "A command that is given the network, as an agent program is, can reach any address, loopback included.",
)
_RELAY_SCRIPT = Path(__file__).with_name("relay.py")
_PYTHON = Path(sys.executable).resolve()


def candidates() -> list[Mechanism]:
    if find_program() is None:
        raise SandboxUnavailable("bubblewrap is not installed.")
    return [
        Mechanism(name="bubblewrap", has_namespaces=True, overlays=overlays, unprotected=_UNPROTECTED)
        for overlays in (True, False)
    ]


def scratch_inside(scratch: Path) -> Path:
    return _SCRATCH


@contextmanager
def launch(mechanism: Mechanism, command: Command) -> Iterator[Launch]:
    with ExitStack() as stack:
        if command.substitutes:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="moot-substitutes-")))
            command = replace(command, mounts=[*command.mounts, *_substitute_mounts(command, folder)])
        if command.forwards and not command.network:
            command = _with_relay(command)
        argv = [*_wrapper(command, overlays=mechanism.overlays), *command.argv]
        supervision = redirection(command.host_ports) if command.network else ()
        yield Launch(argv, command.env, Path("/"), supervision, command.descriptors)


def _with_relay(command: Command) -> Command:
    """Its loopback is its own, so a relay listens there and leads out through Unix sockets."""
    places = {forward: _SOCKETS / str(forward.port) for forward in command.forwards}
    sockets = [Mount(forward.socket, "read", place) for forward, place in places.items()]
    argv = relayed(((forward.port, place) for forward, place in places.items()), command.argv)
    return replace(command, argv=argv, mounts=[*relay_mounts(), *command.mounts, *sockets])


def _substitute_mounts(command: Command, folder: Path) -> Iterator[Mount]:
    for number, (path, content) in enumerate(command.substitutes.items()):
        (folder / str(number)).write_bytes(content)
        yield Mount(folder / str(number), "read", path)


def find_program() -> str | None:
    """Return the first `bwrap` on PATH that an agent cannot have put there."""
    found = (shutil.which("bwrap", path=folder) for folder in os.get_exec_path() if folder.startswith("/"))
    return next((program for program in found if program and not _is_in_a_project(Path(program))), None)


def _is_in_a_project(program: Path) -> bool:
    if is_system(program):
        return False
    real = program.resolve()
    return any(
        folder == Path.cwd() or os.path.lexists(folder / ".git") or os.path.lexists(folder / "pyvenv.cfg")
        for folder in (*program.parents[:-1], *real.parents[:-1])
    )


def _wrapper(command: Command, *, overlays: bool) -> list[str]:
    """Return the bwrap arguments that go before the command."""
    words: list[str | Path] = [find_program() or "bwrap", "--unshare-all", "--die-with-parent"]
    # With its capabilities, root could make a read-only mount writable.
    words += ["--cap-drop", "ALL"]
    if command.as_ordinary_user and os.getuid() == 0:
        words += ["--unshare-user", "--uid", _NOBODY, "--gid", _NOBODY]
    if command.network:
        words += ["--share-net"]
    covered: list[Path] = []

    def conceal_within(mount: Mount, later: Sequence[Mount]) -> None:
        for path in command.concealed_in(mount.source):
            place = mount.inside / path
            if any(place.is_relative_to(each.inside) for each in later):
                continue
            if os.path.isdir(mount.source / path):  # noqa: PTH112
                words.extend(["--tmpfs", place])
                covered.append(place)
            elif os.path.isfile(mount.source / path):  # noqa: PTH113
                words.extend(["--ro-bind", os.devnull, place])

    for path in system_paths():
        if path in PROGRAM_FOLDERS and path.is_symlink():
            words += ["--symlink", path.readlink(), path]
        else:
            words += ["--ro-bind", path, path]
            conceal_within(Mount(path), command.mounts)
    words += ["--proc", "/proc", "--dev", "/dev"]
    words += ["--bind", command.scratch, _SCRATCH, "--bind", command.scratch, "/dev/shm"]
    for number, mount in enumerate(command.mounts, start=1):
        if mount.access == "overlay" and overlays and mount.source.is_dir():
            words += ["--overlay-src", mount.source, "--tmp-overlay", mount.inside]
        else:
            words += ["--bind" if mount.access == "write" else "--ro-bind", mount.source, mount.inside]
        if mount.access != "write":
            conceal_within(mount, command.mounts[number:])
    # These are kept in memory, where files would escape the memory limit.
    for folder in (*covered, Path("/dev"), Path("/")):
        words += ["--remount-ro", folder]
    return [*map(str, words), "--chdir", str(command.cwd), "--"]


def relayed(routes: Iterable[tuple[object, object]], argv: Iterable[str]) -> list[str]:
    """Return a command that carries each route's connections while `argv` runs."""
    words = (f"{source}>{target}" for source, target in routes)
    return [str(_PYTHON), "-I", "-S", "-c", _RELAY_SCRIPT.read_text(), *words, "--", *argv]


def relay_mounts() -> tuple[Mount, ...]:
    """Return what a sandbox must show for that command, which is Moot's own Python."""
    return read_only([_PYTHON, _PYTHON.parent.parent / "lib", Path(sysconfig.get_path("stdlib"))])
