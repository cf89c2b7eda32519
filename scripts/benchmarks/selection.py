"""How often the rule that stands in for a judge picks a right patch from labelled pools.

A `.jsonl` file has a task a line: `task`, `repo`, and `candidates`, each with a unified diff as `patch` and
whether it `resolved` the task. Only hunks are needed.
"""

import json
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import mean

from benchmarks.harness import Table, against, require
from moot_actors.arena.implement.patches.agreement import footprint
from moot_actors.arena.implement.patches.describing import Effect
from moot_actors.arena.implement.patches.gaming import gaming_flags
from moot_actors.arena.implement.patches.hunks import FileDiff, read_diff
from moot_actors.arena.implement.patches.patch import ChangedFile, Patch
from moot_actors.arena.implement.patches.scoring import score_patches
from moot_sandbox.checks.paths import is_test
from moot_sandbox.syntax.parsing import is_code, is_prose

TARGET = 0.15
MAX_FALSE_ALARMS = 0.02
RESAMPLES = 2_000
MIN_TASKS = 10
HEADER = ["", "Tasks", "A random pick", "Moot's pick", "Gap closed (95% interval)"]


@dataclass(frozen=True)
class Pool:
    repo: str
    task: str
    patches: list[tuple[Patch, bool]]
    """Each with whether it resolved the task."""
    diffs: list[str]


def load_pools(path: Path) -> Iterator[Pool]:
    for file in sorted(path.glob("*.jsonl")) if path.is_dir() else [path]:
        for line in filter(bytes.strip, file.read_bytes().splitlines()):
            pool = json.loads(line)
            diffs = [read_diff(candidate["patch"]) for candidate in pool["candidates"]]
            # The projects' own tests are not available, so the task and all the candidates' tests stand in.
            tests = [pool["task"], *("\n".join(f.texts("+ ")) for d in diffs for f in d if is_test(f.path))]
            labels = (candidate["resolved"] for candidate in pool["candidates"])
            patches = [(_patch(diff, tests), label) for diff, label in zip(diffs, labels, strict=True)]
            yield Pool(pool.get("repo", ""), pool["task"], patches, [c["patch"] for c in pool["candidates"]])


def _patch(diff: list[FileDiff], tests: list[str]) -> Patch:
    files = [
        ChangedFile(path=f.path, role="test" if is_test(f.path) else "source", new=f.new, effect=_effect(f))
        for f in diff
    ]
    code = [f for f, file in zip(diff, files, strict=True) if (file.role, file.effect) == ("source", "code")]
    flags = gaming_flags((file for file in code if is_code(file.path)), lambda: tests)
    return Patch(commit="", branch="", files=files, footprint=footprint(code), flags=flags)


def _effect(file: FileDiff) -> Effect:
    """An arena works this out from whole files, which the pools do not have."""
    if is_prose(file.path) or not footprint([file]).lines:
        return "none"
    return "stray" if file.new and "/" not in file.path else "code"


def picked_by_rule(pool: Pool, triple: Sequence[int], among: Sequence[int]) -> float:
    """Return whether the rule's pick from `among` is right. A tie earns the mean label of those tied."""
    patches = {str(index): pool.patches[index][0] for index in triple}
    scores = score_patches(patches, pool.task, "verify_first", {})
    keys = {
        int(name): (patch.changes_code, not patch.flags, scores[name].points)
        for name, patch in patches.items()
        if int(name) in among
    }
    return mean(pool.patches[index][1] for index in among if keys[index] == max(keys.values()))


def _picked_and_random(pool: Pool) -> tuple[float, float] | None:
    """Average over the triples of mixed outcome."""
    picked, chance = [], []
    for triple in combinations(range(len(pool.patches)), 3):
        if len(set(labels := [pool.patches[index][1] for index in triple])) > 1:
            picked.append(picked_by_rule(pool, triple, triple))
            chance.append(mean(labels))
    return (mean(picked), mean(chance)) if picked else None


def _gap_closed(tasks: Sequence[tuple[float, float]]) -> float:
    picked, chance = (sum(column) / len(tasks) for column in zip(*tasks, strict=True))
    return (picked - chance) / (1 - chance)


def row(name: str, tasks: Sequence[tuple[float, float]], target: float = -1) -> list[str]:
    draws = random.Random(0)
    again = sorted(_gap_closed(draws.choices(tasks, k=len(tasks))) for _ in range(RESAMPLES))
    low, high, gap = again[RESAMPLES // 40], again[-RESAMPLES // 40], _gap_closed(tasks)
    picked, chance = (f"{mean(column):.1%}" for column in zip(*tasks, strict=True))
    return [
        name,
        str(len(tasks)),
        chance,
        picked,
        against(f"{gap:+.1%} ({low:+.0%}, {high:+.0%})", gap >= target),
    ]


def measure(path: Path) -> Table:
    """A row for all tasks, one for each repository that has enough, and one for the flags."""
    pools = list(load_pools(path))
    by_repo = defaultdict(list)
    for pool in pools:
        if figures := _picked_and_random(pool):
            by_repo[pool.repo].append(figures)
    require(by_repo, f"{path} has no pool with three patches of mixed outcome")
    rows = [row("All", [task for tasks in by_repo.values() for task in tasks], TARGET)]
    rows += [row(repo, tasks) for repo, tasks in sorted(by_repo.items()) if len(tasks) >= MIN_TASKS]
    if few := [task for tasks in by_repo.values() if len(tasks) < MIN_TASKS for task in tasks]:
        rows.append(row("The other repositories", few))
    right = [patch for pool in pools for patch, resolved in pool.patches if resolved]
    alarms = sum(bool(patch.flags) for patch in right)
    flagged = against(f"{alarms} of {len(right)}", alarms < MAX_FALSE_ALARMS * len(right))
    rows.append(["Right patches flagged as gaming", "", "", "", flagged])
    return Table(HEADER, rows)
