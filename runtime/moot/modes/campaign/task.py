"""One task of a campaign, from its arena to its commit.

After a crash it is simply done again: its runs have fixed ids, and the branch knows what has landed.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import cast

from moot.modes.arena.clean import Cleaner
from moot.modes.campaign.branch import CampaignBranch
from moot.modes.campaign.review import Review, choose_reviewers, hold_review, review_request
from moot.requests import make_request
from moot.requests.arena import ArenaRequest
from moot.requests.campaign import CampaignRequest, CampaignTask
from moot.runs.attachments import Attachments
from moot.runs.earlier import list_findings
from moot.runs.parts import Parts
from moot_actors.arena.implement.contest import ReviewedPatch
from moot_actors.arena.implement.verification.verifier import Recheck
from moot_actors.arena.policy import EarlierTask, overrides_in
from moot_actors.arena.results import ArenaResult, Contestant
from moot_actors.campaign.results import TaskResult
from moot_actors.campaign.rules import (
    Cause,
    NotLanded,
    arena_fields,
    best_attempt,
    not_accepted,
    patch_fields,
    without_a_winner,
)
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import RunResult
from moot_actors.verdict.decide import Accepted, Decision, decide
from moot_actors.verdict.evidence import CheckEvidence, PatchEvidence
from moot_sandbox.git.program import list_paths

MAX_ARENAS = 3


def arena_request(campaign: CampaignRequest, task: CampaignTask, base: str) -> ArenaRequest:
    return make_request(
        ArenaRequest,
        task=task.task,
        mode="implement",
        base=base,
        context="\n\n".join(filter(None, [campaign.context, task.context])),
        members=task.members or campaign.members,
        verify=task.verify or campaign.verify,
        acceptance=task.acceptance,
        acceptance_files=task.acceptance_files,
        **{
            name: getattr(campaign, name)
            for name in ("strategy", "judges", "attempts", "max_context", "remote")
        },
        **overrides_in(campaign) | overrides_in(task),
    )


@dataclass(frozen=True)
class Candidate:
    """An arena's winner, with all the evidence about it so far."""

    arena: ArenaResult
    evidence: PatchEvidence

    @property
    def winner(self) -> Contestant:
        return next(each for each in self.arena.contestants if each.id == self.arena.winner)

    @property
    def commit(self) -> str:
        assert self.winner.commit
        return self.winner.commit

    @property
    def decision(self) -> Decision:
        assert self.arena.terms
        return decide(self.evidence, require_fix=self.arena.terms.require_fix)

    def with_evidence(self, **fields: object) -> "Candidate":
        return replace(self, evidence=self.evidence.model_copy(update=fields))


