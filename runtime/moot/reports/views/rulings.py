"""What the judge, the examiner and the rounds of repair add to an implement arena's report."""

from collections.abc import Iterator

from moot.reports.document import (
    Block,
    Bullets,
    Card,
    Code,
    Heading,
    Label,
    Listing,
    Mark,
    Paragraph,
    Table,
    Text,
    codes,
)
from moot.reports.views.common import status_mark
from moot_actors.arena.results import ArenaResult, Contestant

_DISPUTES = {
    "open": "passes only with these changes to existing tests, and no examiner ruled on them.",
    "justified": "changes existing tests. The examiner found that the task asks for it; see that you agree.",
}


def changed_assertions(result: ArenaResult) -> Iterator[Block]:
    """Show the changes to old tests on which the verdict turns."""
    for entry in result.contestants:
        matters = entry.id == result.winner or (entry.dispute == "open" and not result.winner)
        if matters and entry.dispute in _DISPUTES and entry.changed_assertions:
            lead = Paragraph(
                [Label("Changed assertions:"), " ", Code(entry.id), " ", _DISPUTES[entry.dispute]]
            )
            yield Card([lead, Listing(entry.changed_assertions, "diff")], "warning")


def judges_section(result: ArenaResult) -> Iterator[Block]:
    if ballots := result.judge.ballots:
        yield Heading(2, "The judge")
        rows: list[list[Text]] = [
            [Code(each.judge), codes(each.order), Code(each.choice) if each.choice else "none", each.reason]
            for each in ballots
        ]
        yield Table(["Judge", "Order shown", "Choice", "Reason"], rows)


def examination_section(contestant: Contestant) -> Iterator[Block]:
    if (found := contestant.examination) is None:
        return
    by: Text = ["Examined by ", Code(contestant.examiner or ""), ":"]
    yield Paragraph([by, " ", status_mark(found.ruling), ". ", found.summary, " ", found.reason])
    requirements: list[Text] = [
        [Mark("met", "good") if each.met else Mark("not met", "bad"), ": ", each.text]
        for each in found.requirements
    ]
    for title, entries in (
        ("Requirements", requirements),
        ("Faults that remain", found.faults),
        ("Choices that the task left open", found.open_choices),
    ):
        if entries:
            yield Paragraph(Label(title))
            yield Bullets(entries)
    if found.counterexample:
        yield Paragraph(Label("Counterexample"))
        yield Listing(found.counterexample, "sh")


def repair_rounds(contestant: Contestant) -> Iterator[Block]:
    if contestant.rounds:
        rows: list[list[Text]] = [
            [
                f"repair {each.round}" if each.round else "first attempt",
                status_mark(each.verification),
                status_mark(each.decision) if each.decision else "–",
                each.reasons[0] if each.reasons else "",
                Code(each.branch or ""),
            ]
            for each in contestant.rounds
        ]
        yield Table(["Round", "Verification", "Decision", "Why", "Branch"], rows)
