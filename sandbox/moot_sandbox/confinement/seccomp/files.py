"""Make a command's file calls for it, so that protected paths hold and outside files keep their modes.

The calls are served one at a time, so no rename or link can come between a check and its act.
"""

# Importing pathlib would double the time to start.
# ruff: noqa: PTH110, PTH114, PTH115, PTH116, PTH118, PTH120

import errno
import os
import stat

from moot_sandbox.confinement.seccomp.call import AT_FDCWD, SystemCall, failure, link_to, syscall

# A letter for each argument. d: the folder of the next path. p: a path whose last link is followed.
# l: one whose last link is not. f: an open file. n: a name to make. r: one to remove or replace.
# a: AT_ flags. s: a string. t, u: two times, long or short. b: bytes, whose number follows. i: a number.
CHANGE_METADATA = {
    "chmod": "pi",
    "fchmod": "fi",
    "fchmodat": "dpi",
    "chown": "pii",
    "lchown": "lii",
    "fchown": "fii",
    "fchownat": "dpiia",
    "utime": "pu",
    "utimes": "pt",
    "futimesat": "dpt",
    "utimensat": "dpta",
    "setxattr": "psbii",
    "lsetxattr": "lsbii",
    "fsetxattr": "fsbii",
    "removexattr": "ps",
    "lremovexattr": "ls",
    "fremovexattr": "fs",
}
CHANGE_ENTRIES = {
    "mkdir": "ni",
    "mkdirat": "dni",
    "mknod": "nii",
    "mknodat": "dnii",
    "symlink": "sn",
    "symlinkat": "sdn",
    "link": "ln",
    "linkat": "dldna",
    "unlink": "r",
    "unlinkat": "dri",
    "rmdir": "r",
    "rename": "rr",
    "renameat": "drdr",
    "renameat2": "drdri",
}
_SIGNATURES = {**CHANGE_METADATA, **CHANGE_ENTRIES, "truncate": "pi"}
# A pinned file is named by a link, which the call must follow.
_FOLLOWING = {name: name[1:] for name, letters in CHANGE_METADATA.items() if letters[0] in "lf"}

_AT_NOFOLLOW, _AT_FOLLOW, _AT_EMPTY_PATH = 0x100, 0x400, 0x1000
_MAX_LINKS, _MAX_ATTRIBUTE_BYTES = 40, 1 << 16


