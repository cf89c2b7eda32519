"""Which of Agent, Council and Arena can be used now, and if not, why."""

from collections.abc import Sequence
from typing import Literal

from moot.config.schema import Config
from moot_actors.members import Member
from moot_sandbox.record import Record


class ModeAvailability(Record):
    mode: Literal["agent", "council", "arena"]
    available: bool
    members: int
    """How many would take part, within the mode's cap."""
    reason: str
    remedy: str | None = None


def mode_availability(config: Config, selectable: Sequence[Member]) -> list[ModeAvailability]:
    """Judge each mode by the config and by the members that could be selected."""
    count = len({member.id for member in selectable if member.local or not config.local_only})
    noun = "local model" if config.local_only else "model"
    council, arena = config.modes.council, config.modes.arena
    return [
        _agent(count, noun),
        _ensemble("council", council.enabled, council.max_members, "maxMembers", count, noun),
        _ensemble("arena", arena.enabled, arena.max_contestants, "maxContestants", count, noun),
    ]


def _agent(count: int, noun: str) -> ModeAvailability:
    if count:
        return ModeAvailability(mode="agent", available=True, members=1, reason="one model works on the task")
    return ModeAvailability(
        mode="agent", available=False, members=0, reason=f"no {noun} is connected", remedy=f"connect a {noun}"
    )


def _ensemble(
    mode: Literal["council", "arena"], enabled: bool, cap: int, cap_key: str, count: int, noun: str
) -> ModeAvailability:
    members = min(cap, count)
    obstacles = {}
    if not enabled:
        obstacles["it is turned off"] = f"set modes.{mode}.enabled to true"
    if cap < 2:
        obstacles["its cap is 1"] = f"raise modes.{mode}.{cap_key} to 2 or more"
    if count < 2:
        obstacles[f"it needs two {noun}s, and {'one' if count else 'none'} is connected"] = (
            f"connect another {noun}" if count else f"connect two {noun}s"
        )
    return ModeAvailability(
        mode=mode,
        available=not obstacles,
        members=members,
        reason="; ".join(obstacles)
        or f"up to {members} {'reviewers' if mode == 'council' else 'contestants'}",
        remedy="; ".join(obstacles.values()) or None,
    )
