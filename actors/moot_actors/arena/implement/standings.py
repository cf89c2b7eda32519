"""From what is known of each contestant to its place, its reasons and the winner."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

from moot_actors.arena.implement.contest import Contest
from moot_actors.arena.implement.entrant import Entrant, Submission
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.patches.scoring import Score, score_patches
from moot_actors.arena.implement.verification.cross_tests import authors_satisfied, distinct_authors
from moot_actors.arena.implement.verification.verdict import Verdict, forfeit
from moot_actors.arena.implement.voting import Ruling
from moot_actors.arena.ranking import Candidate, Placing, rank
from moot_actors.arena.results import Contestant, Evidence, RepairRound
from moot_records.wording import count, listed

Bar = Literal["idle", "judged_wrong", "no_fix", "disputed"]
"""Why a patch that passed cannot win."""

BARS: dict[Bar, str] = {
    "idle": "changes only comments, layout, notes, docs, tests or stray files",
    "judged_wrong": "does not do the task, as the judge found",
    "no_fix": "neither mends nor brings a test that fails on the base, and requireFix is set",
    "disputed": "has no evidence, while a rival changes the code together with an old test",
}
_ABOUT_TESTS = re.compile(r"\b(tests?|specs?|coverage)\b", re.I)


@dataclass(frozen=True)
class Standings:
    """These are the standings at one moment. Make new ones after hearing more."""

    contest: Contest
    entrants: Sequence[Entrant]
    ruling: Ruling = field(default_factory=Ruling)

    def contestants(self) -> list[Contestant]:
        """Return the contestants, best first."""
        by_id = {entrant.id: entrant for entrant in self.entrants}
        return [self._contestant(by_id[placing.id], placing) for placing in self._placings]

    @property
    def winner(self) -> str | None:
        first = self._placings[0].id
        return first if first in self.passing and not self.bars(first) else None

    @cached_property
    def passing(self) -> dict[str, Patch]:
        return {
            seat: patch for seat, patch in self._patches.items() if self.verdict(seat).verification == "pass"
        }

    @cached_property
    def contenders(self) -> dict[str, Patch]:
        """Return the patches that pass or are disputed."""
        return {
            seat: patch
            for seat, patch in self._patches.items()
            if seat in self.passing or self.submissions[seat].verdict.if_justified
        }

    @cached_property
    def submissions(self) -> dict[str, Submission]:
        return {entrant.id: entrant.standing for entrant in self.entrants}

    @cached_property
    def open_disputes(self) -> list[str]:
        """Return those that change the code and an old test, where no judge and no evidence settles it."""
        if any(self.verdict(seat).evidence != "no_regression" for seat in self.passing):
            return []
        return [s for s in self._patches if self._dispute(s) == "open" and self.verdict(s).contradicts_a_test]

    @property
    def is_beyond_doubt(self) -> bool:
        """Tell whether there is one patch, with evidence that no judge could overrule."""
        return len({patch.identity for patch in self.contenders.values()}) == 1 and all(
            self.verdict(seat).evidence == "fixed" and not patch.flags
            for seat, patch in self.contenders.items()
        )

    def verdict(self, seat: str) -> Verdict:
        verdict = self.submissions[seat].verdict
        return (
            verdict.if_justified if verdict.if_justified and self._dispute(seat) == "justified" else verdict
        )

    def bars(self, seat: str) -> list[Bar]:
        """Return what keeps a passing patch from winning."""
        if (patch := self.passing.get(seat)) is None:
            return []
        evidence = self.verdict(seat).evidence
        is_chosen = self._shown_as(seat) == self.ruling.choice
        holds: dict[Bar, bool] = {
            "idle": self._is_idle(patch, evidence) and not is_chosen,
            "judged_wrong": self.ruling.none_does_the_task and (evidence != "fixed" or bool(patch.flags)),
            "no_fix": self.contest.policy.require_fix and evidence == "no_regression",
            "disputed": bool(self.open_disputes),
        }
        return [bar for bar in holds if holds[bar]]

    def _is_idle(self, patch: Patch, evidence: Evidence | None) -> bool:
        if patch.changes_code or evidence == "fixed":
            return False
        if evidence == "tested" and any(f.role != "test" and f.effect == "stray" for f in patch.files):
            return False
        asks_for_tests = self.contest.policy.allow_check_changes or _ABOUT_TESTS.search(self.contest.task)
        tests = (f for f in patch.files if f.adds_inline_tests or (f.role == "test" and f.effect != "none"))
        return not (asks_for_tests and any(tests))

    def _shown_as(self, seat: str) -> str:
        """Of identical patches, the judges are shown the first author's."""
        identity = self._patches[seat].identity
        return min(
            other
            for other, patch in self._patches.items()
            if patch.identity == identity and self.submissions[other].verified
        )

    def _dispute(self, seat: str) -> Literal["open", "justified", "rejected"] | None:
        if not self.submissions[seat].verdict.if_justified:
            return None
        shown = self._shown_as(seat)
        return (
            "justified"
            if shown in self.ruling.justified
            else "rejected"
            if shown in self.ruling.rejected
            else "open"
        )

    @cached_property
    def _patches(self) -> dict[str, Patch]:
        return {seat: each.work.patch for seat, each in self.submissions.items() if each.work.patch}

    @cached_property
    def _scores(self) -> dict[str, Score]:
        contest = self.contest
        records = {seat: contest.records.get(seat.partition("#")[0], 0) for seat in self.passing}
        return score_patches(self.passing, contest.task, contest.strategy, records)

    @cached_property
    def _test_authors(self) -> list[list[str]]:
        """The groups of passing contestants whose tests were run on rivals. Each counts as one author."""
        ran = {result.author for each in self.submissions.values() for result in each.cross_tests}
        return distinct_authors(
            [tests for s in self.passing if s in ran and (tests := self.submissions[s].tests)]
        )

    def _authors_satisfied(self, seat: str) -> int:
        return authors_satisfied(seat, self.submissions[seat].cross_tests, self._test_authors)

    def _votes(self, seat: str) -> int:
        return self.ruling.votes.get(self._shown_as(seat), 0) if seat in self.contenders else 0

    @cached_property
    def _placings(self) -> list[Placing]:
        return rank(map(self._candidate, self.submissions), self.contest.strategy)

    def _candidate(self, seat: str) -> Candidate:
        work, verdict = self.submissions[seat].work, self.verdict(seat)
        return Candidate(
            id=seat,
            verification=verdict.verification,
            finished=forfeit(work) is None,
            merit=(
                not self.bars(seat),
                "idle" not in self.bars(seat),
                not (work.patch and work.patch.flags),
                -get_args(Evidence).index(verdict.evidence or "no_regression"),
                verdict.fixes,
                self._authors_satisfied(seat) if seat in self.passing else 0,
                self._votes(seat),
                bool(self.submissions[seat].tests),
            ),
            score=self._scores[seat].points if seat in self._scores else 0,
            fingerprint=work.patch.fingerprint if work.patch else frozenset(),
        )

    def _reasons(self, seat: str) -> list[str]:
        submission, verdict = self.submissions[seat], self.verdict(seat)
        reasons = [*verdict.reasons, *(f"cannot win: it {BARS[bar]}" for bar in self.bars(seat))]
        if seat in self._patches:
            reasons += [f"flagged as gaming the tests: {flag}" for flag in self._patches[seat].flags]
        if self._dispute(seat) == "rejected":
            reasons.append("the judge did not find its changes to old tests justified by the task")
        if seat in self.passing and self._test_authors:
            failed = [r.author for r in submission.cross_tests if not r.passed and r.author in self.passing]
            reasons.append(
                f"cross-tests: passes the new tests of {self._authors_satisfied(seat)} of "
                f"{len(self._test_authors)} distinct authors"
                + (f"; fails those of {listed(failed)}" if failed else "")
            )
        if submission.tests and verdict.evidence == "fixed":
            reasons.append("adds tests that fail on the base")
        if votes := self._votes(seat):
            reasons.append(f"the judge chose it on {votes} of {count(self.ruling.ballots, 'ballot')}")
        return [*reasons, *(self._scores[seat].reasons if seat in self._scores else ())]

    def _contestant(self, entrant: Entrant, placing: Placing) -> Contestant:
        seat, work = entrant.id, entrant.standing.work
        patch, verdict, score = work.patch, self.verdict(seat), self._scores.get(seat)
        files = patch.files if patch else []
        return Contestant(
            **work.model_dump(exclude={"patch", "notes", "transcript", "duration_ms"}),
            transcript=[entry for each in entrant.submissions for entry in each.work.transcript],
            duration_ms=sum(each.work.duration_ms for each in entrant.submissions),
            rank=placing.rank,
            reasons=[*self._reasons(seat), *placing.reasons],
            verification=verdict.verification,
            score=score.points if score else 0,
            branch=patch.branch if patch else None,
            commit=patch.commit if patch else None,
            commit_range=f"{self.contest.base}..{patch.commit}" if patch else None,
            checks=list(verdict.checks),
            evidence=verdict.evidence,
            cross_tests=entrant.standing.cross_tests,
            flags=patch.flags if patch else [],
            dispute=self._dispute(seat),
            changed_assertions=(patch.changed_assertions or None) if patch else None,
            rounds=[self._round(entrant, each) for each in entrant.submissions if entrant.latest.round],
            changed_files=[file.path for file in files],
            added_lines=sum(file.added_lines for file in files),
            removed_lines=sum(file.removed_lines for file in files),
            risk=score.risk if score else None,
            diff=patch.diff if patch else None,
        )

    def _round(self, entrant: Entrant, submission: Submission) -> RepairRound:
        verdict = self.verdict(entrant.id) if submission is entrant.standing else submission.verdict
        patch = submission.work.patch
        return RepairRound(
            round=submission.round,
            status=submission.work.status,
            verification=verdict.verification,
            evidence=verdict.evidence,
            reasons=[*submission.bars, *verdict.reasons],
            branch=patch.branch if patch else None,
            commit=patch.commit if patch else None,
        )
