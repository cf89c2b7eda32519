"""The order of an arena's candidates: verification first, then score, then diversity."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from moot_actors.arena.results import Strategy
from moot_actors.verdict.evidence import Verification

NEAR_DUPLICATE = 0.8
# Under one point in all, so that agreement cannot overturn a better score.
AGREEMENT_BONUS = 0.3
MAX_AGREEMENT_BONUS = 0.9


@dataclass(frozen=True)
class Adjustments:
    """In points of a score that runs from 0 to 40."""

    novel: float
    duplicate: float
    crowded: float = 0
    """For having a near-duplicate at all, which is how an original one comes first."""
    rewards_agreement: bool = False


ADJUSTMENTS: dict[Strategy, Adjustments] = {
    "verify_first": Adjustments(novel=0, duplicate=-1.5),
    "diversity": Adjustments(novel=2, duplicate=-8, crowded=-4),
    "hybrid_score": Adjustments(novel=2, duplicate=-8, rewards_agreement=True),
}


@dataclass(frozen=True, kw_only=True)
class Candidate:
    id: str
    verification: Verification
    finished: bool = True
    """False for one that did not complete or changed nothing, which ranks below every other failure."""
    merit: tuple[int, ...] = ()
    """Measured facts that decide before the score, and that no strategy adjusts. More is better."""
    score: float = 0
    """From 0 to 40."""
    fingerprint: frozenset[str] = frozenset()

    @property
    def standing(self) -> tuple[int, bool, tuple[int, ...]]:
        return -get_args(Verification).index(self.verification), self.finished, self.merit


@dataclass(frozen=True)
class Placing:
    id: str
    rank: int
    reasons: tuple[str, ...]
    """What the strategy did to it, and any tie."""


def similarity(a: frozenset[str], b: frozenset[str]) -> float:
    return len(a & b) / len(a | b) if a and b else 0.0


def near_duplicates(a: frozenset[str], b: frozenset[str]) -> bool:
    return similarity(a, b) >= NEAR_DUPLICATE


def rank(candidates: Iterable[Candidate], strategy: Strategy) -> list[Placing]:
    """Best first. The order in which candidates are given plays no part."""
    everyone = sorted(candidates, key=lambda candidate: candidate.id)
    waiting = list(everyone)
    placed: list[Candidate] = []
    placings: list[Placing] = []
    while waiting:
        bids = {c.id: _adjusted(c, placed, everyone, ADJUSTMENTS[strategy]) for c in waiting}
        keys = {c.id: (c.standing, bids[c.id][0], -_likeness(c, placed)) for c in waiting}
        best = max(waiting, key=lambda candidate: keys[candidate.id])
        waiting.remove(best)
        reasons = bids[best.id][1]
        if best.finished and (tied := [c.id for c in waiting if keys[c.id] == keys[best.id]]):
            reasons.append(f"tied with {', '.join(tied)}; placed first only by name")
        placed.append(best)
        placings.append(Placing(best.id, len(placed), tuple(reasons)))
    return placings


def _likeness(candidate: Candidate, others: Sequence[Candidate]) -> float:
    return max((similarity(candidate.fingerprint, other.fingerprint) for other in others), default=0.0)


def _adjusted(
    candidate: Candidate, placed: Sequence[Candidate], everyone: Sequence[Candidate], adjustments: Adjustments
) -> tuple[float, list[str]]:
    changes: list[tuple[float, str]] = []
    peers = (c for c in everyone if c is not candidate and c.verification == candidate.verification)
    alike = [c for c in peers if near_duplicates(c.fingerprint, candidate.fingerprint)]
    if twin := next((c for c in placed if c in alike), None):
        changes.append((adjustments.duplicate, f"near-duplicate of {twin.id}"))
    elif placed and candidate.fingerprint and adjustments.novel:
        changes.append((adjustments.novel, "unlike those placed above it"))
    if alike and not twin and adjustments.crowded:
        changes.append((adjustments.crowded, f"much like {', '.join(c.id for c in alike)}"))
    if alike and adjustments.rewards_agreement:
        bonus = min(AGREEMENT_BONUS * len(alike), MAX_AGREEMENT_BONUS)
        changes.append((bonus, f"agrees with {', '.join(c.id for c in alike)}"))
    score = round(candidate.score + sum(points for points, _ in changes), 6)
    return score, [f"{why} ({points:+g})" for points, why in changes]
