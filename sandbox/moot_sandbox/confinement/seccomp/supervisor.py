"""Put the keeper and its command under Landlock, and serve the calls that the filter stops."""

import _socket
import _thread
import ctypes
import os
import select
import struct

from moot_sandbox.confinement.seccomp.call import SystemCall, checked, libc, syscall
from moot_sandbox.confinement.seccomp.files import Files
from moot_sandbox.confinement.seccomp.numbers import numbers
from moot_sandbox.confinement.seccomp.sockets import Sockets, redirect

_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522
_LANDLOCK_RESTRICT_SELF = 446
_SET_FILTER = 1
# Once the keeper has a call, a signal must not restart it, or it would be made twice.
_NEW_LISTENER, _WAIT_KILLABLE = 1 << 3, 1 << 5


class CallSupervisor:
    """Made in the keeper before it forks. The child calls `enter`, and the keeper `start`."""

    def __init__(
        self,
        program: bytes,
        ports: dict[int, int],
        offline: bool = False,
        ruleset: int | None = None,
        can_copy: bool = False,
        writable: list[bytes] | None = None,
        protected: list[bytes] | None = None,
        substitutes: dict[bytes, bytes] | None = None,
    ) -> None:
        """`ports` gives the host's port for each that is forwarded. With no `ruleset`, it does no more."""
        self._ruleset, self._program, self._ports, self._offline = ruleset, program, ports, offline
        self._numbers = numbers()
        self._names = {number: name for name, number in self._numbers.items()}
        self._files = Files(self._numbers, writable or [], protected or [], substitutes or {})
        self._sockets = Sockets(self._files, can_copy, ports)
        self._keepers_end, self._commands_end = _socket.socketpair()
        checked(libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        if ruleset is None:
            return
        # Root's capabilities reach past Landlock, for example to load a kernel module.
        checked(libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()))
        syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0)

    def enter(self) -> None:
        # A second layer of the same rules puts the keeper out of the command's reach.
        if self._ruleset is not None:
            syscall(_LANDLOCK_RESTRICT_SELF, self._ruleset, 0)
            os.close(self._ruleset)
        # The filter stops the call that hands its listener over, so a thread that is not under it does that.
        listeners: list[int] = []
        filtered, handed_over = _thread.allocate_lock(), _thread.allocate_lock()

        def hand_over() -> None:
            try:
                filtered.acquire()
                rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("=i", *listeners))
                self._commands_end.sendmsg([b"."], [rights])
            finally:
                handed_over.release()

        filtered.acquire()
        handed_over.acquire()
        _thread.start_new_thread(hand_over, ())
        code = ctypes.create_string_buffer(self._program)
        program = struct.pack("HP", len(self._program) // 8, ctypes.addressof(code))
        listeners.append(
            syscall(self._numbers["seccomp"], _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, program)
        )
        filtered.release()
        handed_over.acquire()

    def start(self) -> None:
        self._commands_end.close()
        _thread.start_new_thread(self._serve, ())

    def _serve(self) -> None:
        for _, _, rights in self._keepers_end.recvmsg(1, _socket.CMSG_LEN(4))[1]:
            (listener,) = struct.unpack("=i", rights)
            waiting = select.poll()
            waiting.register(listener, select.POLLIN)
            try:
                while not waiting.poll()[0][1] & select.POLLHUP:
                    try:
                        SystemCall(listener).serve(self._handle)
                    except (FileNotFoundError, InterruptedError):  # The caller was interrupted, or died.
                        continue
            finally:
                os.close(listener)  # The stopped calls then fail.

    def _handle(self, call: SystemCall) -> int | None:
        name = self._names[call.number]
        if name in ("open", "openat", "creat"):
            self._files.open(name, call)
            return None
        if name == "connect" and not self._offline:
            return redirect(call, self._ports)
        if name in ("socket", "bind", "connect", "sendto", "sendmsg", "sendmmsg"):
            outcome: int | None = getattr(self._sockets, name)(call)
            return outcome
        return self._files.change(name, call)
