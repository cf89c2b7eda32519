"""What a call costs among 1,000 and 10,000 councils, against a bare httpx call."""

import json
import sys
from dataclasses import replace

from benchmarks.harness import Ratio, Table, against, http_providers, project, timed
from benchmarks.provider import serving

REPEATS = 3
TARGET_AT_SCALE = 1.2
MAX_MB = 500


def load(work: str, url: str, councils: int) -> dict[str, float]:
    """`cpu_ms` a call and `peak_mb`, with a state folder that starts empty."""
    with project(http_providers(url)) as within:
        return json.loads(
            timed([sys.executable, "-m", "benchmarks.load", work, url, councils], within).output
        )


def measure() -> Table:
    with serving("instant") as provider:
        url = provider.url
        rounds = [
            (load("bare", url, 1_000), load("councils", url, 1_000), load("councils", url, 10_000))
            for _ in range(REPEATS)
        ]
    cost = Ratio.of(
        "CPU a call, 1,000 councils", [(floor["cpu_ms"], own["cpu_ms"]) for floor, own, _ in rounds]
    )
    scale = Ratio.of(
        "The same at 10,000, against 1,000",
        [(own["cpu_ms"], large["cpu_ms"]) for _, own, large in rounds],
        TARGET_AT_SCALE,
    )
    table = Table.of_ratios([cost, scale], "ms")
    small_mb = max(own["peak_mb"] for _, own, _ in rounds)
    large_mb = max(large["peak_mb"] for _, _, large in rounds)
    memory = [
        ["Peak memory at 1,000", "", f"{small_mb:.0f} MB", "", ""],
        ["Peak memory at 10,000", "", against(f"{large_mb:.0f} MB", large_mb < MAX_MB), "", f"{MAX_MB} MB"],
    ]
    return replace(table, rows=[*table.rows, *memory])
