"""Confinement by Landlock, which needs no privilege and no program, but shares the host's view.

The ruleset is built here and entered by the keeper. The packages that wrap these system calls lack rights
that matter: renames across folders, signals, or Unix sockets. What a ruleset cannot express, such as an
address or a read-only path in a writable folder, is left to the `seccomp` package.
"""

import os
import stat
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from moot_sandbox.confinement.backend import Command
from moot_sandbox.confinement.host import system_paths
from moot_sandbox.confinement.policy import Mechanism, Mount
from moot_sandbox.confinement.process import Launch
from moot_sandbox.confinement.seccomp.call import copy_descriptor, syscall
from moot_sandbox.confinement.seccomp.filter import compile_filter
from moot_sandbox.confinement.seccomp.numbers import ARCHITECTURES
from moot_sandbox.errors import SandboxUnavailable

# Before this version a file cannot move between folders, and any file can be truncated.
OLDEST_ABI = 3
_SCOPES_ABI, _UNIX_SOCKETS_ABI = 6, 9

_CREATE_RULESET, _ADD_RULE = 444, 445
_ASK_VERSION = 1
_PATH_RULE = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_REFER, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1, 2

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "shm")


def candidates() -> list[Mechanism]:
    try:
        version = abi()
    except OSError as error:
        raise SandboxUnavailable(f"The kernel does not offer Landlock ({error.strerror}).") from error
    if version < OLDEST_ABI:
        raise SandboxUnavailable(f"The kernel's Landlock is too old (version {version}).")
    if os.uname().machine not in ARCHITECTURES or struct.calcsize("P") != 8:
        raise SandboxUnavailable("Moot uses Landlock only on x86-64 and AArch64.")
    return [Mechanism(name="landlock", unprotected=unprotected(version))]


def scratch_inside(scratch: Path) -> Path:
    return scratch


@contextmanager
def launch(mechanism: Mechanism, command: Command) -> Iterator[Launch]:
    writable, protected = _writable_and_protected([Mount(command.scratch, "write"), *command.mounts])
    substitutes = {os.fsencode(path): content for path, content in command.substitutes.items()}
    can_copy = can_copy_descriptors()
    program = compile_filter(
        offline=not command.network,
        datagrams=can_copy,
        protects=bool(protected),
        hides=bool(substitutes),
        redirects=bool(command.forwards),
    )
    with _ruleset(command) as ruleset:
        ports, offline = command.host_ports, not command.network
        supervision = (program, ports, offline, ruleset, can_copy, writable, protected, substitutes)
        yield Launch(command.argv, command.env, command.cwd, supervision, [ruleset, *command.descriptors])


@cache
def abi() -> int:
    """The kernel's version of Landlock. Raises `OSError` if it has none. Linux only."""
    return syscall(_CREATE_RULESET, None, 0, _ASK_VERSION)


@cache
def can_copy_descriptors() -> bool:
    """Return whether `pidfd_getfd` is allowed, which by default it is not in Docker."""
    with Path(os.devnull).open("rb") as file:
        try:
            os.close(copy_descriptor(os.getpid(), file.fileno()))
        except OSError:
            return False
    return True


def unprotected(version: int) -> tuple[str, ...]:
    gaps = [
        "Ports and /dev/shm are shared with the host, whose programs can connect to a command's servers.",
        "The names, sizes and times of outside files can be probed.",
        "The command lines of other processes can be read.",
        "Disk space, CPU and the number of processes are not limited.",
        "A command that has the network, as an agent program does, can reach any address, loopback included.",
    ]
    if version < _UNIX_SOCKETS_ABI:
        gaps.append(
            "With the network it can also reach Unix sockets, such as Docker's, which may lead outside."
        )
    if version < _SCOPES_ABI:
        gaps.append("A command can signal your other processes, so it can kill its supervisor and survive.")
    return tuple(gaps)


def _writable_and_protected(mounts: Sequence[Mount]) -> tuple[list[bytes], list[bytes]]:
    """Landlock's rights only add up, so a read mount within a write mount is the keeper's to protect."""
    writable: list[Path] = []
    protected: list[Path] = []
    for mount in mounts:
        path = Path(os.path.realpath(mount.source))
        if mount.access == "write":
            writable.append(path)
            protected = [each for each in protected if not each.is_relative_to(path)]
        elif any(map(path.is_relative_to, writable)):
            protected.append(path)
    return list(map(os.fsencode, writable)), list(map(os.fsencode, protected))


@contextmanager
def _ruleset(command: Command) -> Iterator[int]:
    everything = (1 << (17 if abi() >= _UNIX_SOCKETS_ABI else 16 if abi() >= 5 else 15)) - 1
    scopes = _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS if abi() >= _SCOPES_ABI else 0
    attributes = struct.pack("=QQQ", everything, 0, scopes)
    files = syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    try:
        for path in (*system_paths(), Path("/proc")):
            _allow_reading(files, path, command)
        for path in (command.scratch, *(Path("/dev", name) for name in _DEVICES)):
            _allow(files, path, everything)
        for mount in command.mounts:
            if mount.access == "write":
                _allow(files, mount.source, everything)
            else:
                _allow_reading(files, mount.source, command)
        yield files
    finally:
        os.close(files)


def _allow_reading(ruleset: int, path: Path, command: Command) -> None:
    """Landlock cannot deny a part of a folder, so allow each entry beside a concealed one instead."""
    if not (concealed := command.concealed_in(path)):
        _allow(ruleset, path, _READ)
        return
    _allow(ruleset, path, _READ_DIR)
    with suppress(PermissionError, FileNotFoundError):
        for entry in path.iterdir():
            if not entry.is_symlink() and Path(entry.name) not in concealed:
                _allow_reading(ruleset, entry, command)


def _allow(ruleset: int, path: Path, rights: int) -> None:
    try:
        opened = os.open(path, os.O_PATH)
    except (FileNotFoundError, PermissionError):
        return
    try:
        if not stat.S_ISDIR(os.fstat(opened).st_mode):
            rights &= _FILE_RIGHTS
        syscall(_ADD_RULE, ruleset, _PATH_RULE, struct.pack("=Qi", rights, opened), 0)
    finally:
        os.close(opened)
