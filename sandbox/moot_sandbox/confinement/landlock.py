"""Confinement by Landlock, which needs no privilege and no program, but shares the host's view.

The rulesets are built here and entered by the keeper's child. The packages that wrap these three system
calls lack rights that matter: renames across folders, signals, or Unix sockets.
"""

import ctypes
import os
import stat
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from moot_sandbox.confinement.backend import Command
from moot_sandbox.confinement.policy import Mechanism, Mount
from moot_sandbox.confinement.process import Launch
from moot_sandbox.confinement.system import system_paths
from moot_sandbox.errors import SandboxUnavailable

# Before this version a file cannot move between folders, and any file can be truncated.
OLDEST_ABI = 3
_TCP_ABI, _SCOPES_ABI, _UNIX_SOCKETS_ABI = 4, 6, 9

_CREATE_RULESET, _ADD_RULE = 444, 445
_ASK_VERSION = 1
_PATH_RULE, _PORT_RULE = 1, 2

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_REFER, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_CONNECT_TCP = 2
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1, 2

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "shm")
_FIRST_OPEN_PORT = 1024

_libc = ctypes.CDLL(None, use_errno=True)


def candidates() -> list[Mechanism]:
    try:
        version = abi()
    except OSError as error:
        raise SandboxUnavailable(f"The kernel does not offer Landlock ({error.strerror}).") from error
    if version < OLDEST_ABI:
        raise SandboxUnavailable(f"The kernel's Landlock is too old (version {version}).")
    return [Mechanism(name="landlock", unprotected=unprotected(version))]


def scratch_inside(scratch: Path) -> Path:
    return scratch


@contextmanager
def launch(mechanism: Mechanism, command: Command) -> Iterator[Launch]:
    with rulesets(command.mounts, command.scratch, network=command.network) as entered:
        yield Launch(command.argv, command.env, command.cwd, entered)


@cache
def abi() -> int:
    """The kernel's version of Landlock. Raises `OSError` if it has none. Linux only."""
    return _call(_CREATE_RULESET, None, 0, _ASK_VERSION)


def unprotected(version: int) -> tuple[str, ...]:
    gaps = [
        "The network is only partly off: UDP, and TCP to ports from 1024 up, reach any address."
        if version >= _TCP_ABI
        else "The network is not off.",
        "Loopback and /dev/shm are shared with the host and with other commands.",
        "The names of outside files can be probed, and their modes and times can be changed.",
        "Protected paths inside the workspace stay writable.",
        "The command lines of other processes can be read.",
        "Disk space, CPU and the number of processes are not limited.",
    ]
    if version < _UNIX_SOCKETS_ABI:
        gaps.append(
            "Unix sockets, such as Docker's or the session bus, can be reached, and may lead outside."
        )
    if version < _SCOPES_ABI:
        gaps.append("Your other processes can be signalled, so a command can kill its keeper and live on.")
    return tuple(gaps)


@contextmanager
def rulesets(mounts: Sequence[Mount], scratch: Path, *, network: bool) -> Iterator[list[int]]:
    """The descriptors of the rulesets that confine a command to these mounts."""
    everything = (1 << (17 if abi() >= _UNIX_SOCKETS_ABI else 16 if abi() >= 5 else 15)) - 1
    scopes = _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS if abi() >= _SCOPES_ABI else 0
    files = _create(files=everything, scopes=scopes)
    try:
        for path in (*system_paths(), Path("/proc")):
            _allow(files, path, _READ)
        for path in (scratch, *(Path("/dev", name) for name in _DEVICES)):
            _allow(files, path, everything)
        for mount in mounts:
            _allow(files, mount.source, everything if mount.access == "write" else _READ)
        yield [files] if network or abi() < _TCP_ABI else [files, _service_ports_closed()]
    finally:
        os.close(files)


@cache
def _service_ports_closed() -> int:
    """Landlock knows ports, not addresses. This stops the web, SSH and mail, and spares tests' servers."""
    ruleset = _create(files=_REFER, tcp=_CONNECT_TCP)
    # Every ruleset forbids moves between folders unless it says otherwise.
    _allow(ruleset, Path("/"), _REFER)
    for port in range(_FIRST_OPEN_PORT, 1 << 16):
        _call(_ADD_RULE, ruleset, _PORT_RULE, struct.pack("=QQ", _CONNECT_TCP, port), 0)
    return ruleset


def _create(*, files: int, tcp: int = 0, scopes: int = 0) -> int:
    attributes = struct.pack("=QQQ", files, tcp, scopes)
    return _call(_CREATE_RULESET, attributes, len(attributes), 0)


def _allow(ruleset: int, path: Path, rights: int) -> None:
    try:
        opened = os.open(path, os.O_PATH)
    except FileNotFoundError:
        return
    try:
        if not stat.S_ISDIR(os.fstat(opened).st_mode):
            rights &= _FILE_RIGHTS
        _call(_ADD_RULE, ruleset, _PATH_RULE, struct.pack("=Qi", rights, opened), 0)
    finally:
        os.close(opened)


def _call(number: int, *arguments: int | bytes | None) -> int:
    outcome: int = _libc.syscall(number, *arguments)
    if outcome < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return outcome
