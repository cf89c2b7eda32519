"""The report of a plan arena."""

from collections.abc import Iterator

from moot.reports.document import Block, Bullets, Card, Code, Heading, Label, Paragraph, Table, Text, passage
from moot.reports.views.arena_verdict import arena_opening, place
from moot.reports.views.common import closing, status_mark
from moot_actors.arena.results import ArenaResult, Contestant
from moot_records.wording import duration


def plan_report(result: ArenaResult) -> Iterator[Block]:
    yield from arena_opening("Plan arena", result)
    if result.contestants:
        yield from _ranking(result)
    for contestant in result.contestants:
        yield Card(list(_proposal(contestant, result)), "good" if contestant.id == result.winner else "plain")
    yield from closing(result)


def _ranking(result: ArenaResult) -> Iterator[Block]:
    judged = result.judge.status == "ok"
    basis: Text = "Ranked by each proposal's own estimate of its risk"
    if judged:
        basis = ["Ranked by a blind judge (", Code(result.judge.member or ""), "), with four marks out of 10"]
    yield Heading(2, "Ranking")
    yield Paragraph([Label("A plan ranking verifies nothing:"), " no code was written or run."])
    marks = ["Score", "Coverage", "Feasibility", "Verification", "Risk evidence"] if judged else []
    rows: list[list[Text]] = [
        [
            str(contestant.rank),
            Code(contestant.id),
            *(_marks(contestant) if judged else []),
            f"{contestant.proposal.risk_score:g}/20"
            if contestant.proposal
            else status_mark(contestant.status),
            duration(contestant.duration_ms),
        ]
        for contestant in result.contestants
    ]
    header = ["Rank", "Contestant", *marks, "Own risk", "Time"]
    # The first reason is the score. The others say how the strategy or a tie changed the order.
    adjustments = ["; ".join(contestant.reasons[1:]) for contestant in result.contestants]
    if any(adjustments):
        header.insert(2, "Why this rank")
        for row, adjustment in zip(rows, adjustments, strict=True):
            row.insert(2, adjustment or "its score")
    yield Table(header, rows)
    yield Paragraph([basis, ", under the strategy ", Code(result.strategy), "."], "quiet")


def _marks(contestant: Contestant) -> list[str]:
    if (rubric := contestant.rubric) is None or contestant.judge_score is None:
        return ["–"] * 5
    marks = rubric.requirement_coverage, rubric.feasibility, rubric.verification_plan, rubric.risk_evidence
    return [f"{contestant.judge_score:g}/40", *(f"{mark:g}" for mark in marks)]


def _proposal(contestant: Contestant, result: ArenaResult) -> Iterator[Block]:
    yield from place(contestant, result)
    if (proposal := contestant.proposal) is None:
        return
    yield from passage(proposal.approach, [Label("Approach:"), " "])
    if proposal.steps:
        yield Paragraph(Label("Steps"))
        yield Bullets(proposal.steps, numbered=True)
    if proposal.risks:
        yield Paragraph(Label("Risks"))
        yield Bullets(proposal.risks)