@dataclass(kw_only=True)
class TaskRun:
    campaign: CampaignRequest
    number: int
    prefix: str
    """The ids of its runs begin with this."""
    branch: CampaignBranch
    parts: Parts
    reviewers: Sequence[str]
    """Every member that was approved to review, best first."""
    tell: Callable[[str], None]
    result: TaskResult
    """This is kept up to date, so it can be read after a failure or a cancel."""
    arenas: list[str] = field(default_factory=list)
    run_ids: list[str] = field(default_factory=list)

    @property
    def task(self) -> CampaignTask:
        return self.campaign.tasks[self.number - 1]

    async def land(self) -> None:
        """Raises `NotLanded`, `BranchUnavailable`, `GitError` or `MootError`."""
        problem = ""
        for attempt in range(MAX_ARENAS):
            # While a task is redone nothing else lands, so that it cannot be overtaken again and again.
            async with self.branch.turn if attempt else nullcontext():
                name = f"{self.prefix}r{attempt}" if attempt else self.prefix
                self.tell(f"being redone, since {problem}" if attempt else "in its arena")
                candidate = await self._find_candidate(name)
                async with nullcontext() if attempt else self.branch.turn:
                    problem = await self._land(name, candidate)
            if not problem:
                return
            self._note(f"It was done again on the new tip, since {problem}.")
        raise NotLanded(f"It could not be landed: {problem}.", Cause("conflict"))

    async def tidy(self) -> None:
        """Free its worktrees and its contestants' branches, except that of its best attempt."""
        services, best = self.parts.services, self.result.best_attempt
        cleaner = Cleaner(
            state=services.state,
            project=services.project,
            environ=services.environ,
            branches=True,
            spared=[best.branch] if best and best.branch else [],
        )
        for run_id in self.arenas:
            await cleaner.clean_run(run_id)

    async def _find_candidate(self, name: str) -> Candidate | None:
        """Return an accepted patch, or None if a stored arena named its winner without deciding on it."""
        arena = await self._contest(name, await self.branch.tip())
        self._amend(run_id=arena.run_id, best_attempt=best_attempt(arena) or self.result.best_attempt)
        self._amend(**arena_fields(arena))
        if arena.winner is None:
            raise without_a_winner(arena)
        if arena.winner_evidence is None:
            return None
        candidate = Candidate(arena, arena.winner_evidence)
        self._show(candidate)
        if self.campaign.review and isinstance(candidate.decision, Accepted):
            candidate = await self._reviewed(name, candidate)
            self._show(candidate)
        if not isinstance(decision := candidate.decision, Accepted):
            raise not_accepted(decision, candidate.evidence)
        return candidate

    async def _reviewed(self, name: str, candidate: Candidate) -> Candidate:
        """Add a review to the evidence. What it finds goes back for one repair, which is decided afresh."""
        review = await self._review(f"{name}c1", candidate)
        candidate = candidate.with_evidence(review=review.evidence)
        if review.to_fix and (repaired := await self._repair(f"{name}f", candidate, review)):
            second = await self._review(f"{name}c2", repaired)
            repaired = repaired.with_evidence(review=second.evidence)
            if isinstance(repaired.decision, Accepted) or not isinstance(candidate.decision, Accepted):
                candidate, review = repaired, second
                self._note(f"{repaired.winner.id} revised it after a review, in run {repaired.arena.run_id}.")
        if isinstance(candidate.decision, Accepted):
            for finding in review.to_fix:
                self._note(f"A low-severity finding remains: {finding.summary}")
        return candidate

    async def _repair(self, run_id: str, candidate: Candidate, review: Review) -> Candidate | None:
        """Return a different, accepted patch for the same task, if the contestants come up with one."""
        self.tell("being repaired after its review")
        start = ReviewedPatch(candidate.commit, list_findings(review.to_fix))
        arena = await self._contest(run_id, candidate.evidence.base, start)
        failure = without_a_winner(arena)
        if arena.winner_evidence:
            repaired = Candidate(arena, arena.winner_evidence)
            if isinstance(decision := repaired.decision, Accepted):
                # Reviewing the same patch again would only be a second roll of the dice.
                return repaired if repaired.evidence.tree != candidate.evidence.tree else None
            failure = not_accepted(decision, repaired.evidence)
        self._note(f"The repair after its review was not accepted, in run {arena.run_id}: {failure}")
        if failure.cause and failure.cause.is_outage and not isinstance(candidate.decision, Accepted):
            raise failure
        return None

    async def _review(self, run_id: str, candidate: Candidate) -> Review:
        self.tell("in review")
        self.run_ids.append(run_id)
        reviewers = choose_reviewers(self.reviewers, candidate.winner.id, self.parts.whole.config)
        request = review_request(self.campaign, self.task, reviewers, candidate.evidence)
        council = await hold_review(self.parts, run_id, request, self.branch.checkout, candidate.commit)
        self._disclose(council)
        return Review(council)

    async def _land(self, name: str, candidate: Candidate | None) -> str:
        """Return what keeps it from landing on the tip, or nothing once it has landed."""
        run, step = self.parts.whole.run, Step(name, "turned back")
        if problem := run.journal.recall(step):
            return problem
        while True:
            tip = await self.branch.tip()
            if (commit := await self.branch.commit_of(self.number, tip)) is None:
                if candidate is None:
                    return "its patch had not been examined"
                commit, decision = await self._on_tip(name, candidate, tip)
                if isinstance(decision, str):
                    await run.journal.keep(step, decision)
                    return decision
                await self._bind_later_tasks(candidate)
                if not await self.branch.advance(decision, commit):
                    continue
            self._amend(status="landed", commit=commit, best_attempt=None)
            return ""

    async def _on_tip(self, name: str, candidate: Candidate, tip: str) -> tuple[str, Accepted | str]:
        """Return the task's commit on top of `tip`, and its acceptance or what is wrong with it."""
        combination = await self.branch.combine(tip, candidate.evidence.base, candidate.commit)
        if combination.conflicts:
            return "", f"its patch conflicts with the branch in {list_paths(combination.conflicts)}"
        if not combination.changes:
            return "", "the branch has its patch already"
        facts = {
            "Moot-Run": name,
            "Moot-Contestant": candidate.winner.id,
            "Moot-Evidence": self.result.reason,
        }
        summary = self.result.examination.summary if self.result.examination else ""
        made = await self.branch.make_commit(combination.tree, tip, self.number, self.task, summary, facts)
        commit = made.id
        self._amend(why_unsigned=made.why_unsigned)
        if tip != candidate.evidence.base:
            checks = await self._check_combination(f"{name}v{tip[:10]}", candidate, tip, commit)
            candidate = candidate.with_evidence(base=tip, tree=combination.tree, checks=checks)
        decision = candidate.decision
        if isinstance(decision, Accepted):
            return commit, decision
        return commit, f"the combined tree did not pass: {'; '.join(decision.reasons)}"

    async def _check_combination(
        self, run_id: str, candidate: Candidate, tip: str, commit: str
    ) -> CheckEvidence:
        self.tell("being checked on the combined tree")
        before = candidate.evidence.checks
        # The examiner has ruled on the earlier tasks that the patch broke in its own arena.
        earlier = [task for task in self._earlier_tasks() if task.id not in before.broken_tasks]
        attached = Attachments(recheck=Recheck.of(commit, candidate.winner), earlier_tasks=earlier)
        checked = await self._arena(run_id, arena_request(self.campaign, self.task, tip), attached)
        return (
            before
            if checked.status == "ok"
            else CheckEvidence(verification="fail", reasons=[checked.message])
        )

    async def _bind_later_tasks(self, candidate: Candidate) -> None:
        """Record its acceptance tests before it lands, so that no later task can slip past them."""
        terms = candidate.arena.terms
        if terms is None or terms.acceptance is None:
            return
        hidden = [spec for spec in terms.checks if spec.hidden]
        tests = hidden or [spec for spec in terms.checks if spec.essential and not spec.builds]
        checks = [*(spec for spec in terms.checks if spec.builds), *tests]
        binding = EarlierTask(
            id=self.result.id, task=self.task.task, checks=checks, acceptance=terms.acceptance
        )
        await self.parts.whole.run.journal.keep(
            Step(str(self.number), "acceptance"), binding.model_dump_json()
        )

    def _earlier_tasks(self) -> list[EarlierTask]:
        journal = self.parts.whole.run.journal
        others = [number for number in range(1, len(self.campaign.tasks) + 1) if number != self.number]
        kept = (journal.recall(Step(str(number), "acceptance")) for number in others)
        return [EarlierTask.model_validate_json(binding) for binding in kept if binding]

    async def _contest(self, run_id: str, base: str, start: ReviewedPatch | None = None) -> ArenaResult:
        attached = Attachments(must_examine=True, earlier_tasks=self._earlier_tasks(), start=start)
        return await self._arena(run_id, arena_request(self.campaign, self.task, base), attached)

    async def _arena(self, run_id: str, request: ArenaRequest, attached: Attachments) -> ArenaResult:
        self.run_ids.append(run_id)
        self.arenas.append(run_id)
        arena = cast(ArenaResult, await self.parts.hold(run_id, request, attached))
        self._disclose(arena)
        return arena

    def _show(self, candidate: Candidate) -> None:
        """Make the task's result describe this patch."""
        winner, decision = candidate.winner, candidate.decision
        self._amend(
            run_id=candidate.arena.run_id,
            best_attempt=best_attempt(candidate.arena),
            winner=winner.id,
            decision=decision.name,
            **patch_fields(winner),
            reason="; ".join(decision.reasons),
        )

    def _disclose(self, result: RunResult) -> None:
        self.parts.whole.run.secrets.record(result.withheld)

    def _note(self, text: str) -> None:
        self._amend(notes=[*self.result.notes, text])

    def _amend(self, **fields: object) -> None:
        self.result = self.result.model_copy(update=fields)
