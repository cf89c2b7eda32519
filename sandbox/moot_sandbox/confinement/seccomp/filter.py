"""Compile the BPF program that allows each system call, refuses it, or hands it to the keeper."""

import errno
import os
import socket
import struct
from collections.abc import Iterable, Mapping

from moot_sandbox.confinement.seccomp.files import CHANGE_ENTRIES, CHANGE_METADATA
from moot_sandbox.confinement.seccomp.numbers import ARCHITECTURES, NEWEST_KNOWN, numbers

_LOAD, _AND, _IF_EQUAL, _IF_ABOVE, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x45, 0x06
_ALLOW, _NOTIFY, _ERRNO = 0x7FFF0000, 0x7FC00000, 0x50000
_REFUSE, _ABSENT = _ERRNO | errno.EPERM, _ERRNO | errno.ENOSYS

_PR_SET_DUMPABLE = 4
_SET_FILE_FLAGS = (0x40086602, 0x401C5820, 0x40806685)  # FS_IOC_SETFLAGS, FSSETXATTR, ENABLE_VERITY
# By level, the options that route a packet through another host or announce a multicast group.
_OUTWARD_OPTIONS = {0: (4, 35, 39, 42, 46), 41: (6, 20, 27, 42, 46, 57)}


def compile_filter(
    *, offline: bool, datagrams: bool, protects: bool, hides: bool, redirects: bool = False
) -> bytes:
    """Return the program. Calls of another ABI, and those newer than this code, do not exist under it."""
    # Each of the first would bypass the rules below, and programs fall back when it is missing.
    rules = dict.fromkeys(("io_uring_setup", "fchmodat2"), _return(_ABSENT))
    rules |= dict.fromkeys(CHANGE_METADATA, _return(_NOTIFY))
    rules["ioctl"] = _when(1, _SET_FILE_FLAGS, _return(_REFUSE))
    # The keeper could not read the arguments of a process that made itself undumpable.
    rules["prctl"] = _when(0, [_PR_SET_DUMPABLE], _return(_ERRNO))
    if redirects:
        rules["connect"] = _return(_NOTIFY)
    if offline:
        rules |= _socket_rules(datagrams)
    if protects or hides:
        rules |= _file_rules(hides)
    known = numbers()
    program = _op(_LOAD, 4) + _op(_IF_EQUAL, ARCHITECTURES[os.uname().machine], 1, 0) + _return(_ABSENT)
    program += _op(_LOAD, 0) + _op(_IF_ABOVE, NEWEST_KNOWN, 0, 1) + _return(_ABSENT)
    for name, rule in rules.items():
        if name in known:
            program += _if_equal(known[name], rule + _return(_ALLOW))
    return program + _return(_ALLOW)


def redirection(ports: Mapping[int, int]) -> tuple[object, ...]:
    """Return the supervision that only leads a networked command's connections to other loopback ports."""
    moved = {port: other for port, other in ports.items() if port != other}
    if not moved or os.uname().machine not in ARCHITECTURES:
        return ()
    program = _op(_LOAD, 4) + _op(_IF_EQUAL, ARCHITECTURES[os.uname().machine], 1, 0) + _return(_ALLOW)
    return program + _op(_LOAD, 0) + _if_equal(numbers()["connect"], _return(_NOTIFY)) + _return(
        _ALLOW
    ), moved


def _socket_rules(datagrams: bool) -> dict[str, bytes]:
    # Programs list the host's interfaces through this one.
    interfaces = _when(0, [socket.AF_NETLINK], _when(2, [0], _return(_ALLOW)) + _return(_REFUSE))
    kinds = [socket.SOCK_STREAM, socket.SOCK_SEQPACKET, *([socket.SOCK_DGRAM] if datagrams else [])]
    pairs = _when(1, kinds, _return(_ALLOW), mask=0xF) + _return(_REFUSE)
    rules = {
        "socket": interfaces + _return(_NOTIFY),
        "socketpair": _when(0, [socket.AF_UNIX], pairs) + _return(_REFUSE),
        "bind": _return(_NOTIFY),
        "connect": _return(_NOTIFY),
        "setsockopt": b"".join(
            _when(1, [level], _when(2, options, _return(_REFUSE)) + _return(_ALLOW))
            for level, options in _OUTWARD_OPTIONS.items()
        ),
    }
    for name, flags in ("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3):
        # Fast open connects without `connect`. Otherwise only a datagram can name its own address.
        rules[name] = _when_any_bit(flags, socket.MSG_FASTOPEN, _ERRNO | errno.EOPNOTSUPP)
        if datagrams:
            rules[name] += (_when(5, [0], _return(_ALLOW)) if name == "sendto" else b"") + _return(_NOTIFY)
    return rules


def _file_rules(hides: bool) -> dict[str, bytes]:
    rules = dict.fromkeys((*CHANGE_ENTRIES, "creat", "truncate"), _return(_NOTIFY))
    rules["openat2"] = _return(_ABSENT)
    writing = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
    for name, flags in ("open", 1), ("openat", 2):
        rules[name] = _when_any_bit(flags, os.O_CREAT, _NOTIFY)
        rules[name] += _when_any_bit(flags, os.O_PATH | os.O_DIRECTORY, _ALLOW)
        rules[name] += _return(_NOTIFY) if hides else _when_any_bit(flags, writing, _NOTIFY)
    return rules


def _when(argument: int, values: Iterable[int], then: bytes, mask: int = 0xFFFFFFFF) -> bytes:
    """`then` must end by returning."""
    return _load(argument) + _op(_AND, mask) + b"".join(_if_equal(value, then) for value in values)


def _when_any_bit(argument: int, bits: int, action: int) -> bytes:
    return _load(argument) + _op(_IF_ANY_BIT, bits, 0, 1) + _return(action)


def _if_equal(value: int, then: bytes) -> bytes:
    return _op(_IF_EQUAL, value, 0, len(then) // 8) + then


def _load(argument: int) -> bytes:
    """The low half, which is all that the kernel reads of the arguments tested here."""
    return _op(_LOAD, 16 + 8 * argument)


def _return(action: int) -> bytes:
    return _op(_RETURN, action)


def _op(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, if_true, if_false, value)
