"""What becomes of a task whose patch was not accepted, and when a campaign waits or gives up."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from moot_actors.arena.implement.verification.red_base import RedBase
from moot_actors.arena.results import ArenaResult, Contestant, RepairRound
from moot_actors.campaign.results import BestAttempt, PatchSize, TaskResult, TaskStatus
from moot_actors.kernel.results import Outage
from moot_actors.verdict.decide import Decision, NeedsReview, Rejected
from moot_actors.verdict.evidence import Missing, PatchEvidence
from moot_records import Record
from moot_records.wording import count

# A broken machine or setup will not fix itself, while hard tasks may well come in a row.
MAX_OUTAGES = 3
MAX_LOSSES = 5
# Tasks that may be about the base's failing checks, and leave them as they were.
MAX_LOSSES_TO_RED_BASE = 2
MAX_FIXED_TESTS = 5

# What a contestant gets in place of reasons that could name an acceptance test.
FAILS_HIDDEN_CHECKS = "It fails checks, some of which you cannot see. Read the task again, for every case."

_TALLIED: dict[TaskStatus, tuple[str, str]] = {
    "needs_answer": ("needs your answer", "need your answer"),
    "held": ("is held for your review", "are held for your review"),
    "already_done": ("was already done", "were already done"),
    "failed": ("failed", "failed"),
}


@dataclass(frozen=True)
class Cause:
    """Tasks with equal causes failed for one reason."""

    kind: str
    is_outage: bool = False
    """Whether it lies in the providers, the checks or the machine, and not in the task."""


SPEND_CAP = Cause("spend_exhausted", is_outage=True)
CHECKS_UNAVAILABLE = Cause("checks_unavailable", is_outage=True)
STILL_RED = Cause("the base's checks still fail")


class TurnedDown(Record):
    """A patch that must not land just because it is handed in until some examiner agrees."""

    commit: str
    by: Literal["user", "examination"]
    task_key: str | None = None
    """If set, this holds only while the task is worded as it was then."""


class LastAttempt(Record):
    """What a task that did not land leaves for its next try."""

    commit: str | None = None
    """A commit whose own change is the patch."""
    findings: str
    """What was wrong. Contestants read this, so it has nothing of the acceptance tests."""
    turned_down: list[TurnedDown] = []
    """Of this try and of those before it."""

    def following(self, earlier: "LastAttempt | None") -> "LastAttempt":
        known = {each.commit: each for each in (*(earlier.turned_down if earlier else ()), *self.turned_down)}
        return self.model_copy(update={"turned_down": list(known.values())})


class NotLanded(Exception):
    """A task has ended without landing. It has no `cause` if it waits for the user, or needs no change."""

    def __init__(self, reason: str, cause: Cause | None, status: TaskStatus = "failed") -> None:
        super().__init__(reason)
        self.cause = cause
        self.status = status


class BlockedByBase(NotLanded):
    """The baseline ended the task's arena. `red_base` is set if another task might fix the cause."""

    def __init__(self, reason: str, red_base: RedBase | None) -> None:
        super().__init__(reason, CHECKS_UNAVAILABLE)
        self.red_base = red_base


def without_a_winner(arena: ArenaResult) -> NotLanded:
    red_base = RedBase.of(arena.baseline, arena.terms) if arena.terms and not arena.obstacles else None
    if arena.status == "checks_unavailable":
        return BlockedByBase(arena.message, red_base)
    if arena.status not in ("ok", "no_winner"):
        return NotLanded(arena.message, Cause(arena.status, is_outage=arena.status != "context_rejected"))
    if arena.declined == "already_done":
        found = arena.base_examination.reason if arena.base_examination else ""
        return NotLanded(
            f"The examiner confirmed that it is already done. {found}".strip(), None, "already_done"
        )
    if arena.declined == "needs_answer":
        return NotLanded(f"It needs your answer: {arena.questions[0]}", None, "needs_answer")
    failures = [each for each in arena.contestants if each.status not in ("ok", "timeout")]
    if len(failures) == len(arena.contestants):
        kinds = " ".join(sorted({each.error_kind or each.status for each in failures}))
        reason = f"No contestant finished. {failures[0].id}: {failures[0].error}"
        return NotLanded(reason, Cause(kinds, is_outage=True))
    if arena.no_examiner and (cause := _cause_of(arena.no_examiner, "examiner")):
        return NotLanded(f"{arena.message} No patch was examined: {arena.no_examiner.why}.", cause)
    checked = [each.checks for each in arena.contestants if each.checks]
    has_hidden_tests = arena.terms is not None and arena.terms.acceptance is not None
    if red_base and checked and not has_hidden_tests and all(map(red_base.is_untouched_by, checked)):
        return NotLanded(f"{arena.message} {red_base.explanation}", STILL_RED)
    verdicts = {each.verification if each.changed_files else "no change" for each in arena.contestants}
    return NotLanded(arena.message, Cause(" ".join(sorted(verdicts))))


def not_accepted(decision: NeedsReview | Rejected, evidence: PatchEvidence) -> NotLanded:
    why = "; ".join(decision.reasons)
    if isinstance(decision, Rejected):
        return NotLanded(f"Its patch was rejected: {why}.", Cause("review"))
    cause = None
    if isinstance(evidence.examination, Missing):
        cause = _cause_of(evidence.examination, "examiner")
    elif isinstance(evidence.review, Missing):
        cause = _cause_of(evidence.review, "reviewers")
    return NotLanded(f"Its patch needs your review: {why}.", cause, "held")


def _cause_of(missing: Missing, who: str) -> Cause | None:
    if missing.cause == "other":
        return None
    return Cause("spend_exhausted" if missing.cause == "spend_cap" else who, is_outage=True)