class Files:
    """All paths are real ones. Opening a file among `substitutes` gives those bytes instead."""

    def __init__(
        self,
        numbers: dict[str, int],
        writable: list[bytes],
        protected: list[bytes],
        substitutes: dict[bytes, bytes],
    ) -> None:
        self._numbers = numbers
        self._writable = tuple(path.rstrip(b"/") + b"/" for path in writable)
        # Case is folded, since some file systems do that.
        self._protected = tuple(path.lower().rstrip(b"/") + b"/" for path in (*protected, *substitutes))
        self._substitutes: dict[object, bytes] = {}
        for path, content in substitutes.items():
            # By name in case the user replaces it, and by identity in case it has another name.
            self._substitutes[path] = content
            if os.path.exists(path):
                found = os.stat(path)
                self._substitutes[found.st_dev, found.st_ino] = content

    def is_writable(self, pinned: int) -> bool:
        path = os.readlink(link_to(pinned))
        is_nameless = not path.startswith(b"/") or not os.fstat(pinned).st_nlink
        return (is_nameless or (path + b"/").startswith(self._writable)) and not self._is_protected(path)

    def change(self, name: str, call: SystemCall) -> int:
        """Make the call with each path checked and pinned, and each pointer's data copied."""
        letters = _SIGNATURES[name]
        flags = call.integer(letters.index("a")) if "a" in letters else 0
        links = name in ("link", "linkat")
        arguments: list[object] = []
        folder = AT_FDCWD
        for index, letter in enumerate(letters):
            value = call.arguments[index]
            argument: object = value
            if letter == "d":
                folder, argument = call.integer(index), AT_FDCWD
            elif letter in "nr":
                argument = self.entry(call, self._path(call, index, folder), is_new=letter == "n")
            elif letter in "plf":
                if letter == "f" or (not value and folder != AT_FDCWD):
                    pinned = call.pin(call.locate(b"", call.integer(0)))
                elif flags & _AT_EMPTY_PATH and not call.text(index):
                    pinned = call.pin(call.locate(b"", folder))
                else:
                    follows = flags & _AT_FOLLOW or (letter == "p" and not flags & _AT_NOFOLLOW)
                    pinned = call.pin(self._path(call, index, folder), 0 if follows else os.O_NOFOLLOW)
                argument = link_to(pinned)
                if self._is_protected(os.readlink(argument)) or not (links or self.is_writable(pinned)):
                    raise failure(errno.EXDEV if links else errno.EROFS)
            elif letter == "a":
                argument = _AT_FOLLOW if links else 0
            elif letter == "s":
                argument = call.text(index)
            elif letter in "tu" and value:
                argument = call.read(value, 32 if letter == "t" else 16)
            elif letter == "b":
                if not 0 <= call.arguments[index + 1] <= _MAX_ATTRIBUTE_BYTES:
                    raise failure(errno.E2BIG)
                argument = call.read(value, call.arguments[index + 1])
            arguments.append(argument)
        if name == "link":
            name, arguments = "linkat", [AT_FDCWD, arguments[0], AT_FDCWD, arguments[1], _AT_FOLLOW]
        elif name in ("fchmod", "fchown", "lchown"):
            name, arguments = f"f{name[1:]}at", [AT_FDCWD, *arguments, 0]
        elif name.startswith("mk"):
            call.adopt_umask()
        return syscall(self._numbers[_FOLLOWING.get(name, name)], *arguments)

    def entry(self, call: SystemCall, path: bytes, *, is_new: bool) -> bytes:
        """Return the path through its pinned folder, or refuse a name that must stay as it is."""
        bare = path.rstrip(b"/")
        above, _, name = bare.rpartition(b"/")
        folder = link_to(call.pin(above or b"/", os.O_DIRECTORY))
        pinned = folder + b"/" + name + path[len(bare) :]
        real = os.readlink(folder).rstrip(b"/") + b"/" + name
        if self._is_protected(real):
            raise failure(errno.EEXIST if is_new and os.path.lexists(pinned) else errno.EROFS)
        # Moving a folder would take a protected path out of its place.
        below = real.lower() + b"/"
        if not is_new and any(each.startswith(below) for each in self._protected):
            raise failure(errno.EBUSY)
        return pinned

    def open(self, name: str, call: SystemCall) -> None:
        first = 1 if name == "openat" else 0
        path = self._path(call, first, call.integer(0) if first else AT_FDCWD)
        if name == "creat":
            flags, mode = os.O_CREAT | os.O_WRONLY | os.O_TRUNC, call.integer(1)
        else:
            flags, mode = call.integer(first + 1), call.integer(first + 2)
        is_exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        for _ in range(_MAX_LINKS):
            try:
                pinned = call.pin(path, os.O_NOFOLLOW if is_exclusive else flags & os.O_NOFOLLOW)
            except FileNotFoundError:
                if not flags & os.O_CREAT:
                    raise
            else:
                return self._reopen(call, pinned, flags)
            if not os.path.islink(path):
                call.adopt_umask()
                made = os.open(self.entry(call, path, is_new=True), flags | os.O_EXCL, mode)
                return call.answer_with(call.hold(made), flags)
            path = os.path.join(os.path.dirname(path), os.readlink(path))
        raise failure(errno.ELOOP)

    def _reopen(self, call: SystemCall, pinned: int, flags: int) -> None:
        if flags & os.O_CREAT and flags & os.O_EXCL:
            raise failure(errno.EEXIST)
        found, real = os.fstat(pinned), os.readlink(link_to(pinned))
        content = self._substitutes.get(real, self._substitutes.get((found.st_dev, found.st_ino)))
        writes = flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC)
        if writes and (content is not None or self._is_protected(real)):
            raise failure(errno.EROFS)
        # The keeper may open its own process's files, which the command may not.
        if real.startswith(b"/proc/") and os.path.exists(
            b"/proc/self/task/" + real.split(b"/")[2] + b"/stat"
        ):
            raise failure(errno.EACCES)
        if content is not None:
            pinned = call.hold(os.memfd_create("substitute"))
            os.write(pinned, content)

        def answer(call: SystemCall) -> None:
            opened = os.open(link_to(pinned), flags & ~(os.O_NOFOLLOW | os.O_CREAT) | os.O_NOCTTY)
            call.answer_with(call.hold(opened), flags)

        return call.serve_in_thread(answer) if stat.S_ISFIFO(found.st_mode) else answer(call)

    def _is_protected(self, path: bytes) -> bool:
        return (path.lower() + b"/").startswith(self._protected)

    def _path(self, call: SystemCall, index: int, folder: int) -> bytes:
        if not (name := call.text(index)):
            raise failure(errno.ENOENT)
        return call.locate(name, folder)
