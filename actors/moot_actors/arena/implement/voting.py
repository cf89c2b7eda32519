"""From the judges' ballots to a ruling. A patch's position in the prompt can never decide."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from moot_actors.arena.results import Ballot

MOST_ORDERS = 3


@dataclass(frozen=True)
class Ruling:
    """This is what the ballots come to. The default stands for no judge."""

    votes: Mapping[str, int] = field(default_factory=dict)
    """Of the patches that were chosen in more than one position."""
    choice: str | None = None
    none_does_the_task: bool = False
    justified: frozenset[str] = frozenset()
    rejected: frozenset[str] = frozenset()
    """Those whose changes to old tests most ballots did not find justified."""
    ballots: int = 0


def orders(authors: Sequence[str]) -> list[list[str]]:
    """Return rotations in which no patch has the same position twice."""
    count = min(len(authors), MOST_ORDERS)
    shifts = (number * len(authors) // count for number in range(count))
    return [[*authors[shift:], *authors[:shift]] for shift in shifts]


def count_ballots(ballots: Sequence[Ballot]) -> Ruling:
    """Count at least one ballot. All are on the same patches."""
    authors, half = ballots[0].order, len(ballots) / 2
    chosen = Counter(ballot.choice for ballot in ballots)
    positions = {author: {b.order.index(author) for b in ballots if b.choice == author} for author in authors}
    votes = {author: chosen[author] for author in authors if len(positions[author]) >= min(2, len(authors))}
    ahead = [
        author for author in votes if all(votes[author] > n for other, n in chosen.items() if other != author)
    ]
    backing = Counter(author for ballot in ballots for author in set(ballot.justified_test_changes))
    return Ruling(
        votes=votes,
        choice=ahead[0] if ahead else None,
        none_does_the_task=chosen[None] > half,
        justified=frozenset(author for author in authors if backing[author] > half),
        rejected=frozenset(author for author in authors if backing[author] < half),
        ballots=len(ballots),
    )


def is_settled(ballots: Sequence[Ballot]) -> bool:
    """Tell whether a further order could change nothing that matters."""
    ruling = count_ballots(ballots)
    is_clear = ruling.none_does_the_task or ruling.votes.get(ruling.choice or "", 0) > len(ballots) / 2
    return is_clear and len(ruling.justified | ruling.rejected) == len(ballots[0].order)
