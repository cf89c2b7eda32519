"""A whole `moot council` process, against one that only imports the libraries that it depends on."""

import sys

from benchmarks.harness import CONTEXT, MOOT, Ratio, Table, http_providers, project, require, timed
from benchmarks.provider import question, serving

REPEATS = 9
TARGET = 1.35

COUNCIL = (MOOT, "council", question(0), "--context", CONTEXT, "--yes")
_FLOOR = """
import httpx, pydantic, trio
class Model(pydantic.BaseModel):
    text: str
httpx.AsyncClient()
"""


def measure() -> Table:
    with serving("instant") as provider, project(http_providers(provider.url)) as within:
        # They take turns, so that a busy spell slows both. The first pair compiles the bytecode.
        pairs = [
            (timed([sys.executable, "-c", _FLOOR], within), timed(COUNCIL, within))
            for _ in range(REPEATS + 1)
        ][1:]
    require(all("3 of 3 members answered" in own.output for _, own in pairs), "a council did not finish ok")
    wall = Ratio.of("Start-up, wall time", [(floor.wall, own.wall) for floor, own in pairs], TARGET)
    cpu = Ratio.of("Start-up, CPU", [(floor.cpu, own.cpu) for floor, own in pairs], TARGET)
    return Table.of_ratios([wall, cpu], "s")
