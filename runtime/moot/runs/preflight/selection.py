"""Choosing members when none were named: one from each family first."""

from collections.abc import Callable, Sequence

from moot_actors.calls.members import Member

# How many places in the order of preference the best or the worst record is worth.
MOST_PLACES_MOVED = 3


def by_family_first(candidates: Sequence[Member], bias: Callable[[Member], float]) -> list[Member]:
    """All the candidates, best first. `bias`, from -1 to 1, reorders them but never outweighs diversity."""
    preferred = sorted(enumerate(candidates), key=lambda pair: pair[0] - MOST_PLACES_MOVED * bias(pair[1]))
    taken: dict[str, int] = {}
    laps = []
    for _, member in preferred:
        taken[member.family] = taken.get(member.family, 0) + 1
        laps.append((taken[member.family], member))
    return [member for _, member in sorted(laps, key=lambda pair: pair[0])]
