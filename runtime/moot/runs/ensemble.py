"""The gates that councils, arenas and plain fan-out have in common."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from moot.evidence.summary import EvidenceSummary, list_left_out
from moot.providers.catalog import NotConnected
from moot.providers.charges import cost_is_bounded
from moot.requests import ArenaRequest, CampaignRequest, CouncilRequest, FanOutRequest
from moot.runs.job import Job
from moot.runs.preflight.admission import admit, explain_excess, explain_rejection, reject
from moot.runs.preflight.refusal import Refused
from moot.runs.preflight.selection import by_family_first
from moot_actors.calls.budget import Headroom, Pricing, Workload, fit_budget
from moot_actors.calls.members import Member, Seat, Timeout
from moot_actors.kernel.results import ContextAdmission, RunPlan
from moot_sandbox.errors import SandboxUnavailable

R = TypeVar("R", bound=CouncilRequest | ArenaRequest | CampaignRequest | FanOutRequest)

_NO_EVIDENCE = EvidenceSummary.model_construct()


class EnsembleJob(Job[R]):
    admission: ContextAdmission | None = None
    headroom: Headroom
    """Set by `within_budget`."""

    async def gather(self) -> None:
        if self.request.lacks_evidence:
            from moot.runs.gathering import with_evidence

            self.request = await with_evidence(self.request, self.services)

    def own_fields(self) -> dict[str, object]:
        return {"context_admission": self.admission, "prompt_budget": self.run.prompts.record}

    @property
    def max_context(self) -> int:
        return self.request.max_context or self.config.modes.max_context_chars

    @property
    def evidence(self) -> EvidenceSummary:
        return self.request.evidence or _NO_EVIDENCE

    def admit_context(self, parts: int = 1) -> None:
        evidence, limit = self.evidence, self.max_context * parts
        can_split = self.request.tool == "council" and parts == 1
        self.run.secrets.record(evidence.withheld)
        # A council's result has a field for them.
        if evidence.left_out and self.request.tool != "council":
            self.run.note(f"Left out of the context: {list_left_out(evidence.left_out)}.")
        for note in evidence.notes:
            self.run.note(note)
        if evidence.excess:
            self.admission = reject(evidence.excess, limit)
            raise Refused("context_rejected", explain_excess(evidence.excess, limit, can_split))
        self.admission = admit(self.request.context, limit)
        if self.admission.status == "rejected":
            raise Refused(
                "context_rejected", explain_rejection(self.request.context, self.admission, can_split)
            )

    async def candidates(self, kind: str) -> list[Member]:
        """Return the named members in their order, else all that suit this kind of task, best first."""
        return await self.named(self.request.members) if self.request.members else await self.selectable(kind)

    async def named(self, names: Sequence[str]) -> list[Member]:
        """Return those of these members that can take part, with a note on each that cannot."""
        catalog = await self.trusted_catalog()
        named: dict[str, Member] = {}
        for name in names:
            try:
                member = self.attached.members.get(name) or await catalog.named(name)
            except NotConnected as reason:
                self.run.note(f"{name} was left out: {reason}")
                continue
            if member.id in named:
                self.run.note(f"{member.id} was named more than once, and counts once.")
            named[member.id] = member
        return [member for member in named.values() if self._is_allowed(member)]

    async def selectable(self, kind: str) -> list[Member]:
        catalog = await self.trusted_catalog()
        biases = self.services.state.memory.biases(kind)
        allowed: list[Member] = []
        for provider in await catalog.providers():
            if provider.configured and not provider.members:
                self.run.note(f"Provider {provider.id} was left out: {provider.reason}. {provider.remedy}")
            allowed += filter(self._is_allowed, provider.members)
        if self.config.modes.default == "local":  # Only a member that was named may be in the cloud.
            allowed = [member for member in allowed if member.local]
        return by_family_first(allowed, lambda member: biases.get(member.id, 0))

    def _is_allowed(self, member: Member) -> bool:
        if self.local_only and not member.local:
            self.run.note(f"{member.id} was left out: it is not local, and this run is local-only.")
            return False
        if self.caps.any and not cost_is_bounded(member):
            self.run.note(
                f"{member.id} was left out: its cost cannot be bounded under a spend cap. "
                "Set the model's cost; for a program, only 0 will do."
            )
            return False
        return True

    def within_cap(self, members: Sequence[Member], cap: int, key: str) -> list[Member]:
        if self.request.members and len(members) > cap:
            cut = ", ".join(member.id for member in members[cap:])
            self.run.note(f"The list was cut to the cap of {cap} ({key}), leaving out {cut}.")
        return list(members[:cap])

    @property
    def pricing(self) -> Pricing:
        return Pricing(self.config.modes.budget.estimated_usd_per_member, self.run.prompts.limits)

    def within_budget(self, members: Sequence[Member], workload: Workload, fewest: int = 2) -> list[Member]:
        cap = self.config.modes.budget.max_estimated_usd
        self.headroom = self.run.headroom = Headroom(self.pricing)
        if cap is None:
            return list(members)
        decision = fit_budget(members, cap, lambda some: self.pricing.of_run(some, workload), fewest)
        if decision.refusal:
            raise Refused("budget_rejected", decision.refusal)
        for note in decision.notes:
            self.run.note(note)
        self.headroom.usd = cap - (self.pricing.of_run(decision.kept, workload) or 0)
        return decision.kept

    async def require_two(self, members: Sequence[Member], cap: int, key: str, hint: str = "") -> None:
        if len(members) >= 2:
            return
        if cap < 2:
            raise Refused("insufficient_members", f"It takes two members, and {key} is {cap}.")
        found = f"only {members[0].id} is" if members else "none is"
        catalog = await self.trusted_catalog()
        if self.request.members:
            ways = "Name each with an -m of its own. `moot doctor` lists them."
        else:
            ways = await catalog.ways_to_two_members() + "\n`moot doctor` shows what was found."
        local = " local" if self.local_only else ""
        if self.caps.any:
            hint += "Under a spend cap, only models with a known cost count. "
        raise Refused(
            "insufficient_members", f"It takes two{local} members, and {found} available. {hint}{ways}"
        )

    async def disclose_unconfined_programs(self, seats: Sequence[Seat]) -> None:
        """A member that is a program runs in a sandbox where one starts, and otherwise all the same."""
        if programs := [seat.id for seat in seats if seat.member.command]:
            from moot_sandbox.confinement.mechanisms import choose_mechanism

            try:
                confined = (await choose_mechanism(self.config.isolation.mode)).confines
            except SandboxUnavailable:
                confined = False
            if not confined:
                self.run.note(f"No sandbox confines the programs of {', '.join(programs)}.")

    def require_room(self, prompt_bytes: int, members: Sequence[Member]) -> None:
        if problem := self.run.prompts.problem(prompt_bytes, members):
            less = "Send less" + (" or use --split" if self.request.tool == "council" else "")
            ways = [less] if self.request.context else []
            if prompt_bytes > self.run.prompts.limits.max_bytes:
                ways.append("raise modes.maxPromptBytes")
            else:
                ways.append("use a larger window, or raise modes.bytesPerToken (3 suits English and code)")
            remedy = "; or ".join(ways)
            raise Refused(
                "context_rejected", f"The prompt does not fit: {problem}. {remedy[0].upper()}{remedy[1:]}."
            )

    def plan(
        self,
        seats: Sequence[Seat],
        workload: Workload,
        spares: Sequence[Seat] = (),
        judges: Sequence[Seat] = (),
    ) -> RunPlan:
        members = [seat.member for seat in seats]
        self.backlog_slot = self.services.gates.backlog_slot(members)
        anyone = [*members, *(seat.member for seat in (*spares, *judges))]
        estimate = self.pricing.of_run(members, workload)
        return RunPlan(
            members=[seat.id for seat in seats],
            standby=[seat.id for seat in spares],
            judges=[seat.id for seat in judges],
            families=list(dict.fromkeys(member.family for member in members)),
            hosts=list(dict.fromkeys(member.host for member in anyone)),
            commands=list(dict.fromkeys(shlex.join(member.command) for member in anyone if member.command)),
            max_calls=workload.calls(len(seats)),
            estimated_usd=None if estimate is None else float(estimate),
        )


def seated(members: Sequence[Member], timeout: Callable[[Member], Timeout]) -> list[Seat]:
    """A member that appears again gets `#2` and so on."""
    taken: Counter[str] = Counter()
    seats = []
    for member in members:
        taken[member.id] += 1
        suffix = f"#{taken[member.id]}" if taken[member.id] > 1 else ""
        seats.append(Seat(member.id + suffix, member, timeout(member)))
    return seats
