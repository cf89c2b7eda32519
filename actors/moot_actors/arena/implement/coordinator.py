"""The implement arena's coordinator: contestants beside the baseline, cross-tests, the judge, and repair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from moot_actors.arena.implement.contest import GUIDANCE, Contest
from moot_actors.arena.implement.contestant import unfinished
from moot_actors.arena.implement.cross_testing import cross_test
from moot_actors.arena.implement.entrant import Entrant, Submission
from moot_actors.arena.implement.jobs import CheckReport, ContestantJob, Executor, Work
from moot_actors.arena.implement.judge import PatchJudges
from moot_actors.arena.implement.no_winner import why_no_winner
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.repair import Shortcoming
from moot_actors.arena.implement.seat import Answer, Ask, CheckBase, Implement, SeatActor, Verified, Verify
from moot_actors.arena.implement.standings import BARS, Standings
from moot_actors.arena.implement.verification.baseline import baseline_checks, baseline_notes, why_unusable
from moot_actors.arena.implement.verification.verdict import Verdict, forfeit
from moot_actors.arena.implement.verification.verifier import Verifier
from moot_actors.arena.implement.voting import Ruling
from moot_actors.arena.results import ArenaResult, Judge
from moot_actors.calls.blinding import Blinder
from moot_actors.calls.budget import NO_ROOM, Headroom, implement_workload
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Seat
from moot_actors.kernel.results import Status
from moot_actors.kernel.supervision import Crashed, Report, Supervisor

# No seat can have this name: a member's id has a slash.
BASELINE = "base commit"

Actors = Supervisor[Ask, Answer]


@dataclass(frozen=True)
class Seating:
    contestants: Sequence[Seat]
    judges: Sequence[Seat] = ()
    stand_ins: Sequence[Seat] = ()
    """The contestants' members with a judge's deadline. One of them judges where there are no `judges`."""


class ImplementArena:
    def __init__(
        self, run: RunContext, contest: Contest, seating: Seating, executor: Executor, headroom: Headroom
    ) -> None:
        self._run = run
        self._contest = contest
        self._seating = seating
        self._seats = {seat.id: seat for seat in seating.contestants}
        self._executor = executor
        self._headroom = headroom
        self._entrants = {seat: Entrant(seat, []) for seat in self._seats}
        self._asks = {seat: self._enter(seat, 0) for seat in self._seats}
        self._unverified: dict[str, Patch] = {}
        self._baseline: CheckReport | None = None
        self._unusable: str | None = None
        self._judge = Judge(status="skipped" if contest.policy.patch_judge else "disabled")
        self._ruling = Ruling()
        self._decided = False

    async def run(self) -> None:
        contest = self._contest
        verifier = Verifier(self._run, self._executor, contest.base, contest.policy)
        actors = Actors()
        try:
            async with self._executor.open(), actors:
                for name in (BASELINE, *self._seats):
                    actors.spawn(name, SeatActor(name, verifier).answer)
                actors.ask(BASELINE, CheckBase())
                for round in range(contest.policy.repair_rounds + 1):
                    await self._compete(actors)
                    if self._unusable:
                        break
                    await self._cross_test(actors)
                    await self._consult_judges(round)
                    if round == contest.policy.repair_rounds or not self._begin_repair(round + 1):
                        break
        finally:
            for report in actors.unread():
                if not isinstance(report.outcome, Crashed):
                    self._hear(report)
        self._decided = True
        await self._discard_worktrees()

    def result(self) -> ArenaResult:
        """Return the result from what has been heard, so also after a cancel."""
        standings = self._standings()
        status, message = self._outcome(standings)
        return ArenaResult(
            run_id=self._run.id,
            status=status,
            message=message,
            task=self._contest.task,
            mode="implement",
            strategy=self._contest.strategy,
            base_commit=self._contest.base,
            winner=standings.winner if self._decided and not self._unusable else None,
            contestants=standings.contestants(),
            baseline=baseline_checks(self._baseline) if self._baseline else [],
            obstacles=self._baseline.obstacles if self._baseline else [],
            judge=self._judge,
        )

    def _enter(self, seat_id: str, round: int, shortcoming: Shortcoming | None = None) -> Implement:
        contest, seat = self._contest, self._seats[seat_id]
        job = ContestantJob(
            seat=seat.id,
            member=seat.member.id,
            base=contest.base,
            task=contest.task,
            prompt=contest.prompt,
            guidance=GUIDANCE,
            round=round,
            start=shortcoming.patch.commit if shortcoming else None,
            timeout=seat.timeout,
            policy=contest.policy.visible,
        )
        self._entrants[seat_id].submissions.append(
            Submission(round, unfinished(job, "cancelled", "cancelled"))
        )
        return Implement(job, self._take_work, shortcoming)

    async def _compete(self, actors: Actors) -> None:
        """Each patch is verified as soon as it and the baseline are in."""
        for seat, ask in self._asks.items():
            actors.ask(seat, ask)
        while not actors.idle:
            self._hear(await actors.receive())
            if self._unusable:
                for actor in actors.busy:
                    actors.interrupt(actor)
            elif self._baseline:
                for seat, patch in self._unverified.items():
                    if seat not in actors.busy:
                        actors.ask(seat, Verify(patch, self._baseline, self._entrants[seat].latest.round))

    def _hear(self, report: Report[Answer]) -> None:
        seat = report.actor
        match report.outcome:
            case CheckReport() as baseline:
                self._baseline, self._unusable = baseline, why_unusable(baseline, self._contest.policy)
                for note in baseline_notes(baseline):
                    if note not in (self._unusable or ""):
                        self._run.note(note)
            case Work(patch=Patch() as patch) as work if not forfeit(work):
                self._unverified[seat] = patch
            case Verified(verdict, tests):
                del self._unverified[seat]
                latest = self._entrants[seat].latest
                latest.verified, latest.tests = verdict, tests
            case Crashed(cause) if seat == BASELINE:
                self._unusable = f"The checks could not be run on the base commit: {cause}"
            case Crashed(cause) if self._unverified.pop(seat, None):
                self._entrants[seat].latest.verified = Verdict(
                    "unknown", [f"its checks could not be run: {cause}"]
                )
            case Crashed() as crash:
                latest = self._entrants[seat].latest
                failure = {"status": "error", "error": crash.error, "error_kind": "failed"}
                latest.work = latest.work.model_copy(update=failure)
                self._run.report_end(self._asks[seat].job.step, latest.work)

    def _take_work(self, work: Work) -> None:
        self._entrants[work.id].latest.work = work
        for note in work.notes:
            self._run.note(note)

    async def _cross_test(self, actors: Actors) -> None:
        standings = self._standings()
        patches, submissions = standings.contenders, standings.submissions
        if not (self._contest.policy.cross_tests and self._baseline and len(patches) > 1):
            return
        authored = [tests for seat in sorted(patches) if (tests := submissions[seat].tests)]
        results = await cross_test(
            authored, patches, self._baseline, partial(self._ask_each, actors), BASELINE
        )
        for seat, found in results.items():
            submissions[seat].cross_tests = found

    async def _ask_each(self, actors: Actors, asks: Mapping[str, Ask]) -> dict[str, list[CheckReport]]:
        answers = {}
        for seat, ask in asks.items():
            actors.ask(seat, ask)
        while not actors.idle:
            report = await actors.receive()
            if isinstance(report.outcome, list):
                answers[report.actor] = report.outcome
            elif isinstance(report.outcome, Crashed):
                self._run.note(f"The cross-tests of {report.actor} could not be run: {report.outcome.cause}")
        return answers

    async def _consult_judges(self, round: int) -> None:
        if not self._contest.policy.patch_judge:
            return
        standings = self._standings()
        distinct = {
            patch.identity: seat for seat, patch in sorted(standings.contenders.items(), reverse=True)
        }
        submissions = {seat: standings.submissions[seat] for seat in distinct.values()}
        if not submissions or standings.is_beyond_doubt:
            return
        if self._spend_exhausted:
            self._judge, self._ruling = Judge(status="skipped", error="the spend cap was reached"), Ruling()
        else:
            judges = self._seating.judges or [self._stand_in(standings)]
            blinder = Blinder(seat.member for seat in self._seats.values())
            panel = PatchJudges(
                self._run, self._contest, judges, blinder, self._headroom, self._executor.tree, round
            )
            self._judge, self._ruling = await panel.rule(submissions)
        if self._judge.error:
            self._run.note(
                f"The patch judge gave no ruling, so the patches are ranked without one: {self._judge.error}"
            )
        elif not (self._ruling.choice or self._ruling.none_does_the_task):
            self._run.note("The patch judge's ballots did not agree, so it chose no patch.")

    def _stand_in(self, standings: Standings) -> Seat:
        """Prefer one that has just worked, then one that wrote none of the patches, then one with tools."""
        working = {
            self._seats[s].member.id for s, each in standings.submissions.items() if each.work.status == "ok"
        }
        authors = {self._seats[seat].member.id for seat in standings.contenders}
        return min(
            self._seating.stand_ins or self._seating.contestants,
            key=lambda seat: (
                seat.member.id not in working,
                seat.member.id in authors,
                bool(seat.member.command),
            ),
        )

    def _begin_repair(self, round: int) -> bool:
        """Set the next round's jobs, and tell whether there are any."""
        standings = self._standings()
        # A dispute is the user's to settle. Repair would press the one that may be right to give in.
        if standings.winner or standings.open_disputes or self._spend_exhausted:
            return False
        self._asks = {}
        for seat, submission in standings.submissions.items():
            patch, verdict = submission.work.patch, standings.verdict(seat)
            if not (patch and patch.files) or verdict.verification == "unknown":
                continue
            if not self._headroom.take(self._seats[seat].member, implement_workload().per_member):
                self._run.note(f"{seat} had no round of repair: {NO_ROOM}.")
                continue
            submission.bars = [f"cannot win: it {BARS[bar]}" for bar in standings.bars(seat)]
            shortcoming = Shortcoming(patch, verdict, submission.verified is not None, submission.bars)
            self._asks[seat] = self._enter(seat, round, shortcoming)
        if self._asks and self._judge.status == "ok":
            self._judge, self._ruling = Judge(status="skipped"), Ruling()
        return bool(self._asks)

    async def _discard_worktrees(self) -> None:
        keep, winner = self._contest.keep_worktrees, self._standings().winner
        for entrant in self._entrants.values():
            for submission in entrant.submissions:
                work, is_wanted = (
                    submission.work,
                    keep == "all" or (keep == "winner" and entrant.id == winner),
                )
                # Without a snapshot, the worktree is the only copy of the work.
                if (is_wanted and submission is entrant.standing) or not (work.patch and work.worktree):
                    continue
                if await self._executor.discard(work.worktree):
                    submission.work = work.model_copy(update={"worktree": None})

    def _standings(self) -> Standings:
        return Standings(self._contest, list(self._entrants.values()), self._ruling)

    @property
    def _spend_exhausted(self) -> bool:
        return any(entrant.latest.work.error_kind == "spend_exhausted" for entrant in self._entrants.values())

    def _outcome(self, standings: Standings) -> tuple[Status, str]:
        if self._unusable:
            return "checks_unavailable", self._unusable
        finished = sum(each.work.status == "ok" for each in standings.submissions.values())
        tally = (
            f"{finished} of {len(self._entrants)} contestants finished and {len(standings.passing)} passed."
        )
        if not self._decided:
            return "cancelled", f"{tally} What each had written is on its branch."
        winner = standings.winner
        verdict = (
            f"{winner} wins."
            if winner
            else why_no_winner(standings, self._judge.reason, self._baseline or CheckReport())
        )
        if self._spend_exhausted:
            return "spend_exhausted", f"The spend cap was reached. {tally} {verdict}"
        return "ok" if winner else "no_winner", f"{tally} {verdict}"
