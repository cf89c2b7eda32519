"""One task of a campaign, from its arena to its commit.

After a crash it is simply done again: its runs have fixed ids, and the branch knows what has landed.
"""

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from moot.modes.arena.clean import Cleaner
from moot.modes.campaign.agenda import Agenda
from moot.modes.campaign.branch import CampaignBranch
from moot.modes.campaign.review import Review, choose_reviewers, hold_review, review_request
from moot.modes.campaign.waiting import GaveUp, Wait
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
from moot_actors.calls.replies import clip
from moot_actors.campaign.results import TaskResult
from moot_actors.campaign.rules import (
    FAILS_HIDDEN_CHECKS,
    SPEND_CAP,
    Cause,
    LastAttempt,
    NotLanded,
    absent_contestants,
    arena_fields,
    best_attempt,
    last_attempt,
    not_accepted,
    outages_to_wait_for,
    patch_fields,
    without_a_winner,
)
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import Outage, RunResult
from moot_actors.verdict.decide import Accepted, Decision, decide
from moot_actors.verdict.evidence import CheckEvidence, Off, PatchEvidence
from moot_records import Record
from moot_sandbox.git.program import git, list_paths, resolve, split_paths
from moot_sandbox.git.staging import make_repeatable_commit

MAX_ARENAS = 3
MAX_FINDINGS_CHARS = 6_000

_FAILS_ON_TIP = "the combined tree did not pass"
_TRIED_BEFORE = (
    "This task was tried before, and that patch is already applied in this folder. It did not land, for the "
    "reasons below. The task's text may have changed since. Keep what is right, or start over."
)
_OVERTAKEN = (
    "An accepted patch for this task is already applied in this folder, but other changes reached the branch "
    "first. Fit the patch to them, and keep what both sides do."
)
_NO_PATCH = (
    "This task was tried before, and did not land. Its text may have changed since, and may answer this:"
)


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


class Superseded(Exception):
    """The task was edited or removed while it was being worked on."""


class _Opening(Record):
    """Where an arena starts. The journal keeps it, since the branch may have moved on by a resume."""

    base: str
    start: ReviewedPatch | None = None


