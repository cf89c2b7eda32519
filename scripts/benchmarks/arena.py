"""An implement arena in a large repository: its whole time, and how soon a cancel ends it."""

import json
import random
import secrets
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import psutil

from benchmarks.harness import MOOT, Project, Ratio, Table, Timed, against, project, require, timed
from benchmarks.provider import SEED

FILES, MANY_FILES = 6_000, 60_000
LINES_A_FILE = 100
CONTESTANTS = ("ash", "beech", "elm", "fir")
REPEATS = 3
CANCELS = 2
MAX_CANCEL_S = 1

_GIT = "git -c user.name=bench -c user.email=bench@example.invalid -c gc.auto=0"
_ARENA = (MOOT, "arena", "Edit a file.", "--mode", "implement", "--yes", "--format", "json")
_MAX_WAIT_SECONDS = 120


def _edit(name: str) -> str:
    return f"echo {name} >> part0/file0.txt"


@contextmanager
def _repository(scripts: Sequence[str], files: int = FILES) -> Iterator[Project]:
    """With a contestant for each shell script."""
    providers = {
        name: {"kind": "command", "command": ["sh", "-c", script], "models": {name: {}}}
        for name, script in zip(CONTESTANTS, scripts, strict=True)
    }
    dice = random.Random(SEED)
    lines = [f"value_{number} = compute({dice.getrandbits(160)})\n" for number in range(5_000)]
    with project(providers, arena={"enabled": True, "maxContestants": len(CONTESTANTS)}) as within:
        for number in range(files):
            path = within.folder / f"part{number // 20}" / f"file{number}.txt"
            path.parent.mkdir(exist_ok=True)
            path.write_text("".join(dice.choices(lines, k=LINES_A_FILE)))
        timed(["sh", "-ec", f"git init -q; git add .; {_GIT} commit -qm base"], within)
        yield within


@contextmanager
def _fresh_home(within: Project) -> Iterator[Project]:
    """Worktrees go there, so that each repeat's are gone before the next."""
    with tempfile.TemporaryDirectory() as home:
        yield replace(within, environ={**within.environ, "HOME": home})
    timed(["git", "worktree", "prune"], within)


def _plain_git(within: Project) -> Timed:
    steps = (
        f"git worktree add -q --detach ~/{name}; "
        f"(cd ~/{name}; {_edit(name)}; git add -A; {_GIT} commit -qm edit)"
        for name in CONTESTANTS
    )
    with _fresh_home(within) as within:
        return timed(["sh", "-ec", "\n".join(steps)], within)


def _arena(within: Project) -> Timed:
    with _fresh_home(within) as within:
        run = timed([*_ARENA, "--verify", "true"], within)
    seen = [(len(c["changedFiles"]), c["verification"]) for c in json.loads(run.output)["contestants"]]
    require(seen == [(1, "pass")] * len(CONTESTANTS), f"an arena did not finish ok: {seen}")
    return run


def measure() -> Table:
    ratios = []
    for files in (FILES, MANY_FILES):
        with _repository([_edit(name) for name in CONTESTANTS], files) as within:
            rounds = [(_plain_git(within), _arena(within)) for _ in range(REPEATS)]
        ratios += [
            Ratio.of(f"Arena, {files:,} files, wall time", [(a.wall, b.wall) for a, b in rounds]),
            Ratio.of(f"Arena, {files:,} files, CPU", [(a.cpu, b.cpu) for a, b in rounds]),
        ]
    return Table.of_ratios(ratios, "s")


def measure_cancel() -> Table:
    # An unusual sleep length, by which these processes can be found.
    marker = f"600.{secrets.randbelow(10**9)}"
    stubborn = f"trap '' INT TERM HUP; setsid sleep {marker} & sleep {marker}"
    rows = []
    with _repository([f"{_edit(name)}; {stubborn}" for name in CONTESTANTS]) as within:
        for number in (signal.SIGINT, signal.SIGKILL):
            gone, exited = map(
                max, zip(*(_cancel(within, marker, number) for _ in range(CANCELS)), strict=True)
            )
            slowest = against(f"{gone:.2f} s", gone < MAX_CANCEL_S)
            rows.append([number.name, slowest, f"{MAX_CANCEL_S} s", f"{exited:.2f} s"])
    return Table(["Signal to Moot", "Last process gone", "Target", "Moot itself gone"], rows)


def _cancel(within: Project, marker: str, number: signal.Signals) -> tuple[float, float]:
    """Seconds from the signal until all that ran beneath Moot has ended, and until Moot has."""
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        _fresh_home(within) as within,
        psutil.Popen(_ARENA, cwd=within.folder, env=within.environ, **quiet) as moot,
    ):
        try:
            _wait_until(lambda: _sleepers(moot, marker) == 2 * len(CONTESTANTS), "the contestants to start")
            beneath = moot.children(recursive=True)
            began = time.perf_counter()
            moot.send_signal(number)
            _wait_until(lambda: not any(map(_is_alive, beneath)), "the contestants to end")
            gone = time.perf_counter() - began
            moot.wait(_MAX_WAIT_SECONDS)
            return gone, time.perf_counter() - began
        finally:
            if moot.poll() is None:
                moot.kill()


def _sleepers(moot: psutil.Process, marker: str) -> int:
    try:
        return sum(child.cmdline() == ["sleep", marker] for child in moot.children(recursive=True))
    except psutil.NoSuchProcess:
        return 0


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    while not condition():
        require(time.monotonic() < deadline, f"gave up waiting for {what}")
        time.sleep(0.01)
