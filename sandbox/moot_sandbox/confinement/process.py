"""Run one command under the keeper, within its limits on time, memory and output."""

import marshal
import math
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast

import psutil
import trio

Limit = Literal["time", "idle", "memory", "output"]

KEEPER = Path(__file__).with_name("keeper.py")
KEEPER_GRACE_SECONDS = 10
MAX_PIPE_BYTES = 1 << 20
# Sampling costs CPU, so sample again only when a fast allocator could have reached the limit.
FASTEST_GROWTH = 4 << 30  # bytes a second
MIN_WAIT, MAX_WAIT = 0.1, 1.0
# A process that only waits still wakes up now and then, for a timer or a garbage collector.
MAX_IDLE_CPU_SHARE = 0.02


@dataclass(frozen=True)
class Launch:
    """What the keeper starts."""

    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: Path
    supervision: tuple[Any, ...] = ()
    """The arguments of the `Supervisor` that the command runs under, if any."""
    descriptors: Sequence[int] = ()
    """Those that the keeper inherits."""


@dataclass(frozen=True, kw_only=True)
class Bounds:
    seconds: float | None
    memory_mb: int
    max_output: int
    keep: int
    idle_seconds: float | None = None
    """How long it may go without writing output or using the CPU."""

    def describe(self, limit: Limit) -> str:
        match limit:
            case "time":
                return f"exceeded the time limit of {self.seconds:g} s"
            case "idle":
                return f"made no progress for {self.idle_seconds:g} s: it printed nothing and used no CPU"
            case "memory":
                return f"exceeded the memory limit of {self.memory_mb} MB; raise isolation.memoryMb"
            case "output":
                return f"exceeded the output limit of {self.max_output:,} bytes"


@dataclass(frozen=True, kw_only=True)
class Completed:
    exit_code: int
    """As in a shell: 126 could not start, 127 not found, 128 + N ended by signal N."""
    stdout: bytes
    stderr: bytes
    limit: Limit | None = None
    """The limit that ended it."""
    limit_message: str | None = None
    """That limit in words, to follow a subject: "exceeded the memory limit of ..."."""
    longest_idle_seconds: float = 0
    """Measured only if there was a limit on it."""

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and self.limit is None


async def run_kept(
    launch: Launch,
    bounds: Bounds,
    *,
    stdin: bytes,
    merge_stderr: bool,
    on_stdout: Callable[[bytes], None] | None,
) -> Completed:
    """However this ends, a cancel included, the command and its descendants are gone when it does."""
    stdout, stderr = Capture(bounds.keep), Capture(bounds.keep)
    reached: list[Limit] = []
    longest_idle = 0.0

    def stop(limit: Limit) -> None:
        reached.append(limit)
        watchers.cancel_scope.cancel()

    def take(capture: Capture, chunk: bytes) -> None:
        capture.add(chunk)
        if stdout.size + stderr.size > bounds.max_output:
            stop("output")
        elif on_stdout and chunk and capture is stdout:
            on_stdout(chunk)

    async def read(pipe: trio.lowlevel.FdStream, capture: Capture) -> None:
        async for chunk in pipe:
            take(capture, bytes(chunk))

    async def watch_time() -> None:
        await trio.sleep(math.inf if bounds.seconds is None else max(0, bounds.seconds))
        stop("time")

    async def watch_memory() -> None:
        await _wait_until_over(keeper.pid, bounds.memory_mb << 20)
        stop("memory")

    async def watch_progress(max_idle: float) -> None:
        nonlocal longest_idle
        interval, idle = min(5.0, max_idle / 4), 0.0
        size, cpu = 0, 0.0
        while idle < max_idle:
            await trio.sleep(interval)
            size_before, size = size, stdout.size + stderr.size
            cpu_before, cpu = (
                cpu,
                await trio.to_thread.run_sync(_cpu_seconds, keeper.pid, abandon_on_cancel=True),
            )
            is_idle = size == size_before and abs(cpu - cpu_before) <= interval * MAX_IDLE_CPU_SHARE
            idle = idle + interval if is_idle else 0
            longest_idle = max(longest_idle, idle)
        stop("idle")

    async with _keeper(launch, merge_stderr) as keeper:
        streams = (keeper.stdout, stdout), (keeper.stderr, stderr)
        pipes = [(cast(trio.lowlevel.FdStream, pipe), capture) for pipe, capture in streams if pipe]
        async with trio.open_nursery() as watchers:
            watchers.start_soon(_feed, keeper, stdin)
            watchers.start_soon(watch_time)
            watchers.start_soon(watch_memory)
            if bounds.idle_seconds:
                watchers.start_soon(watch_progress, bounds.idle_seconds)
            for pipe, capture in pipes:
                watchers.start_soon(read, pipe, capture)
            await keeper.wait()
            watchers.cancel_scope.cancel()
        # Read what is left without waiting for EOF, since an escaped process could hold the pipe open.
        for pipe, capture in pipes:
            with suppress(BlockingIOError):
                take(capture, os.read(pipe.fileno(), MAX_PIPE_BYTES))

    code = await keeper.wait()
    return Completed(
        exit_code=code if code >= 0 else 128 - code,
        stdout=stdout.kept(),
        stderr=stderr.kept(),
        limit=reached[0] if reached else None,
        limit_message=bounds.describe(reached[0]) if reached else None,
        longest_idle_seconds=longest_idle,
    )


