"""An arena's verdict: who won and why. The terminal and the reports of both kinds of arena share it."""

import shlex
from collections.abc import Iterator, Sequence

from moot.reports.document import (
    Block,
    Bullets,
    Code,
    Entries,
    Heading,
    Label,
    Mark,
    Paragraph,
    Text,
    codes,
    joined,
)
from moot.reports.views.common import failed_role, failures, opening, request, status_mark
from moot_actors.arena.results import ArenaResult, Contestant
from moot_records.wording import count

MAX_FILES = 8
MAX_FAULTS = 3
MAX_OPEN_CHOICES = 2

_STRENGTHS: dict[str | None, tuple[Mark, str]] = {
    "fixed": (Mark("strong", "good"), "Something that fails on the base commit passes on its patch."),
    "tested": (
        Mark("good", "good"),
        "It adds a test that fails on the base commit and passes on its patch.",
    ),
    "no_regression": (
        Mark("weak", "warning"),
        "That shows only that nothing broke: no check fails on the base and passes on its patch.",
    ),
}
_EVIDENCE = {"fixed": "fixes a failure", "tested": "adds a test", "no_regression": "breaks nothing"}


def winner_of(result: ArenaResult) -> Contestant | None:
    return next((entry for entry in result.contestants if entry.id == result.winner), None)


def evidence_mark(contestant: Contestant) -> Text:
    evidence = contestant.evidence
    return Mark(evidence, "plain", _EVIDENCE[evidence]) if evidence else "–"


def patch_size(contestant: Contestant) -> str:
    if not contestant.changed_files:
        return "no change"
    files = count(len(contestant.changed_files), "file")
    return f"{files}, +{contestant.added_lines} -{contestant.removed_lines}"


def why_it_won(winner: Contestant, result: ArenaResult) -> Iterator[Text]:
    passed = codes(check.name for check in winner.checks if check.counted and check.status == "pass")
    claim: Text = [" passed these checks: ", passed] if passed else " broke none of these checks"
    if winner.decision:
        why = "; ".join(winner.decision_reasons)
        yield [Label("Decision:"), " ", status_mark(winner.decision), f", because {why}."]
    yield [Label("Winner:"), " ", Code(winner.id), claim, "."]
    if strength := _STRENGTHS.get(winner.evidence):
        fixed = [test for check in winner.checks for test in check.fixed]
        yield [
            Label("Evidence:"),
            " ",
            strength[0],
            ". ",
            strength[1],
            [" Fixed: ", some(fixed, 2)] if fixed else "",
        ]
    if (found := winner.examination) and found.ruling == "right" and found.reason:
        yield [Label("Examiner:"), " ", found.reason]
    if result.judge.choice and result.judge.reason:
        whom = "chose it" if result.judge.choice == winner.id else f"preferred {result.judge.choice}"
        yield [Label("Judge:"), f" {whom}. ", result.judge.reason]
    for flag in winner.flags:
        yield [Mark("Flagged as gaming the tests:", "bad"), " ", flag]
    if winner.dispute == "justified":
        yield [
            Mark("It changes existing tests.", "warning"),
            " The examiner found that the task asks for that.",
        ]
    if winner.new_packages:
        yield [Mark("New packages:", "warning"), " ", some(winner.new_packages, MAX_FILES)]
    yield [Label("Patch:"), f" {patch_size(winner)}: ", some(winner.changed_files, MAX_FILES)]


def left_for_the_user(winner: Contestant) -> Iterator[Text]:
    """Yield the winner's warnings, and the first of its remaining faults and of the choices that it made."""
    for warning in winner.warnings:
        yield [Mark("Its author warns:", "warning"), " ", warning]
    if (found := winner.examination) is None:
        return
    for label, entries, limit in (
        (Mark("Fault:", "warning"), found.faults, MAX_FAULTS),
        (Label("Open choice:"), found.open_choices, MAX_OPEN_CHOICES),
    ):
        for number, entry in enumerate(entries[:limit], 1):
            more = len(entries) - limit if number == limit else 0
            yield [label, f" ({more} more in the full report) " if more else " ", entry]


def some(names: list[str], most: int) -> Text:
    return [codes(names[:most]), f" and {len(names) - most:,} more" if names[most:] else ""]


def declines(result: ArenaResult) -> Iterator[Text]:
    for question in result.questions:
        yield [Mark("Question:", "warning"), " ", question]
    if result.declined == "already_done" and result.base_examination:
        yield [Label("Examiner:"), " ", result.base_examination.reason]


def arena_verdict(result: ArenaResult) -> Iterator[Entries]:
    yield Entries(list(declines(result)), lines_each=6, noun="more questions")
    if (winner := winner_of(result)) and result.mode == "implement":
        yield Entries(list(why_it_won(winner, result)), lines_each=2)
        yield Entries(list(left_for_the_user(winner)), lines_each=2, set_off=False, gives_way=True)
    elif winner and winner.proposal:
        lead: Text = [Label("Winner:"), " ", Code(winner.id), ". No code was written or run. "]
        yield Entries([[lead, winner.proposal.approach]], lines_each=6)
        yield Entries(winner.proposal.steps, 2, "- ", "more steps", set_off=False, gives_way=True)
    yield Entries([_rival(each) for each in result.contestants if each is not winner], noun="more rivals")


def arena_steps(result: ArenaResult) -> list[tuple[str, str]]:
    """Return each thing to do, with its command."""
    patched = [each for each in result.contestants if each.changed_files]
    if not patched:
        return []
    if result.applied:
        return [("Applied", ", ".join(result.applied))]
    if result.winner:
        return [("Read", f"moot diff {result.run_id}"), ("Apply", f"moot apply {result.run_id}")]
    return [("Read", shlex.join(["moot", "diff", result.run_id, patched[0].id]))]


def _rival(rival: Contestant) -> Text:
    why = rival.error if rival.status != "ok" else None
    if rival.proposal:
        score = "" if rival.judge_score is None else f"{rival.judge_score:g}/40"
        return [f"{rival.rank}. ", joined([Code(rival.id), score, rival.proposal.approach], " · ")]
    telling = (
        each for each in rival.reasons if each.startswith(("cannot win", "flagged")) or "fails those" in each
    )
    why = why or next(telling, None)
    if not why and rival.examination and rival.decision == "needs_review":
        why = rival.decision_reasons[0]
    if not why and rival.verification == "pass":
        why = f"{_EVIDENCE[rival.evidence or 'no_regression']}; {patch_size(rival)}"
    state = status_mark(rival.verification if rival.status == "ok" else rival.status)
    if rival.verification == "pass" and rival.decision == "rejected":
        state = status_mark("rejected")
    return [f"{rival.rank}. ", joined([Code(rival.id), state, why or next(iter(rival.reasons), "")], " · ")]


def arena_opening(name: str, result: ArenaResult, verdict: Sequence[Block] = ()) -> Iterator[Block]:
    judge = failed_role("judge", result.judge.member, result.judge.error, result)
    yield from opening(
        name,
        result,
        failures(result.contestants) + judge,
        asked=request("Task:", result.task),
        verdict=[*map(Paragraph, declines(result)), *verdict],
    )


def place(contestant: Contestant, result: ArenaResult) -> Iterator[Block]:
    won: Text = [" · ", Mark("winner", "good")] if contestant.id == result.winner else []
    yield Heading(3, [f"{contestant.rank}. ", Code(contestant.id), won])
    yield Bullets(contestant.reasons)
