"""The parent of one command, which ends the command's whole tree when it exits or its supervisor goes.

This file runs as a script, once a command, so it imports only what starts fast. Its argument is a
socket that the supervisor alone holds the other end of. The order arrives on it, and its closing is the
signal to stop, so a supervisor that is killed outright stops its commands too.

PR_SET_PDEATHSIG cannot do this job: it follows the thread that spawned, and trio's threads retire after
ten idle seconds. Nor can bubblewrap alone, which leaks its sandbox if it is killed while starting.
"""

# Importing pathlib would double the time to start.
# ruff: noqa: PTH208, PTH123

import _thread
import ctypes
import marshal
import os
import sys

SIGKILL, SIGPIPE, SIGXFSZ = 9, 13, 25
PR_SET_CHILD_SUBREAPER = 36
CANNOT_START = 126

libc = ctypes.CDLL(None, use_errno=True)


def main(lifeline: int) -> int:
    os.set_inheritable(lifeline, False)
    try:
        with os.fdopen(lifeline, "rb", closefd=False) as order:
            argv, env, cwd, supervision = marshal.load(order)
    except EOFError:
        return CANNOT_START
    if sys.platform == "linux":
        # Orphans are reparented to this process, however they detach.
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    supervisor = None
    if supervision:
        sys.path.append(os.path.normpath(f"{__file__}/../../.."))
        from moot_sandbox.confinement.seccomp.supervisor import CallSupervisor

        supervisor = CallSupervisor(*supervision)
    command = os.fork()
    if not command:
        try:
            if supervisor:
                supervisor.enter()
            become(argv, env, cwd)
        except (OSError, ValueError) as error:
            print(f"cannot start the command: {error}", file=sys.stderr, flush=True)
        finally:
            os._exit(CANNOT_START)
    if supervisor:
        supervisor.start()
    _thread.start_new_thread(stop_when_closed, (lifeline, command))
    while (ended := os.wait())[0] != command:
        pass
    kill(-command)
    end_orphans()
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def become(argv: list[str], env: dict[str, str], cwd: str) -> None:
    # In a session of its own, the command's `kill 0` misses the keeper.
    os.setsid()
    for ignored_by_python in SIGPIPE, SIGXFSZ:
        libc.signal(ignored_by_python, None)
    os.chdir(cwd)
    os.execve(argv[0], argv, env)


def stop_when_closed(lifeline: int, command: int) -> None:
    try:
        os.read(lifeline, 1)
    finally:
        kill(command)


def end_orphans() -> None:
    """Each one that dies hands its own children to this process, so go on until there are none."""
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            orphans = children()
            for orphan in orphans:
                kill(-orphan)
                kill(orphan)
            for orphan in orphans:
                os.waitpid(orphan, 0)
    except ChildProcessError:
        return


def children() -> list[int]:
    me = os.getpid()
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and parent_of(name) == me]


def parent_of(process: str) -> int | None:
    try:
        with open(f"/proc/{process}/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return None


def kill(process_or_group: int) -> None:
    try:
        os.kill(process_or_group, SIGKILL)
    except (ProcessLookupError, PermissionError):
        return


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1])))
