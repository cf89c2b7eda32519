"""The report of a council."""

from collections.abc import Iterator

from moot.reports.document import (
    Block,
    Bullets,
    Card,
    Code,
    Heading,
    Label,
    Paragraph,
    Table,
    Text,
    codes,
    joined,
    passage,
)
from moot.reports.views.common import closing, failed_role, failures, opening, request, status_mark
from moot.reports.views.council_verdict import summing_up
from moot.reports.views.findings import earlier_findings, findings_by_tier, who_said_what
from moot_actors.council.results import Chairman, CouncilResult, Part, StopReason
from moot_records.wording import count, duration

MAX_EXCLUDED_NAMED = 20

_DEBATE_ENDINGS: dict[StopReason, str] = {
    "converged": "the members had converged",
    "unchanged": "a round changed nothing",
    "max_rounds": "that was the limit",
    "too_few_members": "too few members were left",
    "prompt_too_large": "the next prompt did not fit",
    "spend_exhausted": "the spend cap was reached",
    "cancelled": "the run was cancelled",
}


def council_report(result: CouncilResult) -> Iterator[Block]:
    name = "Council review" if result.kind == "review" else "Council design critique"
    yield from opening(
        name,
        result,
        shortfalls(result),
        caveat_of(result),
        request("Question:", result.question),
        [Paragraph(line) for line in summing_up(result)],
    )
    yield from _diff_read(result)
    yield from earlier_findings(result)
    if result.successful_members or result.findings:
        yield from findings_by_tier(result)
        yield from who_said_what(result)
        yield from _chairman(result.chairman)
    if result.parts:
        yield from _parts(result.parts)
    if result.members:
        yield from _members(result)
    yield from closing(result)


def _diff_read(result: CouncilResult) -> Iterator[Block]:
    if (diff := result.reviewed) is None:
        return
    what: Text = "the uncommitted changes"
    if diff.head == diff.base:
        what = [what, " on top of ", Code(diff.base[:12])]
    elif diff.head:
        what = ["the commits ", Code(f"{diff.base[:12]}..{diff.head[:12]}"), ", and any uncommitted changes"]
    yield Paragraph([Label("Diff:"), " ", what, "."])


def caveat_of(result: CouncilResult) -> Text:
    return joined([unread_caveat(result) if result.status == "ok" else "", coverage_caveat(result)], " ")


def unread_caveat(result: CouncilResult) -> Text:
    unread: list[Text] = [[Code(file.path), f" ({file.reason})"] for file in result.unread]
    return [Label("Not reviewed:"), " ", joined(unread, "; "), "."] if unread else ""


def coverage_caveat(result: CouncilResult) -> Text:
    if not result.low_coverage:
        return ""
    if short := [str(part.number) for part in result.parts if part.low_coverage]:
        extent = f"fewer members than that answered in {'parts' if short[1:] else 'part'} {', '.join(short)}"
    else:
        extent = f"{_answered(result)} and quorum is {result.quorum}"
    return [Label("Low coverage:"), f" consensus needs quorum; {extent}."]


def shortfalls(result: CouncilResult) -> list[Text]:
    items = [] if result.parts else failures(result.members)
    if excluded := [file.path for file in result.left_out if file.excluded]:
        more = f" and {len(excluded) - MAX_EXCLUDED_NAMED} more" if excluded[MAX_EXCLUDED_NAMED:] else ""
        items.insert(0, ["Excluded from review: ", codes(excluded[:MAX_EXCLUDED_NAMED]), more, "."])
    for part in result.parts:
        if part.status != "ok":
            items.append(
                f"Part {part.number} ({count(len(part.hunks), 'hunk')}) is {part.status}: {part.message}"
            )
        items += [[f"Part {part.number}: ", failure] for failure in failures(part.members)]
    for each in result.passes:
        if each.status != "ok":
            items.append(
                f"The {each.name} pass {'failed' if each.status == 'failed' else 'was skipped'}: {each.error}"
            )
    items += failed_role("clerk", result.clerk.member, result.clerk.error, result)
    items += failed_role("chairman", result.chairman.member, result.chairman.error, result)
    return items


def _answered(result: CouncilResult) -> str:
    return f"{result.successful_members} of {result.attempted_members} answered"


def _chairman(chairman: Chairman) -> Iterator[Block]:
    if chairman.verdict is None:
        return
    blocks = passage(chairman.verdict, [Label("Verdict:"), " "])
    if chairman.recommended_actions:
        blocks += [
            Paragraph(Label("Recommended actions")),
            Bullets(chairman.recommended_actions, numbered=True),
        ]
    if chairman.dissent:
        blocks += [Paragraph(Label("Dissent")), Bullets(chairman.dissent)]
    yield Heading(2, "Chairman")
    yield Paragraph(["One model's reading of the findings, by ", Code(chairman.member or ""), "."], "quiet")
    yield Card(blocks)


def _parts(parts: list[Part]) -> Iterator[Block]:
    hunks = count(sum(len(part.hunks) for part in parts), "hunk")
    yield Heading(2, "Parts")
    yield Paragraph(
        f"{hunks} in {count(len(parts), 'part')}, each part with a council of its own.",
        "quiet",
    )
    rows: list[list[Text]] = [
        [
            str(part.number),
            status_mark(part.status),
            f"{sum(member.status == 'ok' for member in part.members)}/{len(part.members)}",
            f"{part.characters:,}",
            codes(part.hunks),
        ]
        for part in parts
    ]
    yield Table(["Part", "Status", "Answered", "Characters", "Hunks"], rows)


def _members(result: CouncilResult) -> Iterator[Block]:
    yield Heading(2, "Members")
    rows: list[list[Text]] = [
        [
            Code(member.id),
            status_mark(member.status),
            duration(member.duration_ms),
            duration(member.timeout_ms),
        ]
        for member in result.members
    ]
    yield Table(["Member", "Status", "Time", "Deadline"], rows)
    yield Bullets([[Code(member.id), ": ", member.overall] for member in result.members if member.overall])
    if result.successful_members:
        yield Paragraph(list(_method(result)), "quiet")


def _method(result: CouncilResult) -> Iterator[Text]:
    yield (
        f"{_answered(result)}, from "
        f"{count(result.families, 'model family', 'model families')}; quorum is {result.quorum}. "
    )
    if result.clerk.status == "ok":
        yield ["A clerk (", Code(result.clerk.member or ""), ") grouped the findings. "]
    elif result.findings and result.clerk.status != "not_needed":
        yield "Findings were grouped by their words and places, which can miss a paraphrase. "
    if result.fact_checker.status == "ok":
        yield ["One model (", Code(result.fact_checker.member or ""), ") checked them against the code. "]
    if passes := [each.name for each in result.passes if each.status == "ok"]:
        yield f"These passes also searched the repository: {', '.join(passes)}. "
    if ending := _DEBATE_ENDINGS.get(result.debate.stop_reason):
        yield f"The debate stopped after {count(result.debate.rounds_run, 'round')}: {ending}. "
    if result.debate.rounds_run:
        yield "Only first-round support was independent. "
    yield "Agreement is evidence, not proof: models share blind spots, most of all within a family."
