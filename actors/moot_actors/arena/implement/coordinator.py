"""The implement arena's coordinator: contestants and checks, then the judge, the examiner and repair."""

import itertools
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial

from moot_actors.arena.implement.contest import GUIDANCE, Contest, Submission
from moot_actors.arena.implement.contestant import unfinished, work_once
from moot_actors.arena.implement.examiner import MAX_EXAMINATION_STEPS, Examiner
from moot_actors.arena.implement.jobs import CommitChecks, ContestantJob, Executor, Work
from moot_actors.arena.implement.judge import PatchJudges, Ruling
from moot_actors.arena.implement.outcome import DoneClaim, declined, describe_outcome, tally
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.repair import Repair, guidance_after_claim, review_guidance
from moot_actors.arena.implement.standings import Standings
from moot_actors.arena.implement.verification.baseline import baseline_checks, baseline_notes, why_unusable
from moot_actors.arena.implement.verification.red_base import why_task_cannot_land
from moot_actors.arena.implement.verification.verdict import Verdict, forfeit
from moot_actors.arena.implement.verification.verifier import BASELINE, Verified, Verifier
from moot_actors.arena.results import ArenaResult, Judge
from moot_actors.calls.blinding import Blinder
from moot_actors.calls.budget import EXAMINATION_CALLS, OVER_BUDGET, Headroom, implement_workload
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Seat
from moot_actors.kernel.results import Status
from moot_actors.kernel.supervision import Crashed, Report, Supervisor
from moot_actors.verdict.decide import Accepted, Rejected
from moot_actors.verdict.evidence import Examined, Missing
from moot_records.wording import listed

Answer = Work | CommitChecks | Verified
SeatJob = Callable[[], Awaitable[Answer]]
"""A seat's actor runs one job at a time, and reports its answer or its crash."""


@dataclass(frozen=True)
class Seating:
    contestants: Sequence[Seat]
    judges: Sequence[Seat] = ()
    stand_ins: Sequence[Seat] = ()
    """The contestants' members with a judge's deadline. One of them judges where there are no `judges`."""
    examiners: Sequence[Seat] = ()
    """The judges, or else the stand-ins, with an examiner's deadline."""


