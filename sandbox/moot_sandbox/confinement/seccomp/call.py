"""One system call that a command is waiting in, and the keeper's access to its arguments."""

import _thread
import ctypes
import errno
import os
import struct

from moot_sandbox.confinement.seccomp.numbers import numbers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

AT_FDCWD = -100
_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_CONTINUE = _AT_NUMBER = 1
_PATH_MAX = 4096
_OWN_FILES = (
    (b"/proc/self/", b""),
    (b"/proc/thread-self/", b""),
    (b"/dev/fd/", b"fd/"),
    (b"/dev/stdin/", b"fd/0/"),
    (b"/dev/stdout/", b"fd/1/"),
    (b"/dev/stderr/", b"fd/2/"),
)

libc = ctypes.CDLL(None, use_errno=True)


def failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def checked(outcome: int) -> int:
    if outcome < 0:
        raise failure(ctypes.get_errno())
    return outcome


def syscall(number: int, *arguments: object) -> int:
    return checked(
        libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in (number, *arguments)))
    )


def copy_descriptor(process: int, descriptor: int) -> int:
    """Return a copy of a process's descriptor. Many containers forbid this."""
    known = numbers()
    handle = syscall(known["pidfd_open"], process, 0)
    try:
        return syscall(known["pidfd_getfd"], handle, descriptor, 0)
    finally:
        os.close(handle)


def link_to(descriptor: int) -> bytes:
    """Return a path that leads to this very file, whatever happens to its name."""
    return b"/proc/self/fd/%d" % descriptor


class SystemCall:
    """Waits for the next call. The descriptors that it holds are closed once it is answered."""

    def __init__(self, listener: int) -> None:
        notice = ctypes.create_string_buffer(80)
        checked(libc.ioctl(listener, ctypes.c_ulong(_RECEIVE), notice))
        self._id, self.thread, self.number, *arguments = struct.unpack("=QI4xi12x6q", notice.raw)
        self.arguments: list[int] = arguments
        self._listener = listener
        self._held: list[int] = []

    def serve(self, handler: "Callable[[SystemCall], int | None]") -> None:
        """Answer with what the handler returns or raises. `None` means that it has already answered."""
        try:
            value, code = handler(self), 0
        except Exception as error:  # A command's bad arguments must not end the keeper's service.
            value, code = 0, getattr(error, "errno", None) or errno.EINVAL
        if value is not None:
            self._release()
            answer = struct.pack("=QqiI", self._id, value, -code, 0)
            libc.ioctl(self._listener, ctypes.c_ulong(_SEND), answer)

    def serve_in_thread(self, handler: "Callable[[SystemCall], int | None]") -> None:
        """For work that may wait for another of the command's calls."""
        _thread.start_new_thread(self.serve, (handler,))

    def answer_with(self, descriptor: int, flags: int) -> None:
        """Make a copy of the descriptor the call's result. Of the flags only `O_CLOEXEC` counts."""
        # In two steps, to close ours first: a file that is open for writing cannot be run.
        order = struct.pack("=QIIII", self._id, 0, descriptor, 0, flags & os.O_CLOEXEC)
        number = checked(libc.ioctl(self._listener, ctypes.c_ulong(_ADD_DESCRIPTOR), order))
        self.serve(lambda _: number)

    def let_through(self) -> None:
        """Have the kernel make the call. Its arguments may change first, so this guards nothing."""
        libc.ioctl(self._listener, ctypes.c_ulong(_SEND), struct.pack("=QqiI", self._id, 0, 0, _CONTINUE))

    def replace_descriptor(self, number: int, descriptor: int) -> None:
        """Put a copy of ours in the place of one of the caller's, with that one's flags."""
        about = os.read(self.hold(os.open(b"/proc/%d/fdinfo/%d" % (self.thread, number), os.O_RDONLY)), 512)
        flags = int(about.partition(b"flags:")[2].split()[0], 8)
        os.set_blocking(descriptor, not flags & os.O_NONBLOCK)
        order = struct.pack("=QIIII", self._id, _AT_NUMBER, descriptor, number, flags & os.O_CLOEXEC)
        checked(libc.ioctl(self._listener, ctypes.c_ulong(_ADD_DESCRIPTOR), order))

    def hold(self, descriptor: int) -> int:
        self._held.append(descriptor)
        return descriptor

    def integer(self, index: int) -> int:
        return ctypes.c_int(self.arguments[index]).value

    def read(self, address: int, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        if size and self._transfer("process_vm_readv", buffer, address) < size:
            raise failure(errno.EFAULT)
        return buffer.raw

    def write(self, address: int, data: bytes) -> None:
        # Had the caller died, its id could be another process's by now.
        checked(libc.ioctl(self._listener, ctypes.c_ulong(_IS_VALID), struct.pack("=Q", self._id)))
        self._transfer("process_vm_writev", ctypes.create_string_buffer(data, len(data)), address)

    def text(self, index: int) -> bytes:
        buffer = ctypes.create_string_buffer(_PATH_MAX)
        size = self._transfer("process_vm_readv", buffer, self.arguments[index])
        if len(buffer.value) >= size:
            raise failure(errno.ENAMETOOLONG)
        return buffer.value

    def locate(self, name: bytes, folder: int = AT_FDCWD) -> bytes:
        """Return the path by which the keeper reaches what the caller means by `name` in `folder`."""
        own = b"/proc/%d/" % self.thread
        if not name.startswith(b"/"):
            start = own + (b"cwd" if folder == AT_FDCWD else b"fd/%d" % folder)
            return start + b"/" + name if name else start
        for prefix, within in _OWN_FILES:
            if (name + b"/").startswith(prefix):
                return (own + within + (name + b"/")[len(prefix) :])[:-1]
        return name

    def pin(self, path: bytes, flags: int = 0) -> int:
        """Return a descriptor that names the file without opening it."""
        return self.hold(os.open(path, os.O_PATH | flags))

    def copy(self, descriptor: int) -> int:
        return self.hold(copy_descriptor(int(self._status(b"Tgid")), descriptor))

    def adopt_umask(self) -> None:
        os.umask(int(self._status(b"Umask"), 8))

    def _status(self, field: bytes) -> bytes:
        status = os.read(self.hold(os.open(b"/proc/%d/status" % self.thread, os.O_RDONLY)), 512)
        return status.partition(b"\n%b:" % field)[2].split()[0]

    def _transfer(self, function: str, buffer: "ctypes.Array[ctypes.c_char]", address: int) -> int:
        ours = struct.pack("=QQ", ctypes.addressof(buffer), len(buffer))
        theirs = struct.pack("=qQ", address, len(buffer))
        one, none = ctypes.c_ulong(1), ctypes.c_ulong(0)
        return checked(getattr(libc, function)(self.thread, ours, one, theirs, one, none))

    def _release(self) -> None:
        while self._held:
            os.close(self._held.pop())
