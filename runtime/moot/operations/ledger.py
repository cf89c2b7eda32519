"""`moot ledger`."""

import math
from collections.abc import Iterator

import trio

from moot.operations import Action, Call
from moot.reports.document import Block, Code, Paragraph, Table, Text
from moot.requests import Arguments
from moot.state.ledger import read_ledger
from moot.state.ledger_summary import LedgerSummary, MemberSummary, summarise
from moot.state.patch_ledger import PatchSummary
from moot_records.wording import count, dollars, duration


class LedgerRequest(Arguments):
    """Show each member's reliability, cost and accepted patches."""


async def _summary(request: LedgerRequest, call: Call) -> LedgerSummary:
    await call.state.patch_ledger.flush()
    content = await trio.to_thread.run_sync(read_ledger, call.state.folder)
    return summarise(content, call.state.patch_ledger.history())


def _report(summary: LedgerSummary) -> Iterator[Block]:
    yield from _calls(summary)
    if summary.patches:
        yield Paragraph(f"Patches in the last {count(summary.arenas, 'implement arena')}:")
        header = ["Member", "Entered", "Accepted", "Not examined", "Won", "Cost per accepted patch"]
        yield Table(header, [_patch_row(each) for each in summary.patches])


def _patch_row(patches: PatchSummary) -> list[Text]:
    cost = "unknown" if patches.accepted else "-"
    if patches.usd_per_accepted is not None:
        cost = dollars(patches.usd_per_accepted)
    counts = (patches.entered, patches.accepted, patches.unexamined, patches.won)
    return [Code(patches.member), *(f"{number:,}" for number in counts), cost]


def _calls(summary: LedgerSummary) -> Iterator[Block]:
    if summary.unreadable_lines:
        yield Paragraph(f"Left out: {count(summary.unreadable_lines, 'line')} that could not be read.")
    if summary.since is None:
        yield Paragraph("The ledger has no calls yet.")
        return
    calls = count(sum(member.calls for member in summary.members), "call")
    yield Paragraph(f"{calls} since {summary.since.astimezone():%Y-%m-%d %H:%M}, counting each retry.")
    header = ["Member", "Calls", "Success", "Median", "95th", "Cost", "Other outcomes"]
    yield Table(header, [_row(member) for member in summary.members])


def _row(member: MemberSummary) -> list[Text]:
    return [
        Code(member.member),
        f"{member.calls:,}",
        # Rounded down, so that 100% means no failure.
        "-" if member.success_rate is None else f"{math.floor(round(member.success_rate * 100, 6))}%",
        *("-" if ms is None else duration(ms) for ms in (member.median_ms, member.p95_ms)),
        _cost(member),
        ", ".join(f"{number} {outcome}" for outcome, number in member.outcomes.items() if outcome != "ok"),
    ]


def _cost(member: MemberSummary) -> str:
    if member.cost_usd is not None:
        return dollars(member.cost_usd)
    return f"at least {dollars(member.known_usd)}" if member.known_usd else "unknown"


OPERATION = Action(
    name="ledger",
    request=LedgerRequest,
    result=LedgerSummary,
    handler=_summary,
    view=_report,
    read_only=True,
    state_only=True,
)
