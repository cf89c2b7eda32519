"""The preflight of a fan-out, and of `moot doctor --probe`, which is a fan-out with a fixed prompt."""

import re

from pydantic import BaseModel

from moot.errors import Refused
from moot.requests import FanOutRequest
from moot.runs import preflight
from moot.runs.job import Job
from moot.runs.members import Roster, council_timeout, seated
from moot_actors.calls.budget import Workload
from moot_actors.calls.members import Member, Timeout
from moot_actors.calls.prompts import Prompt, fenced
from moot_actors.council.tiers import quorum
from moot_actors.fan_out.coordinator import FanOut, FanOutResult
from moot_actors.fan_out.probe import PROMPT, Probe, ProbeResult
from moot_actors.kernel.results import RunPlan, Status

PROBE_TIMEOUT_MS = 30_000


class FanOutJob(Job[FanOutRequest]):
    async def prepare(self) -> RunPlan:
        request, schema = self.request, self.attached.own.schema
        assert schema
        self._prompt = Prompt(
            name=re.sub(r"[^A-Za-z0-9_-]", "_", schema.__name__)[:64],
            reply=schema,
            instructions=request.instructions,
            text=request.prompt + (f"\n\n{fenced('CONTEXT', request.context)}" if request.context else ""),
        )
        self._explore = None
        if self.attached.own.tools:
            from moot.modes.fan_out.with_tools import exploring

            self._explore = exploring(self, self._prompt)
        preflight.admit_context(self)
        members = await Roster(self).candidates("review")
        if not request.members:
            members = members[: self.config.modes.council.max_members]
        self._quorum = request.quorum or max(1, min(len(members), quorum(len(members))))
        workload = Workload(per_member=(self._prompt.size,) * 2)
        members = preflight.within_budget(self, members, workload, fewest=self._quorum)
        if len(members) < self._quorum:
            raise Refused(
                "insufficient_members", f"Quorum is {self._quorum}, and {len(members)} can take part."
            )
        preflight.require_prompt_fits(self, self._prompt.size, members)
        self._seats = seated(members, self._timeout)
        await preflight.disclose_unconfined_programs(self, self._seats)
        return preflight.make_plan(self, self._seats, workload)

    async def approve(self, plan: RunPlan, *, ask_again: bool = False) -> None:
        # The caller's own objects are the caller's own code, so there is nothing to ask about them.
        if any(seat.id not in self.attached.own.models for seat in self._seats):
            await super().approve(plan)

    def coordinator(self) -> FanOut[BaseModel]:
        grace_ms = self.config.modes.council.straggler_grace_ms
        return FanOut(self.run, self._prompt, self._seats, self._quorum, grace_ms, self._explore)

    def own_fields(self) -> dict[str, object]:
        return preflight.context_fields(self)

    def empty_result(self, status: Status, message: str) -> FanOutResult[BaseModel]:
        return FanOutResult(run_id=self.run.id, status=status, message=message)

    def _timeout(self, member: Member) -> Timeout:
        given = self.request.timeout_ms
        return Timeout(given, "timeout_ms") if given else council_timeout(member, self.config.modes)


class ProbeJob(Job[FanOutRequest]):
    _probe: Probe | None = None

    async def prepare(self) -> RunPlan:
        workload = Workload(per_member=(PROMPT.size,) * 2)
        members = preflight.within_budget(self, await self._would_be_seated(), workload, fewest=1)
        if not members:
            raise Refused("insufficient_members", "No member is connected, so there is none to probe.")
        self._seats = seated(members, self._timeout)
        await preflight.disclose_unconfined_programs(self, self._seats)
        return preflight.make_plan(self, self._seats, workload)

    def coordinator(self) -> Probe:
        self._probe = Probe(self.run, self._seats)
        return self._probe

    def own_fields(self) -> dict[str, object]:
        members = self._probe.result().members if self._probe else []
        account = self.meter.account
        return {"members": [each.model_copy(update={"cost": account.cost(each.id)}) for each in members]}

    def empty_result(self, status: Status, message: str) -> ProbeResult:
        return ProbeResult(run_id=self.run.id, status=status, message=message)

    async def _would_be_seated(self) -> list[Member]:
        roster = Roster(self)
        if self.request.members:
            return await roster.named(self.request.members)
        config, modes = self.config, self.config.modes
        members = (await roster.selectable("review"))[: modes.council.max_members]
        if modes.arena.enabled:
            members += (await roster.selectable("implement"))[: modes.arena.max_contestants]
        pinned = filter(None, (config.model, config.small_model, *modes.arena.judges))
        members += await roster.named(list(dict.fromkeys(pinned)))
        return list({member.id: member for member in members}.values())

    def _timeout(self, member: Member) -> Timeout:
        """A local model may have to be loaded first, and a program started."""
        usual = council_timeout(member, self.config.modes)
        if member.local or member.command or usual.ms < PROBE_TIMEOUT_MS:
            return usual
        return Timeout(PROBE_TIMEOUT_MS, "")
