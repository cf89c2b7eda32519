"""The message of an implement arena: who won and how far to trust it, or why no one did."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from moot_actors.arena.implement.jobs import CommitChecks
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.standings import Standings
from moot_actors.calls.replies import clip
from moot_actors.verdict.decide import Accepted, examiners_doubts
from moot_actors.verdict.evidence import Examination, Examined, Missing
from moot_records.wording import listed

MAX_DISPUTED_LINES = 6
MAX_REASON_CHARS = 400

_ALLOW_CHANGES = "use --allow-check-changes (allowCheckChanges)."


@dataclass(frozen=True)
class DoneClaim:
    """A contestant says that the base already does the task. Only the examiner can confirm that."""

    seat: str
    doubt: str | None
    examination: Examination | None = None
    is_refuted: bool = False
    """Whether something was found to be missing, as opposed to the claim being left in doubt."""

    @classmethod
    def judged(cls, seat: str, found: Examined | Missing) -> "DoneClaim":
        if isinstance(found, Missing):
            return cls(seat, f"it was not examined: {found.why}")
        examination = found.examination
        if not any(examiners_doubts(found)):
            return cls(seat, None, examination)
        unmet = examination.unmet
        why = clip(unmet[0] if unmet else examination.reason, MAX_REASON_CHARS).rstrip(".")
        doubt = "the examiner did not confirm it" + (f": {why}" if why else "")
        return cls(seat, doubt, examination, is_refuted=examination.ruling == "wrong" or bool(unmet))

    @property
    def is_confirmed(self) -> bool:
        return self.doubt is None


def declined(standings: Standings, claim: DoneClaim | None) -> Literal["needs_answer", "already_done"] | None:
    if standings.has_patch:
        return None
    if claim and claim.is_confirmed:
        return "already_done"
    return "needs_answer" if standings.questions else None


def tally(standings: Standings) -> str:
    submissions = standings.submissions.values()
    finished = sum(each.work.status == "ok" for each in submissions)
    passed = sum(standings.verdict(each).verification == "pass" for each in submissions)
    return f"{finished} of {len(submissions)} contestants finished and {passed} passed."


def describe_outcome(standings: Standings, baseline: CommitChecks, claim: DoneClaim | None) -> str:
    match declined(standings, claim):
        case "already_done":
            return "Already done: the examiner confirmed that the base commit needs no change."
        case "needs_answer":
            return "Needs your answer: no contestant wrote a patch. Add it to the task, and run that."
    if (winner := standings.winner) is None:
        unconfirmed = f" {claim.seat} says that it is already done, but {claim.doubt}." if claim else ""
        return f"{tally(standings)} {_why_no_winner(standings, baseline)}{unconfirmed}"
    decision = standings.decisions[winner]
    if isinstance(decision, Accepted):
        return f"{tally(standings)} {winner} wins, and its patch is accepted."
    why = clip("; ".join(decision.reasons), MAX_REASON_CHARS).rstrip(".")
    return f"Needs review: {why}. {tally(standings)} {winner} wins, but read its patch before you merge it."


def _why_no_winner(standings: Standings, baseline: CommitChecks) -> str:
    if disputes := standings.open_disputes:
        return _describe_dispute(disputes, standings.submissions[disputes[0]].patch)
    causes = [*_rejections(standings), *_check_failures(standings, baseline)]
    if not standings.has_patch:
        causes.append("No contestant finished with a patch.")
    return " ".join(["No winner.", *(causes or ["No patch passed the checks."])])


def _rejections(standings: Standings) -> Iterator[str]:
    """Explain the patches that passed their checks."""
    seats_by_reason = defaultdict(list)
    for seat, submission in standings.submissions.items():
        if standings.verdict(submission).verification == "pass":
            seats_by_reason[standings.decisions[seat].reasons[0]].append(seat)
    for reason, seats in seats_by_reason.items():
        yield f"{listed(seats)} passed, but {clip(reason, MAX_REASON_CHARS)}."


def _check_failures(standings: Standings, baseline: CommitChecks) -> Iterator[str]:
    verdicts = {seat: standings.verdict(each) for seat, each in standings.submissions.items()}
    if known := [seat for seat, verdict in verdicts.items() if verdict.only_known_failures]:
        if any(verdicts[seat].if_excused for seat in known):
            remedy = "no examiner ruled on whether the task is about them."
        elif baseline.obstacles or not baseline.some_test_passes:
            # Here --allow-known-failures would let an untested patch win.
            remedy = "if fixing them is not the task, `moot check` shows why they fail."
        else:
            remedy = "if fixing them is not the task, use --allow-known-failures (allowKnownFailures)."
        what = "tests" if any(run.failed_tests for run in baseline.runs) else "checks"
        yield f"{listed(known)} failed only {what} that already fail on the base; {remedy}"
    if changed := [seat for seat, verdict in verdicts.items() if verdict.verification == "changed_checks"]:
        remedy = f"if changing them is the task, {_ALLOW_CHANGES}"
        yield f"{listed(changed)} passed only with changed checks; {remedy}"
    if unknown := [seat for seat, verdict in verdicts.items() if verdict.verification == "unknown"]:
        yield f"{listed(unknown)} could not be verified: {verdicts[unknown[0]].reasons[0].rstrip('.')}."


def _describe_dispute(seats: list[str], patch: Patch) -> str:
    edits = re.findall(r"^([+-])(?![+-]{2} )\s*(\S.{0,120})", patch.changed_assertions, re.M)
    shown = "; ".join(f"`{sign} {text.replace('`', ' ')}`" for sign, text in edits[:MAX_DISPUTED_LINES])
    where = f"{listed(patch.changed_checks)}: {shown}" if shown else listed(patch.changed_checks)
    return (
        f"No winner, because of a dispute that no examiner settled: {listed(seats)} changed the code "
        f"together with what an existing test expects, in {where}. "
        f"If the task asks for that, `moot apply` it with --contestant {seats[0]}, or {_ALLOW_CHANGES}"
    )
