"""Soak a real `moot serve` under provider faults: python scripts/benchmarks/soak.py

Everything is on loopback, in a temporary folder and a cleared environment. The work is done in ten parts, and
the server is measured at rest after each. Exits 1 if it leaked, lost a run, or did too little to tell.
"""

import argparse
import json
import random
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil
import trio

from moot.demo.files import make_project
from moot.demo.replies import MODELS, DemoScript
from moot.scripted.script import (
    Action,
    Answer,
    Call,
    Cut,
    Hang,
    Raw,
    Request,
    Reset,
    Stall,
    Status,
    StreamError,
)
from moot.scripted.server import ScriptedProvider

PARTS = 10
CLIENTS = 16
FAULT_RATE = 0.1
MEMORY_GROWTH = 0.1
RUN_SECONDS = 1_800
# How many connections to providers rest in the pool is chance, but each served a call that was in flight.
POOLED_SOCKETS = CLIENTS * len(MODELS)

FAULTS: list[Action] = [
    Status(429, headers={"retry-after": "0"}),
    Status(500),
    Status(503),
    Reset(),
    Cut(),
    StreamError(),
    Stall(),
    Hang(),
    Raw(b"<html>Bad gateway</html>", "text/html"),
    Answer("Review complete."),
    Answer('{"overall": "It was cut', ending="truncated"),
]


class Weather:
    """The demo's models without their pauses. The seed, the run's number and the call decide each fault."""

    def __init__(self, seed: int, marker: str) -> None:
        self.calls = self.faults = 0
        self._seed = seed
        self._cast = DemoScript()
        self._tries: Counter[str] = Counter()
        self._leave_a_process = Call("bash", {"command": f"setsid sleep {marker} >/dev/null 2>&1 &"})

    def __call__(self, request: Request) -> Action:
        run = re.search(r"\(run \d+\)", request.text)
        call = f"{self._seed} {run and run[0]} {request.model} {request.schema_name} {len(request.messages)}"
        self._tries[call] += 1
        self.calls += 1
        chance = random.Random(f"{call} {self._tries[call]}")
        if chance.random() < FAULT_RATE:
            self.faults += 1
            return chance.choice(FAULTS)
        action = self._cast(request)
        if not isinstance(action, Answer):
            return action
        more = [self._leave_a_process] if action.tool_calls and request.model == "birch" else []
        return Answer(action.text, tool_calls=[*action.tool_calls, *more])


@dataclass(frozen=True)
class Reading:
    memory_mb: float
    files: int
    """Every descriptor but the sockets to providers, so also any to a caller that has left."""
    sockets: int
    threads: int
    strays: int


@dataclass
class Soak:
    server: psutil.Process
    provider_port: int | None
    marker: str
    seed: int
    statuses: dict[str, Counter[str]] = field(
        default_factory=lambda: {"council": Counter(), "arena": Counter()}
    )
    readings: list[Reading] = field(default_factory=list)

    async def work(self, http: httpx.AsyncClient, runs: Iterator[tuple[int, str]]) -> None:
        for number, tool in runs:
            with trio.fail_after(RUN_SECONDS):
                self.statuses[tool][await self._run(http, number, tool)] += 1

    async def _run(self, http: httpx.AsyncClient, number: int, tool: str) -> str:
        """As callers do it: most follow the events, some drop them, some cancel, and some want a report."""
        habit = random.Random(f"{self.seed} {number}").random()
        body = (
            {"question": f"Is this right? (run {number})", "context": f"share = cents // {number}\n" * 100}
            if tool == "council"
            else {"task": f"Make the shares add up. (run {number})", "mode": "implement"}
        )
        sent = await http.post(
            "/v1/runs", json={"tool": tool, **body}, headers={"Idempotency-Key": str(number)}
        )
        path = f"/v1/runs/{sent.raise_for_status().json()['runId']}"
        if habit < 0.1:
            async with http.stream("GET", f"{path}/events") as events:
                await anext(events.raise_for_status().aiter_raw())
        if habit < 0.05:
            await trio.sleep(habit * (40 if tool == "arena" else 1))
            (await http.post(f"{path}/cancel")).raise_for_status()
        (await http.get(f"{path}/events")).raise_for_status()
        if habit > 0.98:
            (await http.get(f"{path}/report", params={"format": "html"})).raise_for_status()
        return str((await http.get(path)).raise_for_status().json()["status"])

    def strays(self) -> set[psutil.Process]:
        """Including those that are no longer descendants of the server."""
        marked = {
            each for each in psutil.process_iter(["cmdline"]) if self.marker in (each.info["cmdline"] or ())
        }
        return marked | set(self.server.children(recursive=True) if self.server.is_running() else ())

    def measure(self) -> Reading:
        sockets = sum(each.raddr[1:] == (self.provider_port,) for each in self.server.net_connections("inet"))
        self.readings.append(
            Reading(
                memory_mb=self.server.memory_info().rss / 2**20,
                files=self.server.num_fds() - sockets,
                sockets=sockets,
                threads=self.server.num_threads(),
                strays=len(self.strays()),
            )
        )
        return self.readings[-1]

    def failures(self) -> Iterator[str]:
        first = self.readings[0]
        if (most := max(reading.memory_mb for reading in self.readings)) > first.memory_mb * (
            1 + MEMORY_GROWTH
        ):
            yield f"memory rose from {first.memory_mb:.1f} MB to {most:.1f} MB"
        if (most := max(reading.files for reading in self.readings)) > first.files:
            yield f"open files rose from {first.files} to {most}"
        if (most := max(reading.sockets for reading in self.readings)) > POOLED_SOCKETS:
            yield f"{most} sockets to providers were open at rest"
        if most := max(reading.strays for reading in self.readings):
            yield f"{most} processes outlived their runs"
        for tool, statuses in self.statuses.items():
            if lost := sum(statuses[status] for status in ("queued", "running", "interrupted", "failed")):
                yield f"{lost} {tool}s crashed or never ended"
            if statuses["ok"] < statuses.total() / 2:
                yield f"most {tool}s did not finish ok, so the soak shows little"


