"""A council's preflight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from moot.evidence.summary import list_left_out
from moot.requests import MAX_PARTS, CouncilRequest
from moot.runs.ensemble import EnsembleJob, seated
from moot.runs.job import Coordinator
from moot.runs.preflight.refusal import Refused
from moot.runs.preflight.timeouts import council_timeout
from moot_actors.calls.budget import council_workload
from moot_actors.calls.members import Member
from moot_actors.council.coordinator import Council, CouncilRules
from moot_actors.council.results import CouncilResult, LeftOut
from moot_actors.council.review import Brief
from moot_actors.council.split import Scope, SplitCouncil
from moot_actors.kernel.results import RunPlan, Status

# Of a part's prompt, kept free for the findings that a debate round adds.
DEBATE_SHARE = 0.25
CAP_KEY = "modes.council.maxMembers"


@dataclass(frozen=True)
class _NothingToReview:
    """Calls no one."""

    outcome: CouncilResult

    async def run(self) -> None:
        pass

    def result(self) -> CouncilResult:
        return self.outcome


@dataclass(frozen=True)
class _PartialReview:
    """A council whose message leads with the files that it could not read."""

    council: Council | SplitCouncil
    unread: list[LeftOut]

    async def run(self) -> None:
        await self.council.run()

    def result(self) -> CouncilResult:
        result = self.council.result()
        message = f"Not reviewed: {list_left_out(self.unread)}. {result.message}"
        return result.model_copy(update={"message": message})


class CouncilJob(EnsembleJob[CouncilRequest]):
    @property
    def _debate_rounds(self) -> int:
        asked = self.request.debate_rounds
        return self.config.modes.council.debate_rounds if asked is None else asked

    async def prepare(self) -> RunPlan:
        settings = self.config.modes.council
        if not settings.enabled:
            raise Refused("disabled", "Councils are off. Set modes.council.enabled to true.")
        self.admit_context(MAX_PARTS if self.request.split else 1)
        candidates = await self.candidates(self.request.kind)
        members = self.within_cap(candidates, settings.max_members, CAP_KEY)
        self._scopes = self._divide(members)
        sizes = [scope.brief.prompt().size for scope in self._scopes]
        workload = council_workload(sizes, self._debate_rounds, settings.chairman)
        members = self.within_budget(members, workload)
        await self.require_two(members, settings.max_members, CAP_KEY)
        self.require_room(max(sizes), members)
        timeout = partial(council_timeout, modes=self.config.modes)
        self._seats = seated(members, timeout)
        self._spares = seated(await self._standby(candidates, members) if settings.standby else [], timeout)
        await self.disclose_unconfined_programs([*self._seats, *self._spares])
        return self.plan(self._seats, workload, self._spares)

    def own_fields(self) -> dict[str, object]:
        return {**super().own_fields(), "left_out": self.evidence.left_out}

    def coordinator(self) -> Coordinator:
        unread = [file for file in self.evidence.left_out if not file.excluded]
        if self.evidence.is_empty:
            why = f"Not reviewed: {list_left_out(unread)}" if unread else "Every file is excluded"
            message = f"{why}. That leaves nothing to review, so no member was asked."
            return _NothingToReview(self.empty_result("incomplete" if unread else "ok", message))
        return _PartialReview(self._council(), unread) if unread else self._council()

    def _council(self) -> Council | SplitCouncil:
        settings = self.config.modes.council
        rules = CouncilRules(
            debate_rounds=self._debate_rounds,
            chairman=settings.chairman,
            adaptive=settings.adaptive,
            clerk=settings.matching == "model",
            straggler_grace_ms=settings.straggler_grace_ms,
            thresholds=self.attached.thresholds,
            headroom=self.headroom,
        )
        if len(self._scopes) > 1:
            return SplitCouncil(self.run, self._scopes, self._seats, rules, self._spares)
        return Council(self.run, self._scopes[0].brief, self._seats, rules, self._spares)

    def empty_result(self, status: Status, message: str) -> CouncilResult:
        request = self.request
        return CouncilResult(
            run_id=self.run.id, status=status, message=message, question=request.question, kind=request.kind
        )

    def _divide(self, members: Sequence[Member]) -> list[Scope]:
        brief = Brief(self.request.question, self.request.context, self.request.kind)
        if not self.request.split:
            return [Scope(brief, ())]
        from moot.evidence.splitting import SplitError, split_context

        room = self.run.prompts.limits.largest_prompt(members) * (
            1 - DEBATE_SHARE if self._debate_rounds else 1
        )
        beside_context = replace(brief, context=" ").prompt().size
        try:
            pieces = split_context(brief.context, self.max_context, int(room) - beside_context)
            if len(pieces) > MAX_PARTS:
                raise SplitError(f"it would take {len(pieces)} parts, and {MAX_PARTS} is the most")
        except SplitError as error:
            self.admission = self.admission and self.admission.model_copy(update={"status": "rejected"})
            raise Refused("context_rejected", f"The context cannot be split: {error}.") from None
        return [Scope(replace(brief, context=piece.text), piece.hunks) for piece in pieces]

    async def _standby(self, candidates: Sequence[Member], members: Sequence[Member]) -> list[Member]:
        others = await self.selectable(self.request.kind) if self.request.members else []
        seated_ids = {member.id for member in members}
        spares = {member.id: member for member in (*candidates, *others) if member.id not in seated_ids}
        return list(spares.values())[: len(members)]
