"""Each member's deadline, and the config key that it comes from."""

from collections.abc import Mapping

from moot.config.schema import ModesConfig
from moot_actors.calls.members import Member, Timeout


def council_timeout(member: Member, modes: ModesConfig) -> Timeout:
    council = modes.council
    base = Timeout(council.timeout_ms, "modes.council.timeoutMs")
    return _inherited(member, modes) or _scaled(member, base, council.reasoning_timeout_scale)


def plan_timeout(member: Member, modes: ModesConfig) -> Timeout:
    base = Timeout(modes.arena.timeout_ms, "modes.arena.timeoutMs")
    return _own(member, modes) or _inherited(member, modes) or _scaled(member, base, _arena_scale(modes))


def implement_timeout(member: Member, modes: ModesConfig) -> Timeout:
    base = Timeout(modes.arena.implement_timeout_ms, "modes.arena.implementTimeoutMs")
    usual, inherited = _scaled(member, base, _arena_scale(modes)), _inherited(member, modes)
    # The council's override was chosen for a review, which is much less work, so it never shortens this.
    return _own(member, modes) or (inherited if inherited and inherited.ms > usual.ms else usual)


def _own(member: Member, modes: ModesConfig) -> Timeout | None:
    return _override(member, modes.arena.member_timeout_ms, "arena")


def _inherited(member: Member, modes: ModesConfig) -> Timeout | None:
    return _override(member, modes.council.member_timeout_ms, "council")


def _override(member: Member, overrides: Mapping[str, int], mode: str) -> Timeout | None:
    for name in (member.id, member.provider):
        if name in overrides:
            return Timeout(overrides[name], f'modes.{mode}.memberTimeoutMs["{name}"]')
    return None


def _arena_scale(modes: ModesConfig) -> float:
    return modes.arena.reasoning_timeout_scale or modes.council.reasoning_timeout_scale


def _scaled(member: Member, base: Timeout, scale: float) -> Timeout:
    if not member.reasoning:
        return base
    return Timeout(round(base.ms * scale), f"{base.key} or reasoningTimeoutScale")