def best_attempt(arena: ArenaResult) -> BestAttempt | None:
    if (best := next((each for each in arena.contestants if each.changed_files), None)) is None:
        return None
    return BestAttempt(
        run_id=arena.run_id,
        contestant=best.id,
        verification=best.verification,
        branch=best.branch,
        commit=best.commit,
    )


def last_attempt(
    arena: ArenaResult, task_key: str, after_review: Decision | None = None
) -> LastAttempt | None:
    """Return the best patch of an arena that did not land, and what is known against it."""
    findings = list(after_review.reasons) if after_review else []
    findings += [f"A contestant asked: {question}" for question in arena.questions]
    best = next((each for each in arena.contestants if each.changed_files), None)
    if best and best.decision != "accepted":
        if arena.terms and arena.terms.acceptance and best.verification != "pass":
            findings.append(FAILS_HIDDEN_CHECKS)
        else:
            findings += best.decision_reasons
    if best and (examination := best.examination):
        findings += [f"Not met: {text}" for text in examination.unmet]
        findings += [f"Fault: {fault}" for fault in examination.faults]
    if not (best or findings):
        return None
    versions: list[Contestant | RepairRound] = list(arena.contestants)
    versions += [version for contestant in arena.contestants for version in contestant.rounds]
    rejected = [
        version.commit
        for version in versions
        if version.decision == "rejected" and version.examination and version.examination.ruling == "wrong"
    ]
    if best and isinstance(after_review, Rejected):
        rejected.append(best.commit)
    return LastAttempt(
        commit=best.commit if best else None,
        findings="\n".join(findings),
        turned_down=[
            TurnedDown(commit=each, by="examination", task_key=task_key) for each in rejected if each
        ],
    )


def removed_by_user(commit: str) -> LastAttempt:
    findings = "It had landed, and the user removed it from the branch. Do not hand in the same patch again."
    return LastAttempt(commit=commit, findings=findings, turned_down=[TurnedDown(commit=commit, by="user")])


def absent_contestants(arena: ArenaResult) -> list[Outage]:
    """Return the outages that kept contestants from finishing, in an arena that settled nothing."""
    if arena.decision == "accepted" or arena.declined == "already_done":
        return []
    return _of_providers([each for each in arena.outages if each.phase in ("implement", "repair")])


def outages_to_wait_for(arena: ArenaResult) -> list[Outage]:
    """Return the outages that left an arena without any contestant, or without an examiner."""
    if arena.status in ("insufficient_members", "local_unavailable"):
        # They were all there when the campaign was approved, so a local server has gone away.
        return [Outage(member="its members", phase="preflight", kind="unavailable", error=arena.message)]
    if arena.decision == "accepted":
        return []
    examiners = _of_providers([each for each in arena.outages if each.phase.startswith("examine")])
    if arena.no_examiner and examiners:
        return examiners
    absent = absent_contestants(arena)
    return absent if {each.member for each in absent} >= {each.id for each in arena.contestants} else []


def _of_providers(outages: Sequence[Outage]) -> list[Outage]:
    return [outage for outage in outages if outage.kind != "spend_exhausted"]


def arena_fields(arena: ArenaResult) -> dict[str, object]:
    """Return the fields of a `TaskResult` that an arena settles even if it has no winner."""
    return {"questions": arena.questions, "examination": arena.base_examination}


def patch_fields(author: Contestant) -> dict[str, object]:
    """Return the fields of a `TaskResult` that describe this contestant's patch."""
    examination, files = author.examination, len(author.changed_files)
    return {
        "evidence": author.evidence,
        "examination": examination,
        "summary": examination.summary if examination else "",
        "size": PatchSize(files=files, added_lines=author.added_lines, removed_lines=author.removed_lines),
        "passed_checks": [check.name for check in author.checks if check.counted and check.status == "pass"],
        "fixed_tests": [test for check in author.checks for test in check.fixed][:MAX_FIXED_TESTS],
        "new_packages": author.new_packages,
        "warnings": author.warnings,
        "last_message": author.summary or "",
    }


def tally(tasks: Sequence[TaskResult], branch: str) -> str:
    counts = Counter(task.status for task in tasks)
    sentences = [f"{counts['landed']} of {count(len(tasks), 'task')} landed on {branch}."]
    for status, (singular, plural) in _TALLIED.items():
        if number := counts[status]:
            sentences.append(f"{number} {singular if number == 1 else plural}.")
    return " ".join(sentences)


def outcome_fields(
    tasks: list[TaskResult],
    branch: str,
    stopped: str | None,
    older: Mapping[TaskStatus, int],
    *,
    expects_more: bool = False,
) -> dict[str, Any]:
    """Return the fields of a `CampaignResult` that follow from its tasks."""
    is_finished = all(task.is_done for task in tasks) and not expects_more
    stopped = None if is_finished else stopped
    message = tally(tasks, branch)
    older_done = older.get("landed", 0) + older.get("already_done", 0)
    if older:
        message += f" Not listed: {count(sum(older.values()), 'more task')}, {older_done:,} of them done."
    if stopped:
        message += f" It stopped early. {stopped}"
    return {
        "status": "ok" if is_finished and older_done == sum(older.values()) else "incomplete",
        "message": message,
        "stopped": stopped,
        "tasks": tasks,
        "older_tasks": dict(older),
    }


def hopeless_streak(causes: Sequence[Cause | None]) -> int:
    """Return how many of the latest tasks failed for one cause, if that is enough to stop for, or else 0."""
    if not causes or (last := causes[-1]) is None:
        return 0
    limit = MAX_OUTAGES if last.is_outage else MAX_LOSSES
    if last == STILL_RED:
        limit = MAX_LOSSES_TO_RED_BASE
    return limit if causes[-limit:] == [last] * limit else 0