@dataclass(kw_only=True)
class TaskRun:
    campaign: CampaignRequest
    task: CampaignTask
    number: int
    prefix: str
    """The ids of its runs begin with this."""
    agenda: Agenda
    branch: CampaignBranch
    parts: Parts
    reviewers: Sequence[str]
    """Every member that was approved to review, best first."""
    tell: Callable[[str], None]
    new_wait: Callable[[], Wait]
    wait_for_absent: Wait | None
    """If given, it also waits for contestants that are down while others are not."""
    is_current: Callable[[], Awaitable[bool]]
    """Tells whether the list still has the task as it was when this began."""
    result: TaskResult
    """This and the next fields are kept up to date, so they can be read after a failure or a cancel."""
    last_attempt: LastAttempt | None
    absent: list[Outage] = field(default_factory=list)
    """The contestants that its last arena had to do without, if that arena settled nothing."""
    arenas: list[str] = field(default_factory=list)
    run_ids: list[str] = field(default_factory=list)

    async def land(self) -> None:
        """Raises `NotLanded`, `GaveUp`, `Superseded`, `BranchUnavailable`, `GitError` or `MootError`."""
        self.tell("in its arena")
        candidate = await self._first_candidate()
        # While a task is redone nothing else lands, so that it cannot be overtaken again and again.
        async with self.branch.turn:
            if not (problem := await self._land(self.prefix, candidate)):
                return
            resolved = await self._resolve(candidate, problem) if candidate else None
            if resolved and not await self._land(f"{self.prefix}m", resolved):
                self._note(f"{resolved.winner.id} adapted it to the new tip, since {problem}.")
                return
            for attempt in range(1, MAX_ARENAS):
                self.tell(f"being redone, since {problem}")
                self._note(f"It was done again on the new tip, since {problem}.")
                name = f"{self.prefix}r{attempt}"
                candidate = await self._find_candidate(name, await self._opening(name, None, ""))
                if not (problem := await self._land(name, candidate)):
                    return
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

    async def _first_candidate(self) -> Candidate | None:
        before = self.agenda.records[self.number].last_attempt
        return await self._find_candidate(
            self.prefix, await self._opening(self.prefix, before, _TRIED_BEFORE)
        )

    async def _with_earlier_refusal(self, candidate: Candidate) -> Candidate:
        """Add to the evidence whether this same patch has been rejected before."""
        root, evidence = self.branch.checkout.root, candidate.evidence
        for earlier in self.last_attempt.turned_down if self.last_attempt else ():
            if earlier.task_key in (None, self._task_key) and (
                base := await resolve(root, f"{earlier.commit}^")
            ):
                combination = await self.branch.combine(evidence.base, base, earlier.commit)
                if combination.tree == evidence.tree:
                    return candidate.with_evidence(turned_down_by=earlier.by)
        return candidate

    @property
    def _task_key(self) -> str:
        wording = (self.campaign.context, self.task.context, self.task.task)
        return hashlib.sha256(ascii(wording).encode()).hexdigest()[:16]

    async def _resolve(self, candidate: Candidate, problem: str) -> Candidate | None:
        """Have the patch's author fit it to the tip. Other contestants join only if that is not accepted."""
        name, before = f"{self.prefix}m", self.result
        findings = f"It could not land: {problem}."
        if self.task.has_acceptance_tests and problem.startswith(_FAILS_ON_TIP):
            findings = FAILS_HIDDEN_CHECKS
        attempt = LastAttempt(commit=candidate.commit, findings=findings)
        opening = await self._opening(name, attempt, _OVERTAKEN)
        if opening.start is None or opening.start.commit is None:
            return None
        self.tell(f"being adapted to the branch, since {problem}")
        try:
            return await self._find_candidate(name, opening, led_by=candidate.winner.id.partition("#")[0])
        except NotLanded as ending:
            if ending.cause == SPEND_CAP:
                raise
            self.result = before
            return None

    async def _opening(self, name: str, attempt: LastAttempt | None, preface: str) -> _Opening:
        """Return the tip, with the attempt's patch on it. Where the two conflict, it has git's markers."""

        async def on_tip() -> _Opening:
            tip, root = await self.branch.tip(), self.branch.checkout.root
            if attempt is None:
                return _Opening(base=tip)
            commit, findings = None, attempt.findings
            if attempt.commit and (base := await resolve(root, f"{attempt.commit}^")):
                combination = await self.branch.combine(tip, base, attempt.commit)
                if combination.conflicts:
                    findings += f"\nResolve the conflict markers in {list_paths(combination.conflicts)}."
                if combination.conflicts or combination.changes:
                    commit = await make_repeatable_commit(root, combination.tree, tip, "Start from a patch")
            findings = run.secrets.hide_output(clip(findings, MAX_FINDINGS_CHARS), "a task's last attempt")
            return _Opening(base=tip, start=ReviewedPatch(commit, findings, preface if commit else _NO_PATCH))

        run = self.parts.whole.run
        await self.branch.tip()  # Nothing is paid for while the branch cannot be moved.
        return await run.once(Step(name, "opening"), _Opening, on_tip)

    async def _find_candidate(
        self, name: str, opening: _Opening, led_by: str | None = None
    ) -> Candidate | None:
        """Return an accepted patch, or None if a stored arena named its winner without deciding on it."""
        arena = await self._contest(name, opening, led_by)
        if arena.winner is None:
            raise without_a_winner(arena)
        if arena.winner_evidence is None:
            return None
        candidate = Candidate(arena, arena.winner_evidence)
        if self.campaign.review and isinstance(candidate.decision, Accepted):
            candidate = await self._reviewed(name, candidate)
        candidate = await self._with_earlier_refusal(candidate)
        self._show(candidate)
        if not isinstance(decision := candidate.decision, Accepted):
            self._keep_for_next_try(candidate)
            raise not_accepted(decision, candidate.evidence)
        return candidate

    def _keep_for_next_try(self, candidate: Candidate) -> None:
        after_review = None if isinstance(candidate.evidence.review, Off) else candidate.decision
        self._remember(last_attempt(candidate.arena, self._task_key, after_review))

    def _remember(self, attempt: LastAttempt | None) -> None:
        if attempt:
            self.last_attempt = attempt.following(self.last_attempt)

    async def _reviewed(self, name: str, candidate: Candidate) -> Candidate:
        """Add a review to the evidence. What it finds goes back for one repair, which gets a new decision."""
        review = await self._review(f"{name}c1", candidate)
        candidate = candidate.with_evidence(review=review.evidence)
        if not isinstance(candidate.decision, Accepted):  # An outage may end the task during the repair.
            self._show(candidate)
            self._keep_for_next_try(candidate)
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
        arena = await self._contest(
            run_id, _Opening(base=candidate.evidence.base, start=start), is_repair=True
        )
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
        wait = self.new_wait()
        while True:
            council = await hold_review(self.parts, run_id, request, self.branch.checkout, candidate.commit)
            self._disclose(council)
            review = Review(council)
            if not review.outages:
                return review
            self._show(candidate.with_evidence(review=review.evidence))
            await wait.pause(review.outages)
            self.tell("in review")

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
                if not await self.is_current():
                    raise Superseded
                # Saved before it lands, so that no later task can slip past its acceptance tests.
                self.agenda.bind(self.number, candidate.arena.terms)
                await self.agenda.save(run.journal)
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
        if marked := await self._with_conflict_markers(name, tip, combination.tree):
            return "", f"its patch has conflict markers in {list_paths(marked)}"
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
            checks = await self._check_combination(f"{name}v{combination.tree[:10]}", candidate, tip, commit)
            candidate = candidate.with_evidence(base=tip, tree=combination.tree, checks=checks)
        decision = candidate.decision
        if isinstance(decision, Accepted):
            return commit, decision
        return commit, f"{_FAILS_ON_TIP}: {'; '.join(decision.reasons)}"

    async def _with_conflict_markers(self, name: str, tip: str, tree: str) -> list[str]:
        """Return the files that still have markers from the patch that its contestants started with."""
        opening = self.parts.whole.run.recall(Step(name, "opening"), _Opening)
        if not (opening and opening.start and opening.start.commit):
            return []
        search = ("diff-tree", "-r", "-z", "--name-only", "-G^(<{7}|>{7}) [0-9a-f]{40,}")
        return split_paths(await git(self.branch.checkout.root, *search, tip, tree, "--"))

    async def _check_combination(
        self, run_id: str, candidate: Candidate, tip: str, commit: str
    ) -> CheckEvidence:
        self.tell("being checked on the combined tree")
        before = candidate.evidence.checks
        # The examiner has ruled on the earlier tasks that the patch broke in its own arena.
        earlier = [task for task in self._binding_tasks() if task.id not in before.broken_tasks]
        attached = Attachments(recheck=Recheck.of(commit, candidate.winner), earlier_tasks=earlier)
        checked = await self._arena(run_id, arena_request(self.campaign, self.task, tip), attached)
        return (
            before
            if checked.status == "ok"
            else CheckEvidence(verification="fail", reasons=[checked.message])
        )

    def _binding_tasks(self) -> list[EarlierTask]:
        return self.agenda.binding_tasks(except_for=self.number)

    async def _contest(
        self, run_id: str, opening: _Opening, led_by: str | None = None, *, is_repair: bool = False
    ) -> ArenaResult:
        """Hold an arena. Continue it after each outage that leaves it no contestant, or no examiner."""
        request = arena_request(self.campaign, self.task, opening.base)
        if led_by:
            members = tuple(dict.fromkeys([led_by, *request.members]))
            request = request.model_copy(update={"adaptive": True, "members": members})
        stored = cast("ArenaResult | None", await self.parts.finished(run_id))
        is_unfinished = bool(stored and stored.outages and stored.decision != "accepted")
        wait = self.new_wait()
        while True:
            attached = Attachments(
                must_examine=True,
                # A task's own checks may fail on the base because they say what it is to do.
                checks_base_first=not self.task.verify,
                earlier_tasks=self._binding_tasks(),
                start=opening.start,
            )
            arena = await self._arena(run_id, request, attached, again=is_unfinished)
            if arena.status == "insufficient_members" and not request.adaptive:
                # A local server has gone away, and an adaptive arena needs only one member.
                request = request.model_copy(update={"adaptive": True})
                continue
            is_unfinished = True
            if not is_repair:
                self._describe(arena)
            if outages := outages_to_wait_for(arena):
                await wait.pause(outages)
            elif is_repair or not await self._waited_for_absent():
                return arena
            self.tell("in its arena")

    async def _waited_for_absent(self) -> bool:
        if not (self.absent and self.wait_for_absent):
            return False
        try:
            await self.wait_for_absent.pause(self.absent)
        except GaveUp:
            return False
        return True

    async def _arena(
        self, run_id: str, request: ArenaRequest, attached: Attachments, *, again: bool = False
    ) -> ArenaResult:
        if run_id not in self.arenas:
            self.run_ids.append(run_id)
            self.arenas.append(run_id)
        arena = cast(ArenaResult, await self.parts.hold(run_id, request, attached, again=again))
        self._disclose(arena)
        return arena

    def _describe(self, arena: ArenaResult) -> None:
        """Make the task's result describe this arena, whether or not it has a winner."""
        self.absent = absent_contestants(arena)
        self._remember(last_attempt(arena, self._task_key))
        self._amend(run_id=arena.run_id, best_attempt=best_attempt(arena) or self.result.best_attempt)
        self._amend(decision=None, **arena_fields(arena))
        if arena.winner_evidence:
            self._show(Candidate(arena, arena.winner_evidence))
        for outage in arena.outages:
            if outage.phase == "implement" and not outages_to_wait_for(arena):
                self.parts.whole.run.note(f"Some tasks went on without {outage.member} ({outage.kind}).")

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
