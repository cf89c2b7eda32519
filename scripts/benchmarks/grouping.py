"""How well local grouping does on labelled councils.

Each `.jsonl` file in the folder has a case a line: `source`, and `members`, each with an `id` and `findings`.
Findings of one issue share an `issue` label, which is null where no known issue matched.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from benchmarks.harness import Table, require
from moot_actors.council.grouping.local import group_locally
from moot_actors.council.results import Source


@dataclass(frozen=True)
class Case:
    origin: str
    sources: list[Source]
    issues: list[str | None]


@dataclass
class Tally:
    """Counts pairs of findings from different members."""

    councils: int = 0
    same_issue: int = 0
    grouped: int = 0
    rightly_grouped: int = 0
    cpu_ms: float = 0

    @property
    def precision(self) -> float:
        return self.rightly_grouped / max(1, self.grouped)

    @property
    def recall(self) -> float:
        return self.rightly_grouped / max(1, self.same_issue)

    @property
    def f1(self) -> float:
        return 2 * self.rightly_grouped / max(1, self.grouped + self.same_issue)

    def add(self, case: Case) -> None:
        started = time.process_time()
        groups = group_locally(case.sources)
        self.cpu_ms += (time.process_time() - started) * 1000
        self.councils += 1
        group_of = {index: number for number, group in enumerate(groups) for index in group}
        for a, b in combinations(range(len(case.sources)), 2):
            unlabelled = case.issues[a] is None and case.issues[b] is None
            if unlabelled or case.sources[a].member == case.sources[b].member:
                continue
            same, grouped = case.issues[a] == case.issues[b], group_of[a] == group_of[b]
            self.same_issue += same
            self.grouped += grouped
            self.rightly_grouped += same and grouped


def load_cases(folder: Path) -> Iterable[Case]:
    for path in sorted(folder.glob("*.jsonl")):
        for line in filter(bytes.strip, path.read_bytes().splitlines()):
            case = json.loads(line)
            findings = [
                {**finding, "member": member["id"]}
                for member in case["members"]
                for finding in member["findings"]
            ]
            yield Case(
                origin=case["source"],
                sources=[Source.model_validate(finding) for finding in findings],
                issues=[finding["issue"] for finding in findings],
            )


def measure(folder: Path) -> Table:
    """A row for each `source` of cases."""
    tallies: dict[str, Tally] = defaultdict(Tally)
    for case in load_cases(folder):
        tallies[case.origin].add(case)
    require(tallies, f"{folder} has no .jsonl file with cases")
    rows = [
        [
            origin,
            str(tally.councils),
            *(f"{score:.3f}" for score in (tally.precision, tally.recall, tally.f1)),
            f"{tally.cpu_ms / tally.councils:.1f} ms",
        ]
        for origin, tally in tallies.items()
    ]
    return Table(["Cases", "Councils", "Precision", "Recall", "F1", "CPU a council"], rows)
