"""With the network off, a command reaches its own servers and nothing else. Every listener is the test's."""

import select
import socket
import sys

import pytest
import trio

from moot_sandbox.confinement import landlock
from support.ordinary_user import rerun_as_ordinary_user
from support.sandboxes import make_sandbox

PRELUDE = """
import ctypes, os, sys
from socket import *
def refused(attempt):
    try:
        attempt()
    except OSError:
        return True
"""


@pytest.fixture(params=["bubblewrap", "landlock", "old landlock", "landlock in a container"])
async def sandbox(request, tmp_path, monkeypatch):
    name = "bubblewrap" if request.param == "bubblewrap" else "landlock"
    sandbox = await make_sandbox(name, tmp_path)
    if request.param not in ("bubblewrap", "landlock"):
        monkeypatch.setattr(landlock, "abi", lambda: 3)
        monkeypatch.setattr(landlock, "can_copy_descriptors", lambda: request.param == "old landlock")
    return sandbox


async def python(sandbox, code):
    done = await sandbox.run([sys.executable, "-S", "-c", PRELUDE + code], timeout=60)
    assert done.ok, done.stderr.decode()


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
@pytest.mark.parametrize("place", ["loopback", "file", "abstract"])
async def test_nothing_reaches_a_service_of_the_host(sandbox, tmp_path, place, kind):
    names = {"loopback": ("127.0.0.1", 0), "file": str(tmp_path / "s"), "abstract": f"\0{tmp_path}"}
    with socket.socket(socket.AF_INET if place == "loopback" else socket.AF_UNIX, kind) as service:
        service.bind(names[place])
        if kind == socket.SOCK_STREAM:
            service.listen()
        attempts = f"""
to, new = {service.getsockname()!r}, lambda: socket({service.family:d}, {kind:d})
def connect(s, to):
    s.connect(to)
    s.send(b"x")
refused(lambda: connect(new(), to))
refused(lambda: new().sendto(b"x", to))
refused(lambda: new().sendto(b"x", MSG_FASTOPEN, to))
refused(lambda: new().sendmsg([b"x"], [], 0, to))
if isinstance(to, tuple):
    refused(lambda: connect(socket(AF_INET6, {kind:d}), ("::ffff:127.0.0.1", to[1])))
    refused(lambda: connect(new(), ("0.0.0.0", to[1])))
    def beside():
        own = new()
        own.bind(("127.0.0.2", to[1]))
        refused(own.listen)
        connect(new(), to)
    refused(beside)
else:
    refused(lambda: socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b"x", to))
    refused(lambda: isinstance(to, bytes) or os.symlink(to, "link") or connect(new(), "link"))
"""
        await python(sandbox, attempts)
        assert not select.select([service], [], [], 0)[0]
        await trio.run_process([sys.executable, "-c", PRELUDE + attempts], cwd=tmp_path)
        assert select.select([service], [], [], 0)[0]


async def test_a_commands_processes_reach_each_others_servers(sandbox):
    code = """
for name in ("127.0.0.1", 0), ("", 0), "s", f"\\0{os.getcwd()}":
    family = AF_UNIX if isinstance(name, str) else AF_INET
    server = socket(family)
    server.bind(name)
    server.listen()
    if not os.fork():
        for _ in "ab":
            server.accept()[0].sendmsg([b"he", b"llo"])
        os._exit(0)
    blocking, other, name = socket(family), socket(family), server.getsockname()
    server.close()
    blocking.connect(name)
    other.setblocking(False)
    other.connect_ex(name)
    other.setblocking(True)
    assert blocking.recv(9) == other.recv(9) == b"hello" and other.recv(9) == b""
left, right = socketpair()
reader, writer = os.pipe()
send_fds(left, [b"."], [writer])
os.write(recv_fds(right, 1, 1)[1][0], b"passed")
assert os.read(reader, 9) == b"passed"
"""
    await python(sandbox, code)


async def test_its_own_datagrams_arrive_unless_they_cannot_be_checked(sandbox):
    code = """
server, client = socket(AF_INET, SOCK_DGRAM), socket(AF_INET, SOCK_DGRAM)
server.bind(("127.0.0.1", 0))
client.sendto(b"ping", server.getsockname())
server.sendmsg([b"pong"], [], 0, server.recvfrom(9)[1])
assert client.recv(9) == b"pong"
"""
    unchecked = "assert refused(lambda: socket(AF_INET, SOCK_DGRAM))"
    await python(sandbox, code if landlock.can_copy_descriptors() else unchecked)


async def test_landlock_refuses_other_kinds_of_socket_and_io_uring(tmp_path):
    code = """
for kind in (AF_VSOCK, SOCK_STREAM), (AF_INET, SOCK_STREAM, 262), (AF_NETLINK, SOCK_RAW, 2):
    assert refused(lambda: socket(*kind)), kind
assert refused(lambda: socket().setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b""))
assert ctypes.CDLL(None).syscall(425, 1, ctypes.create_string_buffer(120)) == -1
assert if_nameindex()
"""
    await python(await make_sandbox("landlock", tmp_path), code)


@pytest.mark.needs("unshare")
async def test_landlock_closes_an_address_beyond_loopback(tmp_path):
    """In a network namespace of the test's own, which has no way out."""
    sandbox = await make_sandbox("landlock", tmp_path)
    script = f"""
import select, socket, subprocess, trio
from pathlib import Path
from moot_sandbox.confinement.policy import Mechanism
from moot_sandbox.confinement.sandbox import Sandbox

set_up = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && ip address add 192.0.2.1/32 dev lo"
subprocess.run(set_up, shell=True, check=True)
listeners = [socket.create_server(("192.0.2.1", port)) for port in (443, 8443)]
listeners.append(socket.socket(type=socket.SOCK_DGRAM))
listeners[2].bind(("192.0.2.1", 53))
mechanism = Mechanism.model_validate_json({sandbox.mechanism.model_dump_json()!r})
send = "for to in tcp/192.0.2.1/443 tcp/192.0.2.1/8443 udp/192.0.2.1/53; do echo >/dev/$to; done"
for network in False, True:
    sandbox = Sandbox(mechanism, Path("/"), [], {{}}, Path({str(tmp_path)!r}), network)
    trio.run(sandbox.run, ["bash", "-c", send])
    print(len(select.select(listeners, [], [], 0)[0]))
"""
    namespace = ["unshare", "--map-root-user", "--net"]
    done = await trio.run_process([*namespace, sys.executable, "-c", script], capture_stdout=True)
    assert done.stdout.split() == [b"0", b"3"]


def test_the_same_holds_for_an_ordinary_user():
    rerun_as_ordinary_user(__file__, "each_others or own_datagrams")