class ImplementArena:
    def __init__(
        self,
        run: RunContext,
        contest: Contest,
        seating: Seating,
        executor: Executor,
        headroom: Headroom,
        reserve: AbstractContextManager[None] | None = None,
    ) -> None:
        """`reserve` keeps money back for the examiner for as long as it is entered."""
        self._reserve = reserve or nullcontext()
        self._run = run
        self._contest = contest
        self._seating = seating
        self._executor = executor
        self._headroom = headroom
        self._seats = {seat.id: seat for seat in seating.contestants}
        self._blinder = Blinder(seat.member for seat in seating.contestants)
        self._verifier = Verifier(run, executor, contest.base, contest.policy)
        self._history: dict[str, list[Submission]] = {}
        """Each seat's submissions. A seat that has not joined an adaptive arena is not here."""
        starters = self._waiting[:1] if contest.policy.adaptive else self._waiting
        self._next_jobs = {seat: self._enter(seat) for seat in starters}
        self._unverified: dict[str, Patch] = {}
        self._baseline: CommitChecks | None = None
        self._unusable: str | None = None
        self._judge = Judge(status="skipped" if contest.policy.patch_judge else "disabled")
        self._ruling = Ruling()
        self._examinations: dict[str, Examined | Missing] = {}
        self._no_examiner: Missing | None = None
        self._claim: DoneClaim | None = None
        self._decided = False

    async def run(self) -> None:
        with self._reserve:
            await self._hold_rounds()
        self._decided = True
        await self._discard_worktrees()

    async def _hold_rounds(self) -> None:
        actors = Supervisor[SeatJob, Answer]()
        try:
            async with self._executor.open(), actors:
                for name in (BASELINE, *self._seats):
                    actors.spawn(name, lambda seat_job: seat_job())
                actors.ask(BASELINE, self._verifier.check_base)
                if self._contest.checks_base_first and not await self._base_allows_landing(actors):
                    return
                for round in itertools.count():
                    await self._compete(actors)
                    if self._unusable:
                        break
                    if refined := self._refinement:
                        await self._examine_refinement(refined)
                        break
                    await self._cross_test()
                    await self._consult_judges(round)
                    await self._examine_in_order()
                    await self._examine_claim()
                    if not self._begin_next_round():
                        break
        finally:
            for report in actors.unread():
                if not isinstance(report.outcome, Crashed):
                    self._hear(report)

    async def _base_allows_landing(self, actors: Supervisor[SeatJob, Answer]) -> bool:
        self._hear(await actors.receive())
        if self._baseline and not self._unusable:
            task = f"{self._contest.task}\n{self._contest.context}"
            self._unusable = why_task_cannot_land(task, self._baseline, self._contest.policy)
        return not self._unusable

    def result(self) -> ArenaResult:
        """Return the result from what has been heard, so also after a cancel."""
        standings = self._standings()
        status, message = self._outcome(standings)
        is_decided = self._decided and not self._unusable
        winner = standings.winner if is_decided else None
        decision = standings.decisions[winner].name if winner else "rejected"
        return ArenaResult(
            run_id=self._run.id,
            status=status,
            message=message,
            task=self._contest.task,
            mode="implement",
            strategy=self._contest.strategy,
            base_commit=self._contest.base,
            winner=winner,
            decision=decision if is_decided else None,
            winner_evidence=standings.evidence(winner) if winner else None,
            no_examiner=self._no_examiner,
            declined=declined(standings, self._claim) if is_decided else None,
            questions=standings.questions,
            base_examination=self._claim.examination if self._claim else None,
            contestants=standings.contestants(),
            baseline=baseline_checks(self._baseline) if self._baseline else [],
            obstacles=self._baseline.obstacles if self._baseline else [],
            judge=self._judge,
        )

    @property
    def _waiting(self) -> list[str]:
        return [seat for seat in self._seats if seat not in self._history]

    def _enter(
        self, seat_id: str, repair: Repair | None = None, first_attempt: Repair | None = None
    ) -> SeatJob:
        """`repair` is the seat's own earlier patch, and `first_attempt` the first of an adaptive arena."""
        contest, seat = self._contest, self._seats[seat_id]
        history = self._history.setdefault(seat_id, [])
        round, start, guidance = len(history), None, GUIDANCE
        if repair:
            start = repair.submission.patch.commit
        elif contest.start:
            start, guidance = contest.start.commit, review_guidance(contest.start)
        job = ContestantJob(
            seat=seat.id,
            member=seat.member.id,
            base=contest.base,
            task=contest.task,
            prompt=contest.prompt,
            guidance=guidance,
            round=round,
            start=start,
            timeout=seat.timeout,
            policy=contest.policy.visible,
        )
        refines = repair is not None and isinstance(repair.decision, Accepted)
        history.append(Submission(round, unfinished(job, "cancelled", "cancelled"), refines))
        find_guidance = None
        if repair:
            find_guidance = partial(repair.guidance, self._verifier)
        elif first_attempt:
            find_guidance = partial(first_attempt.guidance_for_rival, self._verifier, guidance)
        elif round and self._claim:
            find_guidance = partial(guidance_after_claim, self._claim.examination, self._verifier, guidance)
        work = partial(work_once, is_program=bool(seat.member.command))
        return partial(work, self._run, self._executor, job, contest.work_key, self._take_work, find_guidance)

    async def _compete(self, actors: Supervisor[SeatJob, Answer]) -> None:
        """Each patch is verified as soon as it and the baseline are in."""
        for seat, seat_job in self._next_jobs.items():
            actors.ask(seat, seat_job)
        while not actors.idle:
            self._hear(await actors.receive())
            if self._unusable:
                for actor in actors.busy:
                    actors.interrupt(actor)
            elif self._baseline:
                for seat, patch in self._unverified.items():
                    if seat not in actors.busy:
                        round, earlier = self._history[seat][-1].round, self._contest.earlier_tasks
                        verify = self._verifier.check_entry
                        actors.ask(seat, partial(verify, seat, round, patch, self._baseline, earlier))

    def _hear(self, report: Report[Answer]) -> None:
        seat = report.actor
        match report.outcome:
            case CommitChecks() as baseline:
                self._baseline, self._unusable = baseline, why_unusable(baseline, self._contest.policy)
                for note in baseline_notes(baseline):
                    if note not in (self._unusable or ""):
                        self._run.note(note)
            case Work(patch=Patch() as patch) as work if not forfeit(work):
                self._unverified[seat] = patch
            case Verified(verdict, tests, broken_tasks):
                del self._unverified[seat]
                latest = self._history[seat][-1]
                latest.verified, latest.tests, latest.broken_tasks = verdict, tests, broken_tasks
            case Crashed(cause) if seat == BASELINE:
                self._unusable = f"The checks could not be run on the base commit: {cause}"
            case Crashed(cause) if self._unverified.pop(seat, None):
                self._history[seat][-1].verified = Verdict(
                    "unknown", [f"its checks could not be run: {cause}"]
                )
            case Crashed() as crash:
                latest = self._history[seat][-1]
                failure = {"status": "error", "error": crash.error, "error_kind": "failed"}
                latest.work = latest.work.model_copy(update=failure)
                self._run.report_end(ContestantJob.step_of(seat, latest.round), latest.work)

    def _take_work(self, work: Work) -> None:
        self._history[work.id][-1].work = work
        for note in work.notes:
            self._run.note(note)

    async def _cross_test(self) -> None:
        standings = self._standings()
        patches, submissions = standings.contenders, standings.submissions
        if not (self._contest.policy.cross_tests and self._baseline and len(patches) > 1):
            return
        authored = [tests for seat in sorted(patches) if (tests := submissions[seat].tests)]
        for seat, results in (await self._verifier.cross_test(authored, patches, self._baseline)).items():
            submissions[seat].cross_tests = results

    async def _consult_judges(self, round: int) -> None:
        """Have the judges order the patches that are still to be examined, if there are two."""
        standings = self._standings()
        first_authors: dict[str, Submission] = {}
        for submission in sorted(standings.to_examine, key=lambda each: each.work.id):
            first_authors.setdefault(submission.patch.identity, submission)
        if not self._contest.policy.patch_judge or len(first_authors) < 2:
            return
        if self._spend_exhausted:
            self._judge, self._ruling = Judge(status="skipped", error="the spend cap was reached"), Ruling()
        else:
            judges = self._seating.judges or [self._stand_in(self._seating.stand_ins, standings)]
            panel = PatchJudges(
                self._run, self._contest, judges, self._blinder, self._headroom, self._executor.tree, round
            )
            # A patch can be accepted without the judge, but not without the examiner.
            with self._headroom.kept_back(self._examiners(standings)[0].member, MAX_EXAMINATION_STEPS // 2):
                self._judge, self._ruling = await panel.rule({s.work.id: s for s in first_authors.values()})
        if self._judge.error:
            self._run.note(
                f"The patch judge gave no ruling, so the patches are ranked without one: {self._judge.error}"
            )
        elif self._ruling.none_does_the_task:
            self._run.note(f"The patch judge found that no patch does the task: {self._judge.reason}")
        elif not self._ruling.choice:
            self._run.note("The patch judge's ballots did not agree, so it chose no patch.")

    async def _examine_in_order(self) -> None:
        """Examine the best patch, then the next, until one is accepted or no examiner answers."""
        while self._contest.policy.patch_judge and not self._no_examiner:
            standings = self._standings()
            if standings.has_accepted or not standings.to_examine:
                return
            found = await self._examine(standings.to_examine[0], standings)
            if isinstance(found, Missing):
                self._no_examiner = found

    async def _examine_claim(self) -> None:
        """If no one has a patch and someone says that none is needed, have the examiner check that."""
        standings = self._standings()
        if self._claim or standings.has_patch or not (claims := standings.done_claims):
            return
        seat, claim = next(iter(claims.items()))
        baseline = self._baseline or CommitChecks()
        if any(run.required is not None for run in baseline.runs):
            self._claim = DoneClaim(seat, doubt="the acceptance tests fail on the base", is_refuted=True)
        elif not self._contest.policy.patch_judge:
            self._claim = DoneClaim(seat, doubt="the examiner is off (patchJudge is false)")
        else:
            seats = self._examiners(standings, self._seats[seat].member.id)
            found = await self._examiner.examine_base(claim, baseline, seats)
            self._claim = DoneClaim.judged(seat, found)
            if isinstance(found, Missing):
                self._no_examiner = found

    @property
    def _examiner(self) -> Examiner:
        weak = self._baseline.weak_evidence if self._baseline else []
        return Examiner(self._run, self._contest, self._verifier, self._blinder, self._headroom, weak)

    @property
    def _refinement(self) -> Submission | None:
        return next((each[-1] for each in self._history.values() if each[-1].refines), None)

    async def _examine_refinement(self, refined: Submission) -> None:
        standings = self._standings()
        if standings.may_win(refined) and refined.patch.identity not in self._examinations:
            await self._examine(refined, standings)
        if self._standings().submissions[refined.work.id] is not refined:
            self._run.note(
                f"{refined.work.id} revised its patch to fix the examiner's smaller faults, but the revision "
                "was not accepted, so its first version stands."
            )

    async def _examine(self, submission: Submission, standings: Standings) -> Examined | Missing:
        author = self._seats[submission.work.id].member.id
        seats, earlier = self._examiners(standings, author), list(self._examinations.values())
        found = await self._examiner.examine(submission, seats, earlier)
        if isinstance(found, Missing) and (others := self._stand_ins_left(seats, author)):
            found = await self._examiner.examine(submission, others, earlier)
        self._examinations[submission.patch.identity] = found
        return found

    def _stand_ins_left(self, asked: Sequence[Seat], author: str) -> list[Seat]:
        """Return who examines in a campaign once an outage has hit the stand-ins that were asked."""
        down = {outage.member for outage in self._run.outages if outage.phase.startswith("examine")}
        if self._seating.judges or not down.issuperset(seat.id for seat in asked):
            return []
        others = [seat for seat in self._seating.examiners if seat not in asked]
        return sorted(others, key=lambda seat: seat.member.id == author)

    def _examiners(self, standings: Standings, author: str | None = None) -> list[Seat]:
        """Return the judges, or else one stand-in. The patch's own model is the last choice."""
        seating = self._seating
        if seating.judges:
            return sorted(seating.examiners or seating.judges, key=lambda seat: seat.member.id == author)
        first = self._stand_in(seating.examiners, standings, author)
        others = [
            seat for seat in seating.examiners or seating.contestants if seat.member.id != first.member.id
        ]
        has_entered = any(self._seats[seat].member.id == first.member.id for seat in self._history)
        # Nothing shows yet that a member who is still waiting can be reached.
        return [first] if has_entered else [first, self._stand_in(others, standings, author)]

    def _stand_in(self, seats: Sequence[Seat], standings: Standings, author: str | None = None) -> Seat:
        """Prefer one that has not failed, then one that wrote none of the patches, then one with tools."""
        finished = [seat for seat, each in standings.submissions.items() if each.work.status == "ok"]
        working = {self._seats[seat].member.id for seat in (*finished, *self._waiting)}
        authors = {self._seats[seat].member.id for seat in standings.contenders}
        return min(
            seats or self._seating.contestants,
            key=lambda seat: (
                seat.member.id not in working,
                seat.member.id == author,
                seat.member.id in authors,
                bool(seat.member.command),
            ),
        )

    def _begin_next_round(self) -> bool:
        """Set the jobs of those who repair and those who join, and tell whether there are any."""
        standings = self._standings()
        self._next_jobs = {}
        for seat in self._seats_to_repair(standings):
            if len(self._history[seat]) > self._contest.policy.repair_rounds:
                continue
            if self._pay_for_repair(seat, standings):
                has_patch = seat not in standings.done_claims
                self._next_jobs[seat] = self._enter(seat, _repair_of(seat, standings) if has_patch else None)
            else:
                self._run.note(f"{seat} had no round of repair: {OVER_BUDGET}.")
        for seat in self._seats_to_join(standings):
            first_attempt = _repair_of(next(iter(self._seats)), standings)
            self._next_jobs[seat] = self._enter(seat, first_attempt=first_attempt)
        if self._next_jobs and not standings.has_accepted and self._judge.status == "ok":
            self._judge, self._ruling = Judge(status="skipped"), Ruling()
        return bool(self._next_jobs)

    def _seats_to_join(self, standings: Standings) -> list[str]:
        if standings.has_accepted or self._spend_exhausted or (self._claim and self._claim.is_confirmed):
            return []
        if self._waiting and self._no_examiner:
            self._run.note(f"{listed(self._waiting)} did not join, since no patch could be examined.")
            return []
        return self._waiting

    def _seats_to_repair(self, standings: Standings) -> list[str]:
        # With no examiner, no repaired patch could be accepted. In an open dispute, repair would push a
        # possibly correct patch to revert its test change.
        if self._spend_exhausted or self._no_examiner or standings.open_disputes:
            return []
        if (winner := standings.winner) and standings.has_accepted:
            examined = standings.examined(standings.submissions[winner])
            return [winner] if examined and examined.examination.faults else []
        if winner and not self._contest.policy.patch_judge:
            return []
        if self._claim and self._claim.is_refuted and not standings.has_patch:
            return list(standings.done_claims)
        return [
            seat
            for seat, submission in standings.submissions.items()
            if isinstance(standings.decisions[seat], Rejected)
            and submission.verdict.verification != "unknown"
            and submission.work.patch
            and submission.work.patch.files
        ]

    def _pay_for_repair(self, seat: str, standings: Standings) -> bool:
        """A repair is only worth paying for if the budget also allows its examination."""
        member, calls = self._seats[seat].member, implement_workload().per_member
        if not self._contest.policy.patch_judge:
            return self._headroom.take(member, calls)
        with self._headroom.kept_back(self._examiners(standings, member.id)[0].member, EXAMINATION_CALLS):
            return self._headroom.take(member, calls)

    async def _discard_worktrees(self) -> None:
        keep, standings = self._contest.keep_worktrees, self._standings()
        for seat, submissions in self._history.items():
            is_wanted = keep == "all" or (keep == "winner" and seat == standings.winner)
            for submission in submissions:
                work = submission.work
                if is_wanted and submission is standings.submissions[seat]:
                    continue
                # Without a snapshot, the worktree is the only copy of the work.
                if work.patch and work.worktree and await self._executor.discard(work.worktree):
                    submission.work = work.model_copy(update={"worktree": None})

    def _standings(self) -> Standings:
        why = "a better-ranked patch was accepted first" if self._decided else "the run ended first"
        not_examined = self._no_examiner or Missing(why=why)
        history = {seat: list(submissions) for seat, submissions in self._history.items()}
        return Standings(self._contest, history, dict(self._examinations), not_examined, self._ruling)

    @property
    def _spend_exhausted(self) -> bool:
        return any(each[-1].work.error_kind == "spend_exhausted" for each in self._history.values())

    def _outcome(self, standings: Standings) -> tuple[Status, str]:
        if self._unusable:
            return "checks_unavailable", self._unusable
        if not self._decided:
            return "cancelled", f"{tally(standings)} What each had written is on its branch."
        message = describe_outcome(standings, self._baseline or CommitChecks(), self._claim)
        if self._waiting and standings.has_accepted:
            message += f" There was no need for {listed(self._waiting)}."
        if self._spend_exhausted:
            return "spend_exhausted", f"{message} The spend cap was reached."
        return "ok" if standings.winner else "no_winner", message


def _repair_of(seat: str, standings: Standings) -> Repair:
    submission = standings.submissions[seat]
    verdict, examined = standings.verdict(submission), standings.examined(submission)
    return Repair(submission, verdict, standings.decisions[seat], examined)
