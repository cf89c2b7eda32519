"""How well members have done at each kind of task, as a soft bias for automatic selection."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from pydantic import Field

from moot.state.document import Document, Versioned
from moot.state.writer import Writer
from moot_actors.kernel.results import MemberOutcome, RunResult
from moot_records import Record

if TYPE_CHECKING:
    from moot_actors.arena.results import ArenaResult
    from moot_actors.council.results import CouncilResult

MAX_MEMBERS_PER_KIND = 200
# Each outcome decays the earlier ones, so a tally reflects about the last 20.
FADE = 0.95
# They also decay with time, or a member that had one bad day would never be chosen again.
HALF_LIFE_SECONDS = 14 * 86_400
# As if every member had begun with this many neutral outcomes, so that one result proves little.
PRIOR_RUNS = 4

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Tally(Record):
    """Decayed counts. A run that was answered but not ranked adds to `runs` alone."""

    runs: Amount = 0
    wins: Amount = 0
    placings: Amount = 0
    """For each ranked run, the share of its rivals that the member came ahead of."""
    failures: Amount = 0
    at: Amount = 0
    """Of the latest outcome, in Unix time."""

    def bias(self, now: float) -> float:
        """From -1 to 1; 0 for a member of which nothing is known."""
        weight = self._weight(now)
        merit = (self.wins + self.placings) / 2 - self.failures
        return max(-1.0, min(1.0, weight * merit / (weight * self.runs + PRIOR_RUNS)))

    def then(self, latest: "Tally") -> "Tally":
        weight = FADE * self._weight(latest.at)
        return Tally(
            runs=self.runs * weight + latest.runs,
            wins=self.wins * weight + latest.wins,
            placings=self.placings * weight + latest.placings,
            failures=self.failures * weight + latest.failures,
            at=latest.at,
        )

    def _weight(self, now: float) -> float:
        return float(0.5 ** (max(0.0, now - self.at) / HALF_LIFE_SECONDS))


class MemoryFile(Versioned):
    kinds: dict[str, dict[str, Tally]] = Field(default_factory=dict)
    """By kind of task, then member; least recently updated first."""


class OutcomeMemory:
    """The kinds of task are `review`, `design`, `plan` and `implement`. Nothing here raises."""

    def __init__(self, writer: Writer, folder: Path) -> None:
        self._file = Document(writer, folder / "outcomes.json", MemoryFile)

    def biases(self, kind: str) -> dict[str, float]:
        """By member id, from -1 to 1. A member that is missing counts as 0."""
        now = time.time()
        return {member: tally.bias(now) for member, tally in self._file.read().kinds.get(kind, {}).items()}

    def learn(self, result: RunResult) -> None:
        """Record the outcomes of a finished council or arena."""
        if result.tool == "council":
            council = cast("CouncilResult", result)
            self._record(council.kind, list(_council_outcomes(council, time.time())))
        elif result.tool == "arena" and result.status in ("ok", "no_winner", "incomplete"):
            arena = cast("ArenaResult", result)
            self._record(arena.mode, list(_arena_outcomes(arena, time.time())))

    def _record(self, kind: str, outcomes: list[tuple[str, Tally]]) -> None:
        def change(file: MemoryFile) -> None:
            tallies = file.kinds.setdefault(kind, {})
            for member, outcome in outcomes:
                tallies[member] = tallies.pop(member, Tally()).then(outcome)
            while len(tallies) > MAX_MEMBERS_PER_KIND:
                del tallies[next(iter(tallies))]

        if outcomes:
            self._file.changes.add(change)


def _counts_for_member(outcome: MemberOutcome) -> bool:
    return outcome.status != "cancelled" and outcome.error_kind != "spend_exhausted"


def _council_outcomes(result: "CouncilResult", now: float) -> Iterator[tuple[str, Tally]]:
    for member in filter(_counts_for_member, result.members):
        yield member.id, Tally(runs=1, failures=int(member.status != "ok"), at=now)


def _arena_outcomes(result: "ArenaResult", now: float) -> Iterator[tuple[str, Tally]]:
    field = list(filter(_counts_for_member, result.contestants))
    for place, contestant in enumerate(field):
        failed = contestant.status != "ok" or contestant.verification == "fail"
        beaten = 0 if failed else len(field) - 1 - place
        tally = Tally(
            runs=1,
            wins=int(contestant.id == result.winner),
            placings=beaten / max(1, len(field) - 1),
            failures=int(failed),
            at=now,
        )
        yield contestant.id.partition("#")[0], tally
