"""The preflight of `moot doctor --probe`."""

from moot.errors import Refused
from moot.requests import FanOutRequest
from moot.runs import preflight
from moot.runs.job import Job
from moot.runs.members import Roster, council_timeout, seated
from moot_actors.calls.budget import Workload
from moot_actors.calls.members import Member, Timeout
from moot_actors.fan_out.probe import PROMPT, Probe, ProbeResult
from moot_actors.kernel.results import RunPlan, Status

HOSTED_TIMEOUT_MS = 30_000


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
        if member.local or member.command or usual.ms < HOSTED_TIMEOUT_MS:
            return usual
        return Timeout(HOSTED_TIMEOUT_MS, "")
