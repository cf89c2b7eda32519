"""The ledger of implement arenas: whose patches were accepted, and what they cost.

It orders the members of an adaptive arena, and gives the likely cost of a run.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from moot.state.document import Document, Versioned
from moot.state.writer import Writer
from moot_records import Record

if TYPE_CHECKING:
    from moot_actors.arena.results import ArenaResult, Contestant
    from moot_actors.calls.members import Member

MAX_ARENAS = 500
# After this many patches with none accepted, a member goes last however cheap it is.
MAX_FRUITLESS_ENTRIES = 3
# An agent reads far more than it writes, so its input price matters more than the list suggests.
_INPUT_TOKENS_PER_OUTPUT_TOKEN = 10

_Usd = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class PatchCounts(Record):
    """One member's patches. A patch and its repairs count once."""

    entered: int = Field(default=0, ge=0)
    accepted: int = Field(default=0, ge=0)
    unexamined: int = Field(default=0, ge=0)
    """Those that passed their checks and were not examined, mostly because a rival was accepted first."""
    won: int = Field(default=0, ge=0)


class MemberEntry(PatchCounts):
    """A member's part in one arena."""

    usd: _Usd | None = None
    """What it cost as a contestant. Null is unknown."""


class ArenaEntry(Record):
    run_id: str
    members: dict[str, MemberEntry]
    judging_usd: _Usd | None = None
    """What the judge and the examiner cost."""


class PatchLedgerFile(Versioned):
    arenas: list[ArenaEntry] = Field(default_factory=list)
    """Oldest first."""


class PatchSummary(PatchCounts):
    """A member's part in all the recorded arenas."""

    member: str
    usd_per_patch: float | None = None
    """The mean over the arenas in which its cost is known."""
    usd_per_accepted: float | None = None
    """What all its patches cost, divided by the number accepted."""

    @property
    def likely_accepted(self) -> float:
        """Nothing is known about an unexamined patch, so it counts as half."""
        return self.accepted + self.unexamined / 2

    @property
    def acceptance_rate(self) -> float:
        """With no patches, it is a half."""
        return (self.likely_accepted + 1) / (self.entered + 2)


@dataclass(frozen=True)
class PatchHistory:
    arenas: Sequence[ArenaEntry]

    @cached_property
    def by_member(self) -> dict[str, PatchSummary]:
        entries = defaultdict(list)
        for arena in self.arenas:
            for member, entry in arena.members.items():
                entries[member].append(entry)
        return {member: _summary(member, its) for member, its in entries.items()}

    def cheapest_first(self, members: Sequence["Member"]) -> list["Member"]:
        """Order members by their cost for each accepted patch.

        Each is credited with one accepted patch at the cost that its list price suggests. So a new member is
        tried first if it might be the cheapest, and one bad result does not rule a member out.
        """
        guesses = self._costs_by_list_price(members)

        def preference(member: "Member") -> tuple[bool, bool, float, float]:
            record, guess = self._of(member), guesses[member.id]
            is_fruitless = record.entered >= MAX_FRUITLESS_ENTRIES and not record.likely_accepted
            each = guess if record.usd_per_patch is None else record.usd_per_patch
            spent = (each or 0) * record.entered + (guess or each or 0)
            return is_fruitless, each is None, spent / (record.likely_accepted + 1), -record.acceptance_rate

        return sorted(members, key=preference)

    def likely_usd(self, contestants: Sequence["Member"], *, adaptive: bool) -> float | None:
        """Return the likely cost of one arena, or None if the history says too little about these members."""
        if all(self._of(member).usd_per_patch is None for member in contestants):
            return None
        guesses, costs = self._costs_by_list_price(contestants), []
        for member in contestants:
            known = self._of(member).usd_per_patch
            if (cost := guesses[member.id] if known is None else known) is None:
                return None
            costs.append(cost)
        ids = {member.id for member in contestants}
        judging = [
            arena.judging_usd
            for arena in self.arenas
            if arena.judging_usd is not None and not ids.isdisjoint(arena.members)
        ]
        others_join = 1 - self._of(contestants[0]).acceptance_rate if adaptive else 1
        return costs[0] + others_join * sum(costs[1:]) + fmean(judging or [0])

    def _of(self, member: "Member") -> PatchSummary:
        return self.by_member.get(member.id) or PatchSummary(member=member.id)

    def _costs_by_list_price(self, members: Sequence["Member"]) -> dict[str, float | None]:
        """Guess what a patch costs from the list price, scaled by what the others' patches have cost."""
        prices = {
            member.id: float(member.price.input * _INPUT_TOKENS_PER_OUTPUT_TOKEN + member.price.output)
            for member in members
            if member.price
        }
        scales = []
        for member in members:
            if (usd := self._of(member).usd_per_patch) and prices.get(member.id):
                scales.append(usd / prices[member.id])
        scale = fmean(scales or [1])
        return {member.id: prices[member.id] * scale if member.price else None for member in members}


class PatchLedger:
    """Holds ids, counts and amounts only. Nothing here raises."""

    def __init__(self, writer: Writer, folder: Path) -> None:
        self._file = Document(writer, folder / "patches.json", PatchLedgerFile)

    def history(self) -> PatchHistory:
        return PatchHistory(self._file.read().arenas)

    async def flush(self) -> None:
        await self._file.changes.flush()

    def add(
        self, result: "ArenaResult", usd_of: Callable[[str], float | None], judging_usd: float | None
    ) -> None:
        """Record an arena that was decided. `usd_of` gives a member's cost as a contestant."""
        if result.status not in ("ok", "no_winner") or not result.contestants:
            return
        seats = defaultdict(list)
        for contestant in result.contestants:
            seats[contestant.id.partition("#")[0]].append(contestant)
        members = {member: _entry(its, result.winner, usd_of(member)) for member, its in seats.items()}
        arena = ArenaEntry(run_id=result.run_id, members=members, judging_usd=judging_usd)

        def change(file: PatchLedgerFile) -> None:
            others = [each for each in file.arenas if each.run_id != arena.run_id]
            file.arenas[:] = [*others, arena][-MAX_ARENAS:]

        self._file.changes.add(change)


def _entry(seats: Sequence["Contestant"], winner: str | None, usd: float | None) -> MemberEntry:
    return MemberEntry(
        entered=len(seats),
        accepted=sum(seat.decision == "accepted" for seat in seats),
        unexamined=sum(seat.decision == "needs_review" and seat.examination is None for seat in seats),
        won=sum(seat.id == winner for seat in seats),
        usd=usd,
    )


def _summary(member: str, entries: Sequence[MemberEntry]) -> PatchSummary:
    counts = {name: sum(getattr(entry, name) for entry in entries) for name in PatchCounts.model_fields}
    priced = sum(entry.entered for entry in entries if entry.usd is not None)
    if not priced:
        return PatchSummary(member=member, **counts)
    each = sum(entry.usd or 0 for entry in entries) / priced
    per_accepted = each * counts["entered"] / counts["accepted"] if counts["accepted"] else None
    return PatchSummary(member=member, **counts, usd_per_patch=each, usd_per_accepted=per_accepted)
