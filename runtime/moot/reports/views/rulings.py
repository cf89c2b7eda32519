"""What the judges and the rounds of repair add to an implement arena's report."""

from collections.abc import Iterator

from moot.reports.document import Block, Card, Code, Heading, Label, Listing, Paragraph, Table, Text, codes
from moot.reports.views.common import status_mark
from moot_actors.arena.results import ArenaResult, Contestant

_DISPUTES = {
    "open": "passes only with these changes to old tests. No judge settled whether the task asks for them.",
    "justified": "changes old tests. The judge found that the task asks for it; see that you agree.",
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


def repair_rounds(contestant: Contestant) -> Iterator[Block]:
    if contestant.rounds:
        rows: list[list[Text]] = [
            [
                f"repair {each.round}" if each.round else "first attempt",
                status_mark(each.verification),
                each.reasons[0] if each.reasons else "",
                Code(each.branch or ""),
            ]
            for each in contestant.rounds
        ]
        yield Table(["Round", "Verification", "Why", "Branch"], rows)
