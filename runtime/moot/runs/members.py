"""Choose the members of a run, and give each a seat with its timeout."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from moot.config.schema import ModesConfig
from moot.errors import Refused
from moot.providers.catalog import NotConnected
from moot.providers.charges import cost_is_bounded
from moot.runs.job import Job
from moot_actors.calls.members import Member, Seat, Timeout

# How far the best or the worst track record moves a member in the order of preference.
MAX_PLACES_MOVED = 3


class Roster:
    """The members that a job can use. Each one that is left out gets a note on the run."""

    def __init__(self, job: Job[Any]) -> None:
        self.job = job

    async def candidates(self, kind: str) -> list[Member]:
        """Return the named members in their order, else all that suit this kind of task, best first."""
        if names := self.job.request.members:
            return await self.named(names)
        return await self.selectable(kind)

    async def named(self, names: Sequence[str]) -> list[Member]:
        """Return those of these members that can take part, with a note on each that cannot."""
        catalog = await self.job.trusted_catalog()
        named: dict[str, Member] = {}
        for name in names:
            try:
                member = self.job.attached.own.models.get(name) or await catalog.named(name)
            except NotConnected as reason:
                self.job.run.note(f"{name} was left out: {reason}")
                continue
            if member.id in named:
                self.job.run.note(f"{member.id} was named more than once, and counts once.")
            named[member.id] = member
        return [member for member in named.values() if self.is_allowed(member)]

    async def selectable(self, kind: str) -> list[Member]:
        catalog = await self.job.trusted_catalog()
        biases = self.job.services.state.memory.biases(kind)
        allowed: list[Member] = []
        for provider in await catalog.providers():
            if provider.configured and not provider.members:
                self.job.run.note(
                    f"Provider {provider.id} was left out: {provider.reason}. {provider.remedy}"
                )
            allowed += filter(self.is_allowed, provider.members)
        if self.job.config.modes.default == "local":  # Only a member that was named may be in the cloud.
            allowed = [member for member in allowed if member.local]
        return by_family_first(allowed, lambda member: biases.get(member.id, 0))

    def is_allowed(self, member: Member) -> bool:
        if self.job.local_only and not member.local:
            self.job.run.note(f"{member.id} was left out: it is not local, and this run is local-only.")
            return False
        if self.job.caps.any and not cost_is_bounded(member):
            self.job.run.note(
                f"{member.id} was left out: its cost cannot be bounded under a spend cap. "
                "Set the model's cost. For an agent program, it must be 0."
            )
            return False
        return True

    def within_cap(self, members: Sequence[Member], cap: int, key: str) -> list[Member]:
        if self.job.request.members and len(members) > cap:
            cut = ", ".join(member.id for member in members[cap:])
            self.job.run.note(f"The list was cut to the cap of {cap} ({key}), leaving out {cut}.")
        return list(members[:cap])

    async def require_two(self, members: Sequence[Member], cap: int, key: str, hint: str = "") -> None:
        if len(members) >= 2:
            return
        if cap < 2:
            raise Refused("insufficient_members", f"At least two members are needed, and {key} is {cap}.")
        found = f"only {members[0].id} is" if members else "none is"
        catalog = await self.job.trusted_catalog()
        if self.job.request.members:
            ways = "Name each one with its own -m. `moot doctor` lists them."
        else:
            ways = await catalog.ways_to_two_members() + "\n`moot doctor` shows what was found."
        local = " local" if self.job.local_only else ""
        if self.job.caps.any:
            hint += "Under a spend cap, only models with a known cost count. "
        raise Refused(
            "insufficient_members",
            f"At least two{local} members are needed, and {found} available. {hint}{ways}",
        )


def by_family_first(candidates: Sequence[Member], bias: Callable[[Member], float]) -> list[Member]:
    """Sort the candidates so that every model family appears once before any appears twice.

    `bias`, from -1 to 1, is a member's track record. It only reorders members within that rule.
    """
    preferred = sorted(enumerate(candidates), key=lambda pair: pair[0] - MAX_PLACES_MOVED * bias(pair[1]))
    seen: Counter[str] = Counter()
    ranked = []
    for _, member in preferred:
        seen[member.family] += 1
        ranked.append((seen[member.family], member))
    return [member for _, member in sorted(ranked, key=lambda pair: pair[0])]


def seated(members: Sequence[Member], timeout: Callable[[Member], Timeout]) -> list[Seat]:
    """Give each member a seat. A member that appears again gets the suffix `#2`, and so on."""
    taken: Counter[str] = Counter()
    seats = []
    for member in members:
        taken[member.id] += 1
        suffix = f"#{taken[member.id]}" if taken[member.id] > 1 else ""
        seats.append(Seat(member.id + suffix, member, timeout(member)))
    return seats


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
