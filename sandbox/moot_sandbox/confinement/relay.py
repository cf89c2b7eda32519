"""Carry connections from one address to another. This script runs beside a command, inside its sandbox too.

Each argument before `--` is `FROM>TO`, or `await>TO`, which prints a line once TO answers. An address is a
loopback port, the path of a Unix socket, or `fd:N` for an inherited listener. The command follows.
"""

import contextlib
import os
import signal
import socket
import sys
import threading
import time

READY = b"moot: the port answers\n"
LOOPBACK = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))


def listen(address: str) -> list[socket.socket]:
    if address.startswith("fd:"):
        return [socket.socket(fileno=int(address[3:]))]
    listeners = []
    for family, host in LOOPBACK:
        with contextlib.suppress(OSError):
            listeners.append(socket.create_server((host, int(address)), family=family, backlog=512))
    return listeners


def connect(address: str) -> socket.socket | None:
    for family, host in LOOPBACK if address.isdigit() else [(socket.AF_UNIX, "")]:
        with contextlib.suppress(OSError), contextlib.ExitStack() as unless_connected:
            connection = unless_connected.enter_context(socket.socket(family))
            connection.connect((host, int(address)) if host else address)
            unless_connected.pop_all()
            return connection
    return None


def pour(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def carry(near: socket.socket, address: str) -> None:
    with near:
        if far := connect(address):
            with far:
                back = threading.Thread(target=pour, args=(far, near))
                back.start()
                pour(near, far)
                back.join()


def serve(listener: socket.socket, address: str) -> None:
    while True:
        threading.Thread(target=carry, args=(listener.accept()[0], address)).start()


def announce(address: str) -> None:
    while (connection := connect(address)) is None:
        time.sleep(0.05)
    connection.close()
    os.write(1, READY)


def main(arguments: list[str]) -> None:
    split = arguments.index("--")
    routes = [route.partition(">")[::2] for route in arguments[:split]]
    listeners = [(each, target) for source, target in routes if source != "await" for each in listen(source)]
    # Two forks, so that the command has no child that it did not start.
    if not (child := os.fork()):
        if os.fork():
            os._exit(0)
        threads = [threading.Thread(target=serve, args=route) for route in listeners]
        threads += [
            threading.Thread(target=announce, args=[to]) for source, to in routes if source == "await"
        ]
        for thread in threads:
            thread.start()
        return
    os.waitpid(child, 0)
    for listener, _ in listeners:
        listener.close()
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(arguments[split + 1], arguments[split + 1 :])


if __name__ == "__main__":
    main(sys.argv[1:])
