"""How often the patch judge picks a right patch. It calls a real model, so `scripts/bench` does not run it.

    PYTHONPATH=scripts .venv/bin/python -m benchmarks.judge POOLS MEMBER [--tasks N]

Each sampled task gives one random triple of mixed outcome. Pools hold no trees, so the judge has no tools.
"""

import argparse
import random
from itertools import combinations
from pathlib import Path
from statistics import mean

import trio

import moot
from benchmarks.harness import Table, require
from benchmarks.selection import HEADER, Pool, load_pools, picked_by_rule, row
from moot_actors.arena.implement.judge import (
    INSTRUCTIONS,
    Selection,
    ShownPatch,
    count_ballots,
    is_settled,
    orders,
    selection_prompt,
)
from moot_actors.arena.results import Ballot

TARGET = 0.4
_CHECKS = "It passes, but no check tells it from the base."


async def votes_for(runtime: moot.Runtime, member: str, pool: Pool, triple: list[int]) -> dict[int, int]:
    """Vote as an arena does: in two orders, and in a third if those disagree."""
    ballots: list[Ballot] = []
    for order in orders(list(map(str, triple))):
        if len(ballots) == 2 and is_settled(ballots):
            break
        shown = [ShownPatch("", _CHECKS, pool.diffs[int(index)]) for index in order]
        text = selection_prompt(pool.task, "", shown).text
        result = await runtime.fan_out(text, schema=Selection, instructions=INSTRUCTIONS, members=[member])
        require(result.values, f"the judge gave no ballot: {result.members or result.message}")
        choice = dict(zip(("P1", "P2", "P3"), order, strict=True)).get(result.values[0].choice)
        ballots.append(Ballot(judge=member, order=order, choice=choice, reason=""))
    return {int(index): votes for index, votes in count_ballots(ballots).votes.items()}


async def measure(path: Path, member: str, tasks: int) -> Table:
    dice, figures = random.Random(0), []

    async def judge(pool: Pool, triple: list[int]) -> None:
        votes = await votes_for(runtime, member, pool, triple)
        ahead = [index for index in triple if votes.get(index, 0) == max(votes.values(), default=0)]
        chance = mean(pool.patches[index][1] for index in triple)
        figures.append((picked_by_rule(pool, triple, ahead), picked_by_rule(pool, triple, triple), chance))

    async with moot.open_runtime(approve=moot.approve_all) as runtime, trio.open_nursery() as nursery:
        for pool in dice.sample(list(load_pools(path)), tasks):
            triples = combinations(range(len(pool.patches)), 3)
            mixed = [each for each in triples if len({pool.patches[index][1] for index in each}) > 1]
            nursery.start_soon(judge, pool, dice.sample(dice.choice(mixed), 3))
    figures.sort()
    judged, ruled = ([(each[column], each[2]) for each in figures] for column in (0, 1))
    return Table(HEADER, [row("With the judge", judged, TARGET), row("The same triples without", ruled)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", type=Path)
    parser.add_argument("member")
    parser.add_argument("--tasks", type=int, default=60)
    options = parser.parse_args()
    print(trio.run(measure, options.pools, options.member, options.tasks))
