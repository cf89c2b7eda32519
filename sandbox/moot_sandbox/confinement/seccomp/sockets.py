"""Make a command's socket calls for it, so that it reaches its own servers and nothing else."""

# Importing pathlib would double the time to start.
# ruff: noqa: PTH116, PTH123

import _socket
import ctypes
import errno
import os
import struct

from moot_sandbox.confinement.seccomp.call import SystemCall, checked, failure, libc, link_to
from moot_sandbox.confinement.seccomp.files import Files

_UNIX, _INET, _INET6 = _socket.AF_UNIX, _socket.AF_INET, _socket.AF_INET6
_STREAM, _DATAGRAM = _socket.SOCK_STREAM, _socket.SOCK_DGRAM
_LISTENING = b"0A"
_DNS_PORT = 53
_MSG_ZEROCOPY = 0x4000000
_MAX_UNUSED = 512
_MAX_PARTS = 1024
_MAX_BYTES = 1 << 24
_MAX_ADDRESS_BYTES = 128
_HEADER = struct.Struct("=qI4xqQqQ8x")  # struct msghdr
_CONTROL = struct.Struct("=Qii")  # struct cmsghdr


class Sockets:
    """The keeper makes every socket, and so knows which ones are the command's.

    `can_copy` says whether it may copy a command's descriptor. If not, it keeps its own until the socket
    is bound or connected, and there are no datagrams, since each of those would have to be checked.
    """

    def __init__(self, files: Files, can_copy: bool, ports: dict[int, int]) -> None:
        self._ports = ports
        self._files = files
        self._can_copy = can_copy
        self._own: set[int] = set()
        self._unused: dict[int, int] = {}
        self._connected: set[int] = set()

    def socket(self, call: SystemCall) -> None:
        family, flags, protocol = map(call.integer, range(3))
        kind = flags & 0xF
        if family not in (_UNIX, _INET, _INET6):
            raise failure(errno.EAFNOSUPPORT)
        protocols = {_STREAM: _socket.IPPROTO_TCP, _socket.SOCK_SEQPACKET: -1}
        if self._can_copy:
            protocols[_DATAGRAM] = _socket.IPPROTO_UDP
        if kind not in protocols or protocol not in (0, protocols[kind]):
            raise failure(errno.EPERM)
        made = call.hold(checked(libc.socket(family, flags, 0 if family == _UNIX else protocols[kind])))
        if family != _UNIX:
            # No other host can then reach a server on all addresses. Undoing this takes a capability.
            checked(libc.setsockopt(made, _socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo\0", 3))
        inode = os.fstat(made).st_ino
        self._own.add(inode)
        if not self._can_copy:
            if len(self._unused) >= _MAX_UNUSED:
                os.close(self._unused.pop(next(iter(self._unused))))
            self._unused[inode] = os.dup(made)
        call.answer_with(made, flags)

    def bind(self, call: SystemCall) -> int:
        socket, address = self._socket(call), _address(call, call.arguments[1], call.integer(2))
        family = _option(socket, _socket.SO_DOMAIN)
        if family in (_INET, _INET6) and not _is_local(address):
            raise failure(errno.EADDRNOTAVAIL)
        if family == _UNIX and (path := _unix_path(address)):
            self._files.entry(call, call.locate(path), is_new=True)
            # The socket remembers its name as it was given.
            os.chdir(call.locate(b""))
            call.adopt_umask()
        address = _forwarded(address, self._ports) or address
        checked(libc.bind(socket, address, len(address)))
        self._let_go(socket)
        return 0

    def connect(self, call: SystemCall) -> None:
        socket, address = self._socket(call), _address(call, call.arguments[1], call.integer(2))
        if _family(address) != _socket.AF_UNSPEC:  # That one disconnects.
            address = self._destination(call, socket, address)
        self._let_go(socket)
        self._connected.add(os.fstat(socket).st_ino)
        call.serve_in_thread(lambda _: checked(libc.connect(socket, address, len(address))))

    def sendto(self, call: SystemCall) -> None:
        socket, address = self._socket(call), _address(call, call.arguments[4], call.integer(5))
        data = call.read(call.arguments[1], min(call.arguments[2], _MAX_BYTES))
        address = self._destination(call, socket, address)
        call.serve_in_thread(lambda _: _send(socket, address, data, b"", call.integer(3)))

    def sendmsg(self, call: SystemCall) -> None:
        message = self._message(call)
        call.serve_in_thread(lambda _: _send(*message, call.integer(2)))

    def sendmmsg(self, call: SystemCall) -> int | None:
        """Only the first message is sent, which callers must allow for."""
        if not call.integer(2):
            return 0
        message = self._message(call)

        def send(call: SystemCall) -> int:
            call.write(call.arguments[1] + _HEADER.size, struct.pack("=I", _send(*message, call.integer(3))))
            return 1

        call.serve_in_thread(send)
        return None

    def _socket(self, call: SystemCall) -> int:
        if self._can_copy:
            return call.copy(call.integer(0))
        inode = os.stat(call.locate(b"", call.integer(0))).st_ino
        if inode not in self._unused:
            raise failure(errno.EISCONN if inode in self._connected else errno.EPERM)
        return call.hold(os.dup(self._unused[inode]))

    def _let_go(self, socket: int) -> None:
        if (kept := self._unused.pop(os.fstat(socket).st_ino, None)) is not None:
            os.close(kept)

    def _message(self, call: SystemCall) -> tuple[int, bytes, bytes, bytes]:
        socket = self._socket(call)
        name, length, parts, count, control, size = _HEADER.unpack(call.read(call.arguments[1], _HEADER.size))
        if count > _MAX_PARTS or size > _MAX_BYTES:
            raise failure(errno.EMSGSIZE)
        data = bytearray()
        for start, part in struct.iter_unpack("=qQ", call.read(parts, 16 * count)):
            data += call.read(start, min(part, _MAX_BYTES - len(data)))
        address = self._destination(call, socket, _address(call, name, length)) if name and length else b""
        return socket, address, bytes(data), _control(call, call.read(control, size))

    def _destination(self, call: SystemCall, socket: int, address: bytes) -> bytes:
        """Return the address to use, or refuse one that is not the command's own."""
        family = _option(socket, _socket.SO_DOMAIN)
        if family == _socket.AF_NETLINK:
            return address
        if family == _UNIX and (path := _unix_path(address)):
            pinned = call.pin(call.locate(path))
            if not self._files.is_writable(pinned):
                raise failure(errno.EACCES)
            return address[:2] + link_to(pinned)
        if family != _UNIX and (forwarded := _forwarded(address, self._ports)):
            return forwarded
        if family == _UNIX:
            holders = _abstract_holders(address[2:])
        else:
            port = int.from_bytes(address[2:4], "big")
            # A container's resolver is reached on loopback by a redirect, whoever holds the port.
            if not _is_local(address) or port == _DNS_PORT:
                raise failure(errno.ENETUNREACH)
            holders = _port_holders("tcp" if _option(socket, _socket.SO_TYPE) == _STREAM else "udp", port)
        if not holders or not holders <= self._own:
            raise failure(errno.ECONNREFUSED)
        return address


def redirect(call: SystemCall, ports: dict[int, int]) -> int | None:
    """Serve a networked command's `connect`. For a forwarded port, it gets a socket that is connected."""
    address = _forwarded(_address(call, call.arguments[1], call.integer(2)), ports)
    if address is None:
        call.let_through()
        return None
    connected = call.hold(checked(libc.socket(_family(address), _STREAM, 0)))
    checked(libc.connect(connected, address, len(address)))
    call.replace_descriptor(call.integer(0), connected)
    return 0


def _forwarded(address: bytes, ports: dict[int, int]) -> bytes | None:
    host_port = ports.get(int.from_bytes(address[2:4], "big")) if _is_local(address) else None
    return address[:2] + host_port.to_bytes(2, "big") + address[4:] if host_port else None


def _address(call: SystemCall, start: int, size: int) -> bytes:
    if not 2 <= size <= _MAX_ADDRESS_BYTES:
        raise failure(errno.EINVAL)
    return call.read(start, size)


def _family(address: bytes) -> int:
    return int.from_bytes(address[:2], "little")


def _unix_path(address: bytes) -> bytes:
    return address[2:].partition(b"\0")[0]


def _is_local(address: bytes) -> bool:
    """Whether it is loopback, or the address that stands for all."""
    if _family(address) == _INET6:
        host = address[8:24]
        if not host.startswith(bytes(10) + b"\xff\xff"):
            return host in (bytes(16), bytes(15) + b"\1")
        host = host[12:]
    else:
        host = address[4:8] if _family(address) == _INET else b""
    return host == bytes(4) or host.startswith(b"\x7f")


def _option(socket: int, option: int) -> int:
    value, size = ctypes.c_int(), ctypes.c_int(4)
    checked(libc.getsockopt(socket, _socket.SOL_SOCKET, option, ctypes.byref(value), ctypes.byref(size)))
    return value.value


def _port_holders(protocol: str, port: int) -> set[int]:
    """The inodes of all the sockets that could receive on this port."""
    holders = set()
    for table in filter(os.path.exists, (f"/proc/net/{protocol}", f"/proc/net/{protocol}6")):
        with open(table, "rb") as lines:
            next(lines)
            for fields in map(bytes.split, lines):
                if protocol == "tcp" and fields[3] != _LISTENING:
                    break  # Those come first.
                if fields[1].endswith(b":%04X" % port):
                    holders.add(int(fields[9]))
    return holders


def _abstract_holders(name: bytes) -> set[int]:
    with open("/proc/net/unix", "rb") as lines:
        rows = [line.removesuffix(b"\n").split(None, 7) for line in lines]
    # An accepted socket shows its listener's name, in the connecting or connected state.
    shown = [name.replace(b"\0", b"@")]
    return {int(row[6]) for row in rows if row[7:] == shown and (row[5] == b"01" or row[4] == b"0002")}


def _control(call: SystemCall, control: bytes) -> bytes:
    """The same messages, with the keeper's copies of the descriptors. The rest could redirect a packet."""
    kept = b""
    while len(control) >= _CONTROL.size:
        size, level, kind = _CONTROL.unpack_from(control)
        if not _CONTROL.size <= size <= len(control):
            raise failure(errno.EINVAL)
        if level != _socket.SOL_SOCKET:
            raise failure(errno.EPERM)
        if kind == _socket.SCM_RIGHTS:
            theirs = struct.iter_unpack("=i", control[_CONTROL.size : size])
            ours = b"".join(struct.pack("=i", call.copy(each)) for (each,) in theirs)
            kept += control[: _CONTROL.size] + ours + bytes(-size % 8)
        control = control[size + -size % 8 :]
    return kept


def _send(socket: int, address: bytes, data: bytes, control: bytes, flags: int) -> int:
    part = struct.pack("=qQ", _start_of(data), len(data))
    name = _start_of(address) if address else 0
    header = _HEADER.pack(name, len(address), _start_of(part), 1, _start_of(control), len(control))
    return checked(libc.sendmsg(socket, header, flags & ~_MSG_ZEROCOPY))


def _start_of(data: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0
