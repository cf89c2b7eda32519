"""`moot ledger`."""

import math
from collections.abc import Iterator

import trio

from moot.operations import Action, Call
from moot.reports.document import Block, Code, Paragraph, Table, Text
from moot.requests import Arguments
from moot.state.ledger import read_ledger
from moot.state.ledger_summary import LedgerSummary, MemberSummary, summarise
from moot_records.wording import count, dollars, duration


class LedgerRequest(Arguments):
    """Show each member's success rate, latency and cost."""


async def _summary(request: LedgerRequest, call: Call) -> LedgerSummary:
    return summarise(await trio.to_thread.run_sync(read_ledger, call.state.folder))


def _report(summary: LedgerSummary) -> Iterator[Block]:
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
