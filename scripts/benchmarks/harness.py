"""What the benchmarks share: a throw-away project, timed processes, and the shape of a figure."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Self

from benchmarks.provider import MODELS

ROOT = Path(__file__).parents[2]
MOOT = Path(sys.executable).with_name("moot")
CONTEXT = "".join(f"def step_{number}(order):\n    return order.total * {number}\n\n" for number in range(20))

_MAX_SECONDS = 900


@dataclass(frozen=True)
class Ratio:
    """Moot's cost against a floor. Each is a median."""

    label: str
    floor: float
    own: float
    value: float
    target: float | None

    @classmethod
    def of(cls, label: str, pairs: Sequence[tuple[float, float]], target: float | None = None) -> Self:
        """From the floor and Moot's own cost, each pair measured back to back."""
        floors, owns = zip(*pairs, strict=True)
        return cls(label, median(floors), median(owns), median(own / floor for floor, own in pairs), target)

    @property
    def met(self) -> bool:
        return self.target is None or self.value <= self.target


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of_ratios(cls, ratios: Sequence[Ratio], unit: str) -> Self:
        rows = [
            [
                r.label,
                f"{r.floor:.2f} {unit}",
                f"{r.own:.2f} {unit}",
                against(f"{r.value:.2f}×", r.met),
                "" if r.target is None else f"{r.target}×",
            ]
            for r in ratios
        ]
        return cls(["", "Floor", "Moot", "Ratio", "Target"], rows)

    def __str__(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def against(figure: str, met: bool) -> str:
    return figure if met else f"{figure} (**missed**)"


def require(condition: object, problem: str) -> None:
    """Stop if the benchmark did not do its work, since its figure would be meaningless."""
    if not condition:
        raise SystemExit(f"bench: {problem}")


@dataclass(frozen=True)
class Project:
    """A folder to work in, with a config and a state folder beside it."""

    folder: Path
    environ: Mapping[str, str]


@contextmanager
def project(providers: Mapping[str, object], **modes: object) -> Iterator[Project]:
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "project").mkdir()
        config = home / "moot.json"
        config.write_text(json.dumps({"discover": False, "provider": providers, "modes": modes}))
        yield Project(home / "project", {**os.environ, "HOME": name, "MOOT_CONFIG": str(config)})


def http_providers(url: str, **settings: object) -> dict[str, object]:
    """Three providers with one priced model each, as with three vendors' keys."""
    model = {"limit": {"context": 200_000, "output": 8_000}, "cost": {"input": 1, "output": 5}}
    options = {"baseURL": url, "apiKey": "dummy-key"}
    return {name: {"options": options, "models": {name: model}, **settings} for name in MODELS}


@dataclass(frozen=True)
class Timed:
    output: str
    wall: float
    cpu: float
    """In seconds, with that of the processes that it waited for."""


def timed(command: Sequence[object], within: Project, exit_code: int = 0) -> Timed:
    before, began = os.times(), time.perf_counter()
    done = subprocess.run(
        list(map(str, command)),
        cwd=within.folder,
        env=within.environ,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_MAX_SECONDS,
    )
    wall, after = time.perf_counter() - began, os.times()
    require(done.returncode == exit_code, f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Timed(done.stdout, wall, cpu)
