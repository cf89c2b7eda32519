"""The score that orders patches which neither the checks nor a judge could tell apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from moot_actors.arena.implement.patches.agreement import agreements
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.patches.risk import assess_risk
from moot_actors.arena.results import Strategy

MOST_POINTS = 40

_NEUTRAL = 20
# From holding none of what the patches share to holding all of it.
_AGREEMENT_POINTS: Mapping[Strategy, float] = {"verify_first": 20, "hybrid_score": 10, "diversity": -20}
_REPLACED_POINTS = 0.05
_RECORD_POINTS = 10


@dataclass(frozen=True)
class Score:
    points: float
    """From 0 to `MOST_POINTS`."""
    risk: float
    reasons: Sequence[str]


def score_patches(
    patches: Mapping[str, Patch], task: str, strategy: Strategy, records: Mapping[str, float]
) -> dict[str, Score]:
    """Score passing patches against each other. `records` are their authors' past outcomes, from -1 to 1."""
    agreed = agreements({author: patch.footprint for author, patch in patches.items()})
    weight, scores = _AGREEMENT_POINTS[strategy], {}
    for author, patch in patches.items():
        risk = assess_risk(patch, [other for name, other in patches.items() if name != author], task)
        agreement, record = agreed[author], _RECORD_POINTS * records.get(author, 0)
        # Under `diversity` too, so that the most original patch is not simply the emptiest.
        points = weight * (agreement.covered - 0.5) + _REPLACED_POINTS * agreement.replaced
        reasons = [
            *[f"holds {agreement.covered:.0%} of what two or more patches agree on ({points:+.3g})"]
            * (len(patches) > 1),
            *[f"its member's past outcomes ({record:+.2f})"] * bool(round(record, 2)),
            *risk.reasons,
        ]
        total = min(max(_NEUTRAL + points + record - risk.value, 0), MOST_POINTS)
        scores[author] = Score(round(total, 3), risk.value, reasons)
    return scores
