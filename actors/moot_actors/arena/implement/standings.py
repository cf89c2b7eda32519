"""Each contestant's decision, rank and reasons. Ranking only orders patches: `decide` says which can win."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

from moot_actors.arena.implement.contest import Contest, Submission
from moot_actors.arena.implement.judge import Ruling
from moot_actors.arena.implement.last_message import decline_in, questions_in, warnings_in
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.patches.scoring import Score, score_patches
from moot_actors.arena.implement.verification.cross_tests import authors_satisfied, distinct_authors
from moot_actors.arena.implement.verification.verdict import Verdict, forfeit
from moot_actors.arena.ranking import Candidate, Placing, rank
from moot_actors.arena.results import Contestant, RepairRound
from moot_actors.verdict.decide import Accepted, Decision, DecisionName, Rejected, decide, unexcused_failures
from moot_actors.verdict.evidence import (
    CheckEvidence,
    Evidence,
    Examination,
    Examined,
    Missing,
    Off,
    PatchEvidence,
)
from moot_records.wording import count, listed

_ABOUT_TESTS = re.compile(r"\b(tests?|specs?|coverage)\b", re.I)


@dataclass(frozen=True)
class Standings:
    """The standings at one moment. Make new ones after hearing more."""

    contest: Contest
    history: Mapping[str, Sequence[Submission]]
    """Each seat's submissions, round by round."""
    examinations: Mapping[str, Examined | Missing]
    """By `Patch.identity`, so identical patches share one."""
    not_examined: Missing
    """Why the other patches have none."""
    ruling: Ruling = field(default_factory=Ruling)

    def contestants(self) -> list[Contestant]:
        """Return the contestants, best first."""
        return [self._contestant(placing) for placing in self._placings]

    @property
    def winner(self) -> str | None:
        first = self._placings[0].id
        return None if isinstance(self.decisions[first], Rejected) else first

    @property
    def has_accepted(self) -> bool:
        return any(isinstance(decision, Accepted) for decision in self.decisions.values())

    @property
    def has_patch(self) -> bool:
        return not all(forfeit(each.work) for each in self.submissions.values())

    @property
    def questions(self) -> list[str]:
        return questions_in(each.work for each in self.submissions.values())

    @property
    def done_claims(self) -> dict[str, str]:
        """Return, by seat, why each says that the task is already done."""
        declines = {seat: decline_in(each.work) for seat, each in self.submissions.items()}
        return {seat: each.text for seat, each in declines.items() if each and each.kind == "already_done"}

    @cached_property
    def submissions(self) -> dict[str, Submission]:
        """Return the submission of each seat that is ranked."""
        return {seat: self._ranked(submissions) for seat, submissions in self.history.items()}

    @cached_property
    def decisions(self) -> dict[str, Decision]:
        return {seat: self._decide(self.evidence(seat)) for seat in self.submissions}

    @cached_property
    def contenders(self) -> dict[str, Patch]:
        """Return the patches that are not rejected, or would not be if an examiner approved of them."""
        return {seat: each.patch for seat, each in self.submissions.items() if self.may_win(each)}

    @property
    def to_examine(self) -> list[Submission]:
        """Return the contenders that have not been examined, in the order in which they should be."""
        waiting = [seat for seat, patch in self.contenders.items() if patch.identity not in self.examinations]
        candidates = [self._candidate(seat, self.submissions[seat].verdict.at_best, 0) for seat in waiting]
        return [self.submissions[placing.id] for placing in rank(candidates, self.contest.strategy)]

    @cached_property
    def open_disputes(self) -> list[str]:
        """Return those that change the code and an existing test, where nothing says if that is right."""
        verdicts = [self.verdict(each) for each in self.submissions.values()]
        if any(verdict.evidence in ("fixed", "tested") for verdict in verdicts):
            return []
        return [
            seat
            for seat, each in self.submissions.items()
            if self._dispute(each) == "open" and each.verdict.changes_behaviour_and_test
        ]

    def evidence(self, seat: str) -> PatchEvidence:
        evidence = self._own_evidence(self.submissions[seat])
        has_disputed_rival = any(other != seat for other in self.open_disputes)
        failed = (each.author for each in self.submissions[seat].cross_tests if not each.passed)
        fails_disputed = any(self._dispute(self.submissions[author]) == "open" for author in failed)
        return evidence.model_copy(
            update={"rival_is_disputed": has_disputed_rival, "fails_disputed_rivals_tests": fails_disputed}
        )

    def verdict(self, submission: Submission) -> Verdict:
        """Return what its checks showed, without the failures that the examiner has excused."""
        if unexcused_failures(self._own_evidence(submission)):
            return submission.verdict
        return submission.verdict.at_best

    def examined(self, submission: Submission) -> Examined | None:
        found = self._examination(submission)
        return found if isinstance(found, Examined) else None

    def may_win(self, submission: Submission) -> bool:
        approval = Examined(examiner="", examination=Examination(ruling="right", justified_test_changes=True))
        at_best = {"examination": self.examined(submission) or approval}
        return not isinstance(
            self._decide(self._own_evidence(submission).model_copy(update=at_best)), Rejected
        )

    def _decide(self, evidence: PatchEvidence) -> Decision:
        return decide(evidence, require_fix=self.contest.policy.require_fix)

    def _ranked(self, submissions: Sequence[Submission]) -> Submission:
        """A repair that did not finish, or that made an accepted patch worse, takes nothing away."""

        def preference(each: Submission) -> tuple[bool, bool, int]:
            return forfeit(each.work) is None, bool(each.work.patch and each.work.patch.files), each.round

        usable = [
            each
            for each in submissions
            if not each.refines or isinstance(self._decide(self._own_evidence(each)), Accepted)
        ]
        return max(usable, key=preference)

    def _own_evidence(self, submission: Submission) -> PatchEvidence:
        patch, verdict = submission.work.patch, submission.verdict
        checks = CheckEvidence(
            verification=verdict.at_best.verification,
            reasons=list(verdict.at_best.reasons),
            strength=verdict.at_best.evidence,
            still_failing=list(verdict.still_failing),
            contradicted_tests=list(verdict.contradicted_tests),
            unrun_tests=list(verdict.unrun_tests),
            not_installed=verdict.not_installed,
            broken_tasks=[task.id for task in submission.broken_tasks],
        )
        return PatchEvidence(
            base=self.contest.base,
            tree=patch.identity if patch else "",
            checks=checks,
            changes_nothing=self._changes_nothing(submission),
            flags=patch.flags if patch else [],
            examination=self._examination(submission),
        )

    def _examination(self, submission: Submission) -> Examined | Missing | Off:
        if not self.contest.policy.patch_judge:
            return Off()
        if submission.verified is None:
            return self.not_examined
        return self.examinations.get(submission.patch.identity, self.not_examined)

    def _changes_nothing(self, submission: Submission) -> bool:
        patch, strength = submission.work.patch, submission.verdict.at_best.evidence
        if patch is None or patch.changes_code or strength == "fixed":
            return False
        # Its own test shows that a new file is used, even if nothing else mentions it.
        if strength == "tested" and any(
            file.role != "test" and file.effect == "stray" for file in patch.files
        ):
            return False
        asks_for_tests = self.contest.policy.allow_check_changes or _ABOUT_TESTS.search(self.contest.task)
        changes_tests = any(
            file.adds_inline_tests or (file.role == "test" and file.effect != "none") for file in patch.files
        )
        return not (asks_for_tests and changes_tests)

    def _dispute(self, submission: Submission) -> Literal["open", "justified", "rejected"] | None:
        if not submission.verdict.contradicted_tests:
            return None
        if (examined := self.examined(submission)) is None:
            return "open"
        return "justified" if examined.examination.justified_test_changes else "rejected"

    @cached_property
    def _scores(self) -> dict[str, Score]:
        contest = self.contest
        passing = {
            seat: each.patch
            for seat, each in self.submissions.items()
            if each.verdict.at_best.verification == "pass"
        }
        records = {seat: contest.records.get(seat.partition("#")[0], 0) for seat in passing}
        return score_patches(passing, contest.task, contest.strategy, records)

    @cached_property
    def _test_authors(self) -> list[list[str]]:
        """The groups of contenders whose tests were run on rivals. Each group counts as one author."""
        ran = {result.author for each in self.submissions.values() for result in each.cross_tests}
        authored = [self.submissions[seat].tests for seat in self.contenders if seat in ran]
        return distinct_authors([tests for tests in authored if tests])

    def _authors_satisfied(self, seat: str) -> int:
        return authors_satisfied(seat, self.submissions[seat].cross_tests, self._test_authors)

    def _broken_rival_tests(self, seat: str) -> list[str]:
        """Return the contenders' new tests that pass on the base, and fail on this seat's patch."""
        results = self.submissions[seat].cross_tests
        names = (name for each in results if each.author in self.contenders for name in each.broke)
        return list(dict.fromkeys(names))

    def _votes(self, seat: str) -> int:
        patch = self.submissions[seat].work.patch
        return self.ruling.votes.get(patch.identity, 0) if patch else 0

    @cached_property
    def _placings(self) -> list[Placing]:
        candidates = [
            self._candidate(seat, self.verdict(each), get_args(DecisionName).index(self.decisions[seat].name))
            for seat, each in self.submissions.items()
        ]
        return rank(candidates, self.contest.strategy)

    def _candidate(self, seat: str, verdict: Verdict, decision_rank: int) -> Candidate:
        submission = self.submissions[seat]
        patch, examined = submission.work.patch, self.examined(submission)
        return Candidate(
            id=seat,
            verification=verdict.verification,
            finished=forfeit(submission.work) is None,
            merit=(
                -decision_rank,
                submission.refines,
                not (examined and examined.examination.ruling == "wrong"),
                not (submission.verdict.unrun_tests or submission.verdict.not_installed),
                self._votes(seat),
                not self._changes_nothing(submission),
                not (patch and patch.flags),
                -get_args(Evidence).index(verdict.evidence or "no_regression"),
                verdict.fixes,
                self._authors_satisfied(seat) if seat in self.contenders else 0,
                not self._broken_rival_tests(seat),
                bool(submission.tests),
            ),
            score=self._scores[seat].points if seat in self._scores else 0,
            fingerprint=patch.fingerprint if patch else frozenset(),
        )

    def _reasons(self, seat: str) -> Iterator[str]:
        submission, decision = self.submissions[seat], self.decisions[seat]
        verdict = self.verdict(submission)
        if decline := decline_in(submission.work):
            yield f"{'asks' if decline.kind == 'question' else 'says it is already done'}: {decline.text}"
        yield from verdict.reasons
        if verdict.at_best.verification == "pass" and not isinstance(decision, Accepted):
            lead = "cannot win" if isinstance(decision, Rejected) else "needs review"
            yield from (f"{lead}: {reason}" for reason in decision.reasons)
        if submission.work.patch:
            yield from (f"flagged as gaming the tests: {flag}" for flag in submission.work.patch.flags)
        if submission.refines:
            yield "revised to fix the faults that the examiner found in its first version"
        elif seat in self.contenders and self._test_authors:
            yield self._cross_test_reason(seat)
            if broken := self._broken_rival_tests(seat):
                yield f"breaks a rival's new tests that pass on the base: {listed(broken)}"
        if submission.tests and verdict.evidence == "fixed":
            yield "adds tests that fail on the base"
        if votes := self._votes(seat):
            yield f"the judge chose it on {votes} of {count(self.ruling.ballots, 'ballot')}"
        if verdict.verification == "pass":
            yield from self._scores[seat].reasons

    def _cross_test_reason(self, seat: str) -> str:
        results = self.submissions[seat].cross_tests
        failed = [each.author for each in results if not each.passed and each.author in self.contenders]
        satisfied, authors = self._authors_satisfied(seat), len(self._test_authors)
        reason = f"cross-tests: passes the new tests of {satisfied} of {authors} distinct authors"
        return f"{reason}; fails those of {listed(failed)}" if failed else reason

    def _contestant(self, placing: Placing) -> Contestant:
        seat = placing.id
        submission, history = self.submissions[seat], self.history[seat]
        patch, verdict, examined = submission.work.patch, self.verdict(submission), self.examined(submission)
        score = self._scores[seat] if verdict.verification == "pass" else None
        files = patch.files if patch else []
        return Contestant(
            **submission.work.model_dump(exclude={"patch", "notes", "transcript", "duration_ms"}),
            transcript=[entry for each in history for entry in each.work.transcript],
            duration_ms=sum(each.work.duration_ms for each in history),
            rank=placing.rank,
            reasons=[*self._reasons(seat), *placing.reasons],
            verification=verdict.verification,
            decision=self.decisions[seat].name,
            decision_reasons=self.decisions[seat].reasons,
            examiner=examined.examiner if examined else None,
            examination=examined.examination if examined else None,
            score=score.points if score else 0,
            branch=patch.branch if patch else None,
            commit=patch.commit if patch else None,
            commit_range=f"{self.contest.base}..{patch.commit}" if patch else None,
            checks=list(verdict.checks),
            evidence=verdict.evidence,
            cross_tests=submission.cross_tests,
            flags=patch.flags if patch else [],
            warnings=_warnings(submission, history) if files else [],
            dispute=self._dispute(submission),
            changed_assertions=(patch.changed_assertions or None) if patch else None,
            rounds=[self._round(each) for each in history] if len(history) > 1 else [],
            new_packages=patch.new_packages if patch else [],
            changed_files=[file.path for file in files],
            added_lines=sum(file.added_lines for file in files),
            removed_lines=sum(file.removed_lines for file in files),
            risk=score.risk if score else None,
            diff=patch.diff if patch else None,
        )

    def _round(self, submission: Submission) -> RepairRound:
        patch, verdict, examined = submission.work.patch, self.verdict(submission), self.examined(submission)
        decision = self._decide(self._own_evidence(submission))
        return RepairRound(
            round=submission.round,
            status=submission.work.status,
            verification=verdict.verification,
            evidence=verdict.evidence,
            decision=decision.name,
            examination=examined.examination if examined else None,
            reasons=list(dict.fromkeys([*decision.reasons, *verdict.reasons])),
            branch=patch.branch if patch else None,
            commit=patch.commit if patch else None,
        )


def _warnings(submission: Submission, history: Sequence[Submission]) -> list[str]:
    """A revision only fixes small faults, so what its author warned of just before still holds."""
    first = submission.round - 1 if submission.refines else submission.round
    return warnings_in("\n".join(each.work.summary or "" for each in history[first : submission.round + 1]))
