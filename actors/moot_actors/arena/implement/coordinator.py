"""The implement arena's coordinator: contestants beside the baseline, then cross-tests, then the judge."""

from collections.abc import Mapping, Sequence

from moot_actors.arena.implement.contest import Contest
from moot_actors.arena.implement.contestant import unfinished
from moot_actors.arena.implement.jobs import CheckReport, ContestantJob, Executor, Work
from moot_actors.arena.implement.judge import PatchJudge
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.seat import (
    Answer,
    Ask,
    CheckBase,
    FaceTests,
    Implement,
    OfferTests,
    SeatActor,
    Verified,
    Verify,
)
from moot_actors.arena.implement.standings import Entrant, Standings
from moot_actors.arena.implement.verification.baseline import baseline_checks, baseline_notes, why_unusable
from moot_actors.arena.implement.verification.cross_tests import AuthoredTests, distinct_authors
from moot_actors.arena.implement.verification.verdict import PatchChecks, Verdict, forfeit
from moot_actors.arena.implement.verification.verifier import Verifier
from moot_actors.arena.results import ArenaResult, Judge
from moot_actors.calls.blinding import Blinder
from moot_actors.calls.budget import Headroom
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Seat
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import Status
from moot_actors.kernel.supervision import Crashed, Report, Supervisor

# No seat can have this name: a member's id has a slash.
BASELINE = "base commit"

Actors = Supervisor[Ask, Answer]


