"""A council's job: its preflight checks, and the steps of the review that follows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from moot.errors import Refused
from moot.evidence.summary import EvidenceSummary, list_left_out
from moot.requests import MAX_PARTS
from moot.requests.council import CouncilRequest
from moot.runs import preflight
from moot.runs.job import Coordinator, Job
from moot.runs.members import Roster, council_timeout, seated
from moot_actors.calls.budget import OVER_BUDGET, Workload, council_workload
from moot_actors.calls.members import Member, Seat
from moot_actors.council.coordinator import Council, CouncilRules
from moot_actors.council.results import CouncilResult
from moot_actors.council.review import Brief
from moot_actors.council.split import Scope, SplitCouncil
from moot_actors.kernel.results import RunPlan, Status

if TYPE_CHECKING:
    from moot.modes.council.repository import ReviewedRepository
    from moot_actors.council.exploring import ThoroughReview
    from moot_actors.council.follow_up import FollowUp

# The share of a part's prompt that is kept free for the findings that a debate round adds.
DEBATE_SHARE = 0.25
CAP_KEY = "modes.council.maxMembers"


@dataclass(frozen=True, kw_only=True)
class _Review:
    """A review is a council, if there is anything for one to read, then any passes, then the follow-up."""

    council: Council | SplitCouncil | CouncilResult
    seats: Sequence[Seat]
    passes: "ThoroughReview | None"
    follow_up: "FollowUp | None"
    evidence: EvidenceSummary
    earlier_files: Mapping[str, str]
    is_thorough: bool

    async def run(self) -> None:
        if not isinstance(self.council, CouncilResult):
            await self.council.run()
        if self.passes and (heard := self._heard()).status == "ok":
            await self.passes.run(heard.answered(self.seats))
        if self.follow_up:
            await self.follow_up.run(self._heard())

    def result(self) -> CouncilResult:
        heard = self._heard()
        result = self.follow_up.added_to(heard) if self.follow_up else heard
        # A later review skips what is recorded here, so a gap in this review must not be recorded as done.
        reviewed = self.evidence.reviewed
        if reviewed and self.is_thorough:
            reviewed = reviewed.model_copy(update={"thorough": True})
        if reviewed and (not heard.is_complete or heard.members_with_full_lists()):
            reviewed = reviewed.model_copy(update={"hunks": []})
        if reviewed and self.earlier_files and result.fact_checker.status in ("failed", "skipped"):
            reviewed = reviewed.model_copy(update={"files": dict(self.earlier_files)})
        unread = [file for file in self.evidence.left_out if not file.excluded]
        lead = f"Not reviewed: {list_left_out(unread)}. " if unread else ""
        return result.model_copy(update={"message": lead + result.message, "reviewed": reviewed})

    def _heard(self) -> CouncilResult:
        result = self.council if isinstance(self.council, CouncilResult) else self.council.result()
        return self.passes.added_to(result) if self.passes else result


class CouncilJob(Job[CouncilRequest]):
    _repository: "ReviewedRepository | None" = None

    @property
    def _debate_rounds(self) -> int:
        asked = self.request.debate_rounds
        return self.config.modes.council.debate_rounds if asked is None else asked

    async def prepare(self) -> RunPlan:
        settings = self.config.modes.council
        if not settings.enabled:
            raise Refused("disabled", "Councils are off. Set modes.council.enabled to true.")
        preflight.admit_context(self, MAX_PARTS if self.request.split else 1)
        roster = Roster(self)
        candidates = await roster.candidates(self.request.kind)
        members = roster.within_cap(candidates, settings.max_members, CAP_KEY)
        if len(members) == 1 and self.attached.seats_lone_member_twice:
            self.run.note(f"Only {members[0].id} can review this, so it is asked twice.")
            members *= 2
        self._scopes = self._divide(self._largest(members))
        workload = self._workload(self._scopes)
        members = preflight.within_budget(self, members, workload)
        await roster.require_two(members, settings.max_members, CAP_KEY)
        preflight.require_prompt_fits(self, max(scope.brief.prompt().size for scope in self._scopes), members)
        timeout = partial(council_timeout, modes=self.config.modes)
        self._seats = seated(members, timeout)
        self._spares = seated(await self._standby(candidates, members) if settings.standby else [], timeout)
        await preflight.disclose_unconfined_programs(self, [*self._seats, *self._spares])
        await self._open_repository()
        plan = preflight.make_plan(self, self._seats, self._add_background(members, workload), self._spares)
        self._pass_briefs = self._briefs_for_passes(members)
        reads = self._repository.readers if self._repository else None
        return plan.model_copy(update={"reads": reads, "parts": len(self._scopes)})

    def own_fields(self) -> dict[str, object]:
        return {
            **preflight.context_fields(self),
            "left_out": self.evidence.left_out,
            "since": self._since,
        }

    def coordinator(self) -> Coordinator:
        seats, repository = [*self._seats, *self._spares], self._repository
        return _Review(
            council=self._nothing_to_review() if self.evidence.is_empty else self._council(),
            seats=seats,
            passes=repository.thorough_review(self._pass_briefs)
            if repository and self._pass_briefs
            else None,
            follow_up=repository.follow_up(seats, self._scopes) if repository else None,
            evidence=self.evidence,
            is_thorough=self.request.thorough,
            earlier_files=repository.earlier_files if repository else {},
        )

    @property
    def _since(self) -> str | None:
        earlier = self._repository.earlier if self._repository else None
        return earlier.run_id if earlier else self.request.since

    def _nothing_to_review(self) -> CouncilResult:
        message = "That leaves nothing to review, so no member was asked."
        if any(not file.excluded for file in self.evidence.left_out):
            return self.empty_result("incomplete", message)
        why = f"Nothing is new since run {self._since}." if self._since else "Every file is excluded."
        return self.empty_result("ok", f"{why} {message}")

    async def _open_repository(self) -> None:
        request, in_repository = self.request, self.evidence.in_repository
        checks_facts = request.fact_check
        if checks_facts is None:
            checks_facts = request.thorough or (in_repository and self.config.modes.council.fact_check)
        if in_repository or checks_facts or request.explore:
            from moot.modes.council.repository import ReviewedRepository

            self._repository = await ReviewedRepository.of(self, checks_facts)

    def _add_background(self, members: Sequence[Member], workload: Workload) -> Workload:
        """Add what fits beside the diff, in the prompts and in the budget, and return the workload then."""
        if not self.evidence.excerpts and len(self._scopes) == 1:
            return workload
        from moot.modes.council.scopes import with_background

        scopes, lacking = with_background(
            self._scopes, self.evidence.excerpts, self.max_context, self._largest(members)
        )
        larger = self._workload(scopes)
        before, after = (self.pricing.of_run(members, each) or 0 for each in (workload, larger))
        if self.headroom.usd is not None:
            if after - before > self.headroom.usd:
                self.run.note(f"The code around the diff was left out: {OVER_BUDGET}.")
                return workload
            self.headroom.usd -= after - before
        if lacking:
            self.run.note(f"The prompt was too small to show {lacking} of the changed functions in full.")
        self._scopes = scopes
        preflight.require_prompt_fits(self, max(scope.brief.prompt().size for scope in scopes), members)
        return larger

    def _workload(self, scopes: Sequence[Scope]) -> Workload:
        sizes = [scope.brief.prompt().size for scope in scopes]
        return council_workload(sizes, self._debate_rounds, self.config.modes.council.chairman)

    def _largest(self, members: Sequence[Member]) -> int:
        """Return the bytes of the largest opening prompt."""
        share = 1 - DEBATE_SHARE if self._debate_rounds else 1
        return int(self.run.prompts.limits.largest_prompt(members) * share)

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
            explore=self._repository.exploration(len(self._seats) * len(self._scopes) + 1)
            if self._repository
            else None,
        )
        if len(self._scopes) > 1:
            return SplitCouncil(self.run, self._scopes, self._seats, rules, self._spares)
        return Council(self.run, self._scopes[0].brief, self._seats, rules, self._spares)

    def empty_result(self, status: Status, message: str) -> CouncilResult:
        request = self.request
        return CouncilResult(
            run_id=self.run.id, status=status, message=message, question=request.question, kind=request.kind
        )

    def _briefs_for_passes(self, members: Sequence[Member]) -> list[Brief]:
        """A pass needs half of its prompt for what it reads, so it may get smaller parts than the members."""
        if not self.request.thorough or self.evidence.is_empty:
            return []
        largest = self.run.prompts.limits.largest_prompt(members) // 2
        scopes = self._scopes
        if any(scope.brief.prompt().size > largest for scope in scopes):
            scopes = self._divide(largest)
        return [scope.brief for scope in scopes]

    def _divide(self, largest: int) -> list[Scope]:
        """Return the whole context, or its parts if a prompt of `largest` bytes cannot hold it."""
        brief = Brief(
            self.request.question,
            self.request.context,
            self.request.kind,
            explores=self.request.explore,
            debated=bool(self._debate_rounds),
        )
        own = replace(brief, context=brief.context[: self.evidence.own_length])
        # If the caller's own text is what does not fit, dividing cannot help and the prompt check refuses it.
        needs_parts = own.prompt().size < largest < brief.prompt().size
        if not (self.request.split or needs_parts):
            return [Scope(brief, ())]
        from moot.evidence.splitting import SplitError
        from moot.modes.council.scopes import divide_as_asked, divide_to_fit

        try:
            if self.request.split:
                return divide_as_asked(brief, self.max_context, largest)
            return divide_to_fit(brief, len(own.context), largest)
        except SplitError as error:
            self.admission = self.admission and self.admission.model_copy(update={"status": "rejected"})
            raise Refused("context_rejected", f"The context cannot be split: {error}.") from None

    async def _standby(self, candidates: Sequence[Member], members: Sequence[Member]) -> list[Member]:
        others = await Roster(self).selectable(self.request.kind) if self.request.members else []
        seated_ids = {member.id for member in members}
        spares = {member.id: member for member in (*candidates, *others) if member.id not in seated_ids}
        return list(spares.values())[: len(members)]
