"""From what is known of each contestant to its place, its reasons and the winner."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from moot_actors.arena.implement.jobs import Work
from moot_actors.arena.implement.patches.risk import MAX_RISK, Risk, assess_risk
from moot_actors.arena.implement.verification.cross_tests import authors_satisfied
from moot_actors.arena.implement.verification.verdict import Verdict, forfeit
from moot_actors.arena.ranking import Candidate, Placing, rank
from moot_actors.arena.results import Contestant, CrossTest, Strategy
from moot_actors.arena.wording import listed

# Risk is too coarse a measure to tell apart patches this close.
TIED_RISK = 1.0
# Enough to put first, of two equal fixes, the one that brings a test.
FAIL_TO_PASS_POINTS = 0.1


@dataclass
class Entrant:
    """What has been heard of one contestant so far."""

    work: Work
    verified: Verdict | None = None
    cross_tests: list[CrossTest] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return (
            forfeit(self.work) or self.verified or Verdict("unknown", ["the run ended before its checks did"])
        )

    @property
    def risk(self) -> Risk | None:
        return assess_risk(self.work.patch.files) if self.work.patch and self.work.patch.files else None


@dataclass(frozen=True, kw_only=True)
class Standings:
    entries: Sequence[Entrant]
    base: str
    strategy: Strategy
    require_fix: bool
    test_authors: Sequence[Sequence[str]] = ()
    """Groups of contestants with telling tests; each counts as one author."""
    preferred: str | None = None
    """By the patch judge."""

    def contestants(self) -> list[Contestant]:
        """Best first."""
        by_id = {entry.work.id: entry for entry in self.entries}
        placings = rank(map(self._candidate, self.entries), self.strategy)
        return [self._contestant(by_id[placing.id], placing) for placing in placings]

    def can_win(self, entry: Entrant) -> bool:
        verdict = entry.verdict
        return verdict.verification == "pass" and (verdict.evidence == "fixed" or not self.require_fix)

    def winner(self) -> Entrant | None:
        first = rank(map(self._candidate, self.entries), self.strategy)[0].id
        return next((entry for entry in self.entries if entry.work.id == first and self.can_win(entry)), None)

    def tied_at_the_top(self) -> list[Entrant]:
        eligible = [(self._candidate(entry), entry) for entry in self.entries if self.can_win(entry)]
        if not eligible:
            return []
        merit, score = max((candidate.merit, candidate.score) for candidate, _ in eligible)
        return [entry for c, entry in eligible if c.merit == merit and score - c.score <= 2 * TIED_RISK]

    def why_no_winner(self) -> str:
        verdicts = {entry.work.id: entry.verdict for entry in self.entries}

        def those(verification: str) -> str:
            return listed(
                [seat for seat, verdict in verdicts.items() if verdict.verification == verification]
            )

        causes = []
        if passed := those("pass"):
            causes.append(
                f"{passed} passed, but fixed nothing that fails on the base, and requireFix is set."
            )
        if known := listed([seat for seat, verdict in verdicts.items() if verdict.only_known_failures]):
            causes.append(
                f"{known} failed only tests that already fail on the base; if fixing them is not the task, "
                "use --allow-known-failures (allowKnownFailures)."
            )
        if changed := those("changed_checks"):
            causes.append(
                f"{changed} passed only with changed checks; if changing them is the task, "
                "use --allow-check-changes (allowCheckChanges)."
            )
        if unknown := [verdict for verdict in verdicts.values() if verdict.verification == "unknown"]:
            causes.append(f"{those('unknown')} could not be verified: {unknown[0].reasons[0].rstrip('.')}.")
        if all(forfeit(entry.work) for entry in self.entries):
            causes.append("No contestant finished with a patch.")
        return " ".join(["No winner.", *(causes or ["No patch passed the checks."])])

    def _authors_satisfied(self, entry: Entrant) -> int:
        return authors_satisfied(entry.work.id, entry.cross_tests, self.test_authors)

    def _has_fail_to_pass_tests(self, entry: Entrant) -> bool:
        return any(entry.work.id in group for group in self.test_authors)

    def _candidate(self, entry: Entrant) -> Candidate:
        work, verdict, risk = entry.work, entry.verdict, entry.risk
        bonus = FAIL_TO_PASS_POINTS * self._has_fail_to_pass_tests(entry)
        return Candidate(
            id=work.id,
            verification=verdict.verification,
            finished=forfeit(work) is None,
            merit=(
                self.can_win(entry),
                verdict.fixes,
                self._authors_satisfied(entry),
                work.id == self.preferred,
            ),
            score=round(2 * (MAX_RISK - risk.value) + bonus, 2) if risk else 0,
            fingerprint=work.patch.fingerprint if work.patch else frozenset(),
        )

    def _reasons(self, entry: Entrant) -> list[str]:
        reasons = list(entry.verdict.reasons)
        if entry.verdict.verification == "pass" and not self.can_win(entry):
            reasons.append("cannot win without a fix, since requireFix is set")
        if entry.verdict.verification == "pass" and self.test_authors:
            failed = [result.author for result in entry.cross_tests if not result.passed]
            reasons.append(
                f"cross-tests: passes the new tests of {self._authors_satisfied(entry)} of "
                f"{len(self.test_authors)} distinct authors"
                + (f"; fails those of {listed(failed)}" if failed else "")
            )
        if self._has_fail_to_pass_tests(entry):
            reasons.append(f"adds tests that fail on the base ({FAIL_TO_PASS_POINTS:+g})")
        if entry.work.id == self.preferred:
            reasons.append("the patch judge preferred it in both orders")
        if entry.risk:
            reasons.append(entry.risk.reason)
        return reasons

    def _contestant(self, entry: Entrant, placing: Placing) -> Contestant:
        patch, verdict = entry.work.patch, entry.verdict
        files = patch.files if patch else []
        return Contestant(
            **entry.work.model_dump(exclude={"patch", "notes"}),
            rank=placing.rank,
            reasons=[*self._reasons(entry), *placing.reasons],
            verification=verdict.verification,
            score=self._candidate(entry).score,
            branch=patch.branch if patch else None,
            commit=patch.commit if patch else None,
            commit_range=f"{self.base}..{patch.commit}" if patch else None,
            checks=list(verdict.checks),
            evidence=verdict.evidence,
            cross_tests=entry.cross_tests,
            changed_files=[file.path for file in files],
            added_lines=sum(file.added_lines for file in files),
            removed_lines=sum(file.removed_lines for file in files),
            risk=entry.risk.value if entry.risk else None,
            diff=patch.diff if patch else None,
        )