class ImplementArena:
    def __init__(
        self, run: RunContext, contest: Contest, seats: Sequence[Seat], executor: Executor, headroom: Headroom
    ) -> None:
        self._run = run
        self._contest = contest
        self._seats = {seat.id: seat for seat in seats}
        self._executor = executor
        self._headroom = headroom
        self._jobs = {seat.id: self._job(seat) for seat in seats}
        self._entries = {
            s: Entrant(unfinished(job, "cancelled", "cancelled")) for s, job in self._jobs.items()
        }
        self._unverified: dict[str, Patch] = {}
        self._passed: dict[str, tuple[Patch, PatchChecks]] = {}
        self._baseline: CheckReport | None = None
        self._unusable: str | None = None
        self._test_authors: list[list[str]] = []
        self._judge = Judge(status="skipped" if contest.policy.patch_judge else "disabled")
        self._preferred: str | None = None
        self._decided = False

    async def run(self) -> None:
        contest = self._contest
        verifier = Verifier(self._run, self._executor, contest.base, contest.policy)
        actors = Actors()
        try:
            async with actors:
                for name in (BASELINE, *self._seats):
                    actors.spawn(name, SeatActor(name, verifier).answer)
                await self._compete(actors)
                if contest.policy.cross_tests and self._baseline and len(self._passed) > 1:
                    await self._cross_test(actors, self._baseline)
        finally:
            for report in actors.unread():
                if not isinstance(report.outcome, Crashed):
                    self._hear(report)
        if contest.policy.patch_judge and not self._spend_exhausted:
            await self._consult_judge()
        self._decided = True
        await self._discard_worktrees()

    def result(self) -> ArenaResult:
        """From what has been heard, so also after a cancel."""
        status, message = self._outcome()
        return ArenaResult(
            run_id=self._run.id,
            status=status,
            message=message,
            task=self._contest.task,
            mode="implement",
            strategy=self._contest.strategy,
            base_commit=self._contest.base,
            winner=self._winner.work.id if self._winner else None,
            contestants=self._standings.contestants(),
            baseline=baseline_checks(self._baseline) if self._baseline else [],
            judge=self._judge,
        )

    def _job(self, seat: Seat) -> ContestantJob:
        contest = self._contest
        return ContestantJob(
            seat=seat.id,
            member=seat.member.id,
            base=contest.base,
            prompt=contest.prompt,
            timeout=seat.timeout,
            policy=contest.policy,
        )

    async def _compete(self, actors: Actors) -> None:
        """Each patch is verified as soon as it and the baseline are in."""
        actors.ask(BASELINE, CheckBase())
        for seat, job in self._jobs.items():
            actors.ask(seat, Implement(job, hand_in=self._take_work))
        while not actors.idle:
            self._hear(await actors.receive())
            if self._unusable:
                for actor in actors.busy:
                    actors.interrupt(actor)
            elif self._baseline:
                for seat, patch in self._unverified.items():
                    if seat not in actors.busy:
                        actors.ask(seat, Verify(patch, self._baseline))

    def _hear(self, report: Report[Answer]) -> None:
        seat = report.actor
        match report.outcome:
            case CheckReport() as baseline:
                self._baseline, self._unusable = baseline, why_unusable(baseline)
                for note in baseline_notes(baseline):
                    self._run.note(note)
            case Work(patch=Patch() as patch) as work if not forfeit(work):
                self._unverified[seat] = patch
            case Verified(verdict, checked):
                patch = self._unverified.pop(seat)
                self._entries[seat].verified = verdict
                if verdict.verification == "pass":
                    self._passed[seat] = patch, checked
            case Crashed(cause) if seat == BASELINE:
                self._unusable = f"The checks could not be run on the base commit: {cause}"
            case Crashed(cause) if self._unverified.pop(seat, None):
                self._entries[seat].verified = Verdict("unknown", [f"its checks could not be run: {cause}"])
            case Crashed() as crash:
                entry = self._entries[seat]
                failure = {"status": "error", "error": crash.error, "error_kind": "failed"}
                entry.work = entry.work.model_copy(update=failure)
                self._run.report_end(Step(seat, "implement"), entry.work)

    def _take_work(self, work: Work) -> None:
        self._entries[work.id].work = work
        for note in work.notes:
            self._run.note(note)

    async def _cross_test(self, actors: Actors, baseline: CheckReport) -> None:
        offers = {
            seat: OfferTests(patch, baseline, checked)
            for seat, (patch, checked) in sorted(self._passed.items())
            if patch.written_tests
        }
        sets = [
            tests
            for tests in (await self._ask_each(actors, offers)).values()
            if isinstance(tests, AuthoredTests)
        ]
        challenges = {
            seat: FaceTests(patch, baseline, of_rivals)
            for seat, (patch, _) in self._passed.items()
            if (of_rivals := [tests for tests in sets if tests.author != seat])
        }
        for seat, results in (await self._ask_each(actors, challenges)).items():
            if isinstance(results, list):
                self._entries[seat].cross_tests = results
        self._test_authors = distinct_authors(sets)

    async def _ask_each(self, actors: Actors, asks: Mapping[str, Ask]) -> dict[str, object]:
        """The answers, in the order of asking."""
        answers: dict[str, object] = dict.fromkeys(asks)
        for seat, ask in asks.items():
            actors.ask(seat, ask)
        while not actors.idle:
            report = await actors.receive()
            answers[report.actor] = report.outcome
            if isinstance(report.outcome, Crashed):
                self._run.note(f"The cross-tests of {report.actor} could not be run: {report.outcome.cause}")
        return answers

    async def _consult_judge(self) -> None:
        patches = {e.work.id: e.work.patch for e in self._standings.tied_at_the_top() if e.work.patch}
        if len({patch.diff for patch in patches.values()}) < 2:
            return
        seat = next(seat for seat in self._seats.values() if self._entries[seat.id].work.status == "ok")
        blinder = Blinder(seat.member for seat in self._seats.values())
        judge = PatchJudge(
            self._run, seat, blinder, self._headroom, self._contest.task, self._contest.context
        )
        self._judge, self._preferred = await judge.choose({s: patch.diff for s, patch in patches.items()})
        if self._preferred is None:
            cause = self._judge.error or "it did not prefer one patch in both orders"
            self._run.note(f"The patch judge left the tie to the risk score: {cause}")

    async def _discard_worktrees(self) -> None:
        keep, winner = self._contest.keep_worktrees, self._winner
        for entry in self._entries.values():
            # Without a snapshot, the worktree is the only copy of the work.
            if keep == "all" or (keep == "winner" and entry is winner) or not entry.work.patch:
                continue
            if entry.work.worktree and await self._executor.discard(entry.work.worktree):
                entry.work = entry.work.model_copy(update={"worktree": None})

    @property
    def _standings(self) -> Standings:
        return Standings(
            entries=list(self._entries.values()),
            base=self._contest.base,
            strategy=self._contest.strategy,
            require_fix=self._contest.policy.require_fix,
            test_authors=self._test_authors,
            preferred=self._preferred,
        )

    @property
    def _winner(self) -> Entrant | None:
        return self._standings.winner() if self._decided else None

    @property
    def _spend_exhausted(self) -> bool:
        return any(entry.work.error_kind == "spend_exhausted" for entry in self._entries.values())

    def _outcome(self) -> tuple[Status, str]:
        if self._unusable:
            return "checks_unavailable", self._unusable
        finished = sum(entry.work.status == "ok" for entry in self._entries.values())
        tally = f"{finished} of {len(self._entries)} contestants finished and {len(self._passed)} passed."
        if not self._decided:
            return "cancelled", f"{tally} What each had written is on its branch."
        winner = self._winner
        verdict = f"{winner.work.id} wins." if winner else self._standings.why_no_winner()
        if self._spend_exhausted:
            return "spend_exhausted", f"The spend cap was reached. {tally} {verdict}"
        return "ok" if winner else "no_winner", f"{tally} {verdict}"