async def drive(soak: Soak, url: str, token: str, councils: int, arenas: int) -> None:
    def connect() -> httpx.AsyncClient:
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.AsyncClient(base_url=url, headers=headers, timeout=None, trust_env=False)

    print(
        "| Runs | Seconds | Memory (MB) | Files | Pooled sockets | Threads | Stray processes |\n|"
        + " --- |" * 7
    )
    began, done = time.monotonic(), 0
    for part in range(PARTS):
        tools = ["council"] * len(range(part, councils, PARTS)) + ["arena"] * len(range(part, arenas, PARTS))
        random.Random(f"{soak.seed} {part}").shuffle(tools)
        runs = enumerate(tools, done)
        async with connect() as http, trio.open_nursery() as nursery:
            for _ in range(CLIENTS):
                nursery.start_soon(soak.work, http, runs)
        done += len(tools)
        await trio.sleep(3)  # For the server to notice that its callers have left.
        now = soak.measure()
        cells = (done, round(time.monotonic() - began), f"{now.memory_mb:.1f}", now.files, now.sockets)
        print("|", " | ".join(map(str, (*cells, now.threads, now.strays))), "|", flush=True)


def write_config(path: Path, base_url: str) -> None:
    model = {"cost": {"input": 1, "output": 5}, "limit": {"context": 128_000, "output": 4_096}}
    providers = {name: {"options": {"baseURL": base_url}, "models": {name: model}} for name in MODELS}
    modes = {
        "stallTimeoutMs": 1_000,
        "council": {"timeoutMs": 5_000},
        "arena": {"enabled": True, "timeoutMs": 10_000, "implementTimeoutMs": 60_000},
    }
    path.write_text(json.dumps({"discover": False, "provider": providers, "modes": modes}))


@contextmanager
def serving(folder: Path, token: str) -> Iterator[tuple[psutil.Popen, str]]:
    log = folder / "server.log"
    with log.open("wb") as output:
        server = psutil.Popen(
            [sys.executable, "-m", "moot", "serve", "--yes", "--port", "0", "--config", folder / "moot.json"],
            cwd=folder / "project",
            env={"HOME": str(folder), "PATH": "/usr/local/bin:/usr/bin:/bin", "MOOT_TOKEN": token},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
        )
    try:
        yield server, server.stdout.readline().decode().split()[-1]
    except BaseException:
        print(*log.read_text().splitlines()[-20:], sep="\n", file=sys.stderr)
        raise
    finally:
        with suppress(psutil.NoSuchProcess):
            server.kill()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--councils", type=int, default=10_000)
    parser.add_argument("--arenas", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.councils < PARTS or not (options.arenas == 0 or options.arenas >= PARTS):
        parser.error(f"each of the {PARTS} parts needs its share: give at least {PARTS} of each, or no arena")

    # The marker is the length of a sleep that no other process would choose.
    token, marker = secrets.token_hex(), f"3600.{secrets.randbelow(10**9)}"
    weather = Weather(options.seed, marker)
    with tempfile.TemporaryDirectory() as name, ScriptedProvider(weather, record=False) as provider:
        folder = Path(name)
        trio.run(make_project, folder / "project")
        write_config(folder / "moot.json", provider.base_url())
        with serving(folder, token) as (server, url):
            soak = Soak(server, httpx.URL(provider.url).port, marker, options.seed)
            trio.run(drive, soak, url, token, options.councils, options.arenas)
            failures = list(soak.failures())
            server.terminate()
            if code := server.wait(60):
                failures.append(f"the server ended with code {code} on SIGTERM")

    print(f"\n{weather.calls:,} calls, of which {weather.faults:,} met a fault.")
    for tool, statuses in soak.statuses.items():
        tally = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
        print(f"{tool}s: {tally or 'none'}")
    print(*(f"FAILED: {failure}" for failure in failures) if failures else ["Passed."], sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