@asynccontextmanager
async def _keeper(launch: Launch, merge_stderr: bool) -> AsyncIterator[trio.Process]:
    order = marshal.dumps((list(launch.argv), dict(launch.env), str(launch.cwd), launch.supervision))
    ours, theirs = socket.socketpair()
    with trio.socket.from_stdlib_socket(ours) as lifeline:
        with theirs:
            keeper = await trio.lowlevel.open_process(
                [sys.executable, "-I", "-S", "-X", "utf8", str(KEEPER), str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
                pass_fds=[theirs.fileno(), *launch.descriptors],
                cwd="/",
                # Some builds of Python cannot start without this one.
                env={name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
                # Ctrl-C must reach the supervisor alone, or the keeper would die with its work undone.
                start_new_session=True,
            )
        try:
            with suppress(trio.BrokenResourceError):
                await trio.SocketStream(lifeline).send_all(order)
            yield keeper
        finally:
            lifeline.close()
            with trio.move_on_after(KEEPER_GRACE_SECONDS, shield=True):
                await keeper.wait()
            keeper.kill()
            for pipe in filter(None, (keeper.stdin, keeper.stdout, keeper.stderr)):
                cast(trio.lowlevel.FdStream, pipe).close()


async def _feed(keeper: trio.Process, data: bytes) -> None:
    assert keeper.stdin
    with suppress(trio.BrokenResourceError):  # A command need not read its input.
        async with keeper.stdin:
            await keeper.stdin.send_all(data)


class Capture:
    """The first and last bytes of a stream, `keep` in all."""

    def __init__(self, keep: int) -> None:
        self.size = 0
        """Of everything that was added."""
        self._head = bytearray()
        self._tail = bytearray()
        self._head_room = keep // 2
        self._tail_room = keep - self._head_room

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        fits = self._head_room - len(self._head)
        self._head += chunk[:fits]
        self._tail += chunk[fits:]
        del self._tail[: max(0, len(self._tail) - self._tail_room)]

    @property
    def left_out(self) -> int:
        return self.size - len(self._head) - len(self._tail)

    def kept(self) -> bytes:
        gap = f"\n[... {self.left_out:,} bytes left out ...]\n".encode() if self.left_out else b""
        return b"".join((self._head, gap, self._tail))


async def _wait_until_over(root: int, limit: int) -> None:
    """Return once the descendants of process `root` hold more than `limit` bytes.

    An rlimit cannot do this: it counts each process separately, and breaks Node.
    """
    held = 0
    while held <= limit:
        await trio.sleep(min(MAX_WAIT, max(MIN_WAIT, (limit - held) / FASTEST_GROWTH)))
        held = await trio.to_thread.run_sync(_held, root, limit, abandon_on_cancel=True)


def _descendants(root: int) -> list[psutil.Process]:
    try:
        return psutil.Process(root).children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def _cpu_seconds(root: int) -> float:
    """Return the user and system time of the living descendants, and of the children that they waited for."""
    return _total(_descendants(root), lambda process: round(sum(process.cpu_times()[:4]) * 1000)) / 1000


def _held(root: int, limit: int) -> int:
    tree = _descendants(root)
    resident = _total(tree, lambda process: process.memory_info().rss)
    # That counts a shared page once for each process. The exact figure is slow, so it only confirms.
    return resident if resident <= limit else _total(tree, _own_share)


def _own_share(process: psutil.Process) -> int:
    with suppress(psutil.AccessDenied, AttributeError):  # Only Linux has the figure.
        return process.memory_full_info().pss
    return process.memory_info().rss


def _total(tree: list[psutil.Process], measure: Callable[[psutil.Process], int]) -> int:
    total = 0
    for process in tree:
        with suppress(psutil.Error):
            total += measure(process)
    return total
