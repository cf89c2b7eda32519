"""How each member has done, from the ledger's lines."""

import math
from collections import Counter, defaultdict
from datetime import datetime
from decimal import Decimal
from typing import Literal

from moot.state.ledger import LedgerContent, LedgerLine
from moot.state.patch_ledger import PatchHistory, PatchSummary
from moot_records import Record


class MemberSummary(Record):
    member: str
    calls: int
    """Generations, so each retry counts."""
    outcomes: dict[str, int]
    success_rate: float | None
    """From 0 to 1, of the calls that were not cancelled."""
    median_ms: int | None
    """Of the calls that succeeded, since errors come fast and would lower it."""
    p95_ms: int | None
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    """Null if the cost of any call is unknown."""
    known_usd: float


class LedgerSummary(Record):
    version: Literal[1] = 1
    since: datetime | None
    """The time of the oldest line."""
    unreadable_lines: int
    members: list[MemberSummary]
    """The most called first."""
    arenas: int = 0
    """The number of implement arenas behind `patches`."""
    patches: list[PatchSummary] = []
    """The member with the most wins first."""


def summarise(content: LedgerContent, history: PatchHistory) -> LedgerSummary:
    by_member = defaultdict(list)
    for line in content.lines:
        by_member[line.member].append(line)
    members = [_of_member(member, lines) for member, lines in by_member.items()]
    return LedgerSummary(
        since=min((line.time for line in content.lines), default=None),
        unreadable_lines=content.unreadable,
        members=sorted(members, key=lambda member: (-member.calls, member.member)),
        arenas=len(history.arenas),
        patches=sorted(history.by_member.values(), key=lambda each: (-each.won, each.member)),
    )


def _of_member(member: str, lines: list[LedgerLine]) -> MemberSummary:
    outcomes = Counter(line.outcome for line in lines)
    ended = len(lines) - outcomes["cancelled"]
    durations = sorted(line.duration_ms for line in lines if line.outcome == "ok")
    costs = [Decimal(str(line.cost_usd)) for line in lines if line.cost_usd is not None]
    known = float(sum(costs))
    return MemberSummary(
        member=member,
        calls=len(lines),
        outcomes=dict(outcomes.most_common()),
        success_rate=outcomes["ok"] / ended if ended else None,
        median_ms=_percentile(durations, 50),
        p95_ms=_percentile(durations, 95),
        input_tokens=sum(line.input_tokens or 0 for line in lines),
        output_tokens=sum(line.output_tokens or 0 for line in lines),
        cost_usd=known if len(costs) == len(lines) else None,
        known_usd=known,
    )


def _percentile(ordered: list[int], percent: int) -> int | None:
    return ordered[math.ceil(len(ordered) * percent / 100) - 1] if ordered else None
