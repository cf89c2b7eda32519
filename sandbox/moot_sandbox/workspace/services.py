"""Give a sandbox its own servers, and a way to chosen ports of the host."""

import socket
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import trio

from moot_sandbox.confinement import unconfined
from moot_sandbox.confinement.bubblewrap import relay_mounts, relayed
from moot_sandbox.confinement.policy import Forward, Service
from moot_sandbox.confinement.process import Completed
from moot_sandbox.confinement.relay import READY
from moot_sandbox.confinement.sandbox import Sandbox

MAX_START_SECONDS = 60

_UNLIMITED = 1 << 60
# A server that daemonises itself runs for as long as this shell does.
_SERVE = 'sh -c "$1" && exec sleep 2147483647'


@dataclass
class Served:
    sandbox: Sandbox
    """Its commands reach the servers at their usual ports."""
    failures: list[tuple[Service, str]] = field(default_factory=list)
    """Each service that did not start, with the reason and what it printed."""


@asynccontextmanager
async def serving(
    sandbox: Sandbox, services: Sequence[Service], host_ports: Sequence[int]
) -> AsyncIterator[Served]:
    """Start each service in turn and wait for its port. They all end with the block."""
    served = Served(sandbox)
    if not services and not host_ports:
        yield served
        return
    with ExitStack() as stack:
        # A Unix socket's path must be short, and must lie where no command can replace it.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="moot-")))
        wiring = _Wiring(folder, stack, sandbox)
        error: Exception | None = None
        async with trio.open_nursery() as nursery:
            forwards = [wiring.to_host(port) for port in host_ports]
            own = [wiring.to_service(service.port) for service in services]
            if wiring.routes:
                nursery.start_soon(wiring.relay_on_host)
            for service, forward in zip(services, own, strict=True):
                if failure := await _start(nursery, service, wiring, forward, forwards):
                    served.failures.append((service, failure))
                    break
                forwards.append(forward)
            served.sandbox = replace(sandbox, forwards=forwards)
            try:
                yield served
            except Exception as raised:  # A nursery would wrap it in a group.
                error = raised
            nursery.cancel_scope.cancel()
        if error:
            raise error


@dataclass
class _Wiring:
    """With namespaces, each port is both a Unix socket and a port of the host, and a relay joins the two."""

    folder: Path
    stack: ExitStack
    sandbox: Sandbox
    routes: list[tuple[socket.socket, object]] = field(default_factory=list)
    listeners: dict[int, socket.socket] = field(default_factory=dict)

    def to_host(self, port: int) -> Forward:
        if self.sandbox.mechanism.has_namespaces:
            self.routes.append((self._listen(port), port))
        return Forward(port, port, self.folder / str(port))

    def to_service(self, port: int) -> Forward:
        path, mechanism = self.folder / str(port), self.sandbox.mechanism
        if not mechanism.confines:
            return Forward(port, port, path)
        on_host = self.stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        forward = Forward(port, on_host.getsockname()[1], path)
        if mechanism.has_namespaces:
            self._listen(port)
            self.routes.append((on_host, path))
        else:
            on_host.close()  # The service gets this port when it binds its own.
        return forward

    async def relay_on_host(self) -> None:
        descriptors = [listener.fileno() for listener, _ in self.routes]
        host = Sandbox(
            unconfined.MECHANISM, self.folder, [], {}, self.folder / "scratch", descriptors=descriptors
        )
        routes = ((f"fd:{listener.fileno()}", target) for listener, target in self.routes)
        await host.run(relayed(routes, ["sh", "-c", _SERVE, "sh", ":"]))

    def _listen(self, port: int) -> socket.socket:
        listener = socket.create_server(str(self.folder / str(port)), family=socket.AF_UNIX, backlog=512)
        self.listeners[port] = self.stack.enter_context(listener)
        return listener


async def _start(
    nursery: trio.Nursery, service: Service, wiring: _Wiring, own: Forward, others: Sequence[Forward]
) -> str | None:
    """Return why the service did not start, if it did not."""
    listener, workspace = wiring.listeners.get(service.port), wiring.sandbox
    # What it writes among the project's files must not end up in a patch.
    mounts = [
        replace(each, access="overlay") if each.access == "write" else each for each in workspace.mounts
    ]
    sandbox = replace(
        workspace,
        mounts=[*relay_mounts(), *mounts],
        scratch=workspace.scratch.with_name(f"service-{service.port}"),
        network=False,
        forwards=list(others) if listener else [*others, own],
        descriptors=[listener.fileno()] if listener else [],
        as_ordinary_user=True,  # PostgreSQL refuses to run as root.
    )
    routes = [("await", service.port), *([(f"fd:{listener.fileno()}", service.port)] if listener else [])]
    printed, ended, settled = bytearray(), list[Completed](), trio.Event()

    def watch(chunk: bytes) -> None:
        printed.extend(chunk)
        if READY in printed:
            settled.set()
        del printed[:-4_000]

    async def run() -> None:
        argv = relayed(routes, ["sh", "-c", _SERVE, "sh", service.command])
        ended.append(
            await sandbox.run(argv, max_output=_UNLIMITED, keep=100, merge_stderr=True, on_stdout=watch)
        )
        settled.set()

    nursery.start_soon(run)
    with trio.move_on_after(MAX_START_SECONDS):
        await settled.wait()
    if settled.is_set() and not ended:
        return None
    how = f"did not open port {service.port} within {MAX_START_SECONDS} s"
    if ended:
        how = ended[0].limit_message or f"exited with status {ended[0].exit_code}"
    return f"{how}: {printed.decode(errors='replace')}".rstrip(": ")
