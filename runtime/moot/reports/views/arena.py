"""What the reports of both kinds of arena say alike."""

from collections.abc import Iterator, Sequence

from moot.reports.document import Block, Bullets, Code, Heading, Mark, Text
from moot.reports.views.common import failed_role, failures, opening, request
from moot_actors.arena.results import ArenaResult, Contestant


def arena_opening(name: str, result: ArenaResult, verdict: Sequence[Block] = ()) -> Iterator[Block]:
    judge = failed_role("judge", result.judge.member, result.judge.error, result)
    yield from opening(
        name,
        result,
        failures(result.contestants) + judge,
        asked=request("Task:", result.task),
        verdict=verdict,
    )


def place(contestant: Contestant, result: ArenaResult) -> Iterator[Block]:
    won: Text = [" · ", Mark("winner", "good")] if contestant.id == result.winner else []
    yield Heading(3, [f"{contestant.rank}. ", Code(contestant.id), won])
    yield Bullets(contestant.reasons)
