"""A council's findings: by tier, and as a grid of who raised which."""

from collections.abc import Iterator, Sequence

from moot.reports.document import (
    Beside,
    Block,
    Bullets,
    Card,
    Code,
    Folded,
    Heading,
    Label,
    Listing,
    Mark,
    Paragraph,
    Table,
    Text,
    Tone,
    codes,
    joined,
    passage,
)
from moot.reports.text import one_line
from moot.reports.views.common import member_columns
from moot_actors.council.results import CouncilResult, Finding, Severity, Source, Tier, severity_rank

TIER_MEANINGS: dict[Tier, str] = {
    "consensus": "Raised by every member that answered, and they reach quorum.",
    "majority": "Raised by more than half of the members attempted.",
    "minority": "Raised by two or more members, but no more than half of those attempted.",
    "singleton": "Raised by one member.",
}
DISPUTED = "Raised by every member, but cleared by the fact check. A person has to decide."
UNGROUNDED = "It quotes code that is not in the context."
NO_SUCH_PLACE = "The file or the line that it names does not exist."

GRID_SUMMARY_CHARACTERS = 36

_TONES: dict[Severity, Tone] = {"high": "bad", "medium": "warning", "low": "quiet"}
_SET_ASIDE = {
    "preexisting": "Older than this change",
    "unclear": "Raised by a pass, and not confirmed",
    "harmless": "True but harmless",
    "refuted": "Refuted",
    "dismissed": "Dismissed",
}


def support(finding: Finding, result: CouncilResult) -> str:
    if finding.found_by:
        return f"{finding.found_by} pass"
    final = f"{finding.support}/{finding.attempted}"
    first = f"{finding.first_round_support}/{finding.attempted}"
    return f"{final} (first round {first})" if result.debate.rounds_run else final


def findings_by_tier(result: CouncilResult) -> Iterator[Block]:
    """Show the confirmed first, then the rest by tier. What is cleared or dismissed is folded away."""
    if not result.findings:
        yield Heading(2, "Findings")
        yield Paragraph("No member that answered raised an issue.")
    listed = by_weight(result.findings)
    standing = [finding for finding in listed if finding.stands]
    sections = {
        "Confirmed": ("The fact check found these in the code.", [f for f in standing if f.is_confirmed]),
        "Disputed": (DISPUTED, [finding for finding in listed if finding.is_disputed]),
    }
    for tier, meaning in TIER_MEANINGS.items():
        sections[tier.capitalize()] = meaning, [f for f in standing if f.tier == tier and not f.is_confirmed]
    for title, (meaning, findings) in sections.items():
        if findings:
            yield Heading(2, f"{title} ({len(findings)})")
            yield Paragraph(meaning, "quiet")
            for finding in findings:
                yield Card(list(finding_blocks(finding, result)), _TONES[finding.severity])
    set_aside = [finding for finding in result.findings if not (finding.stands or finding.is_disputed)]
    for title in _SET_ASIDE.values():
        if findings := [finding for finding in set_aside if _why_set_aside(finding) == title]:
            yield Heading(2, f"{title} ({len(findings)})")
            for finding in findings:
                where = [Paragraph(Code(finding.location), "quiet")] if finding.location else []
                proof = [*passage(finding.summary), *where, *_fact_check(finding)]
                yield Folded([f"{finding.id} · ", one_line(finding.summary, 100)], proof)


def _why_set_aside(finding: Finding) -> str:
    if finding.state == "dismissed":
        return _SET_ASIDE["dismissed"]
    return _SET_ASIDE[finding.fact_check.status if finding.fact_check else "unclear"]


def by_weight(findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings that need attention: the confirmed by severity, the disputed, then the others."""
    confirmed = sorted((f for f in findings if f.is_confirmed), key=lambda f: severity_rank(f.severity))
    disputed = [f for f in findings if f.is_disputed]
    return [*confirmed, *disputed, *(f for f in findings if f.stands and not f.is_confirmed)]


def earlier_findings(result: CouncilResult) -> Iterator[Block]:
    if result.earlier:
        tones: dict[str, Tone] = {"fixed": "good", "open": "bad", "dismissed": "quiet"}
        rows: list[list[Text]] = [
            [
                Mark(each.status, tones[each.status]),
                one_line(each.summary, 160),
                each.reason,
                Code(each.fingerprint),
            ]
            for each in result.earlier
        ]
        yield Heading(2, ["Since run ", Code(result.since or "")])
        yield Table(["Status", "Finding", "Why", "Fingerprint"], rows)


def _fact_check(finding: Finding) -> Iterator[Block]:
    if check := finding.fact_check:
        yield from passage(check.reason or "–", [Label(f"Fact check, {check.status}:"), " "])
        if check.quote and check.status != "unclear":
            yield Paragraph(["In ", Code(check.path or ""), ":"], "quiet")
            yield Listing(check.quote)


def severity_mark(severity: Severity) -> Mark:
    return Mark(severity, _TONES[severity])


def finding_blocks(finding: Finding, result: CouncilResult) -> Iterator[Block]:
    yield Heading(
        3,
        joined(
            [
                finding.id,
                severity_mark(finding.severity),
                support(finding, result),
                "still open" * (finding.state == "open"),
            ],
            " · ",
        ),
    )
    if (place := finding.place) and place.first:
        lines = (f"{row}| {line}" for row, line in enumerate(place.code.split("\n"), place.first))
        yield Beside(passage(finding.summary), Listing("\n".join(lines)))
    else:
        yield from passage(finding.summary)
    if finding.location_missing:
        yield Paragraph([Label("No such place:"), " ", NO_SUCH_PLACE], "warning")
    yield from _fact_check(finding)
    for rejection in finding.rejections:
        yield Paragraph([Label("Rejected"), " by ", Code(rejection.member), ": ", rejection.reason])
    if finding.ungrounded and not finding.is_confirmed:
        yield Paragraph([Label("Ungrounded:"), " ", UNGROUNDED], "warning")
    yield from passage(finding.suggested_fix or "", [Label("Fix:"), " "])
    lone_wording = [source.summary for source in finding.sources] == [finding.summary]
    facts: list[Text | None] = [
        Code(finding.location) if finding.location else None,
        finding.category,
        None if finding.part is None else f"part {finding.part}",
        ["raised by ", codes(finding.members)] if lone_wording and finding.members else None,
    ]
    yield Paragraph(joined(facts, " · "), "quiet")
    if not lone_wording:
        yield Bullets([_wording(source, finding) for source in finding.sources])


def _wording(source: Source, finding: Finding) -> Text:
    """What one member wrote, less what the finding has shown already."""
    elsewhere = Code(source.location) if source.location and source.location != finding.location else None
    differences = joined([source.severity if source.severity != finding.severity else None, elsewhere])
    other_fix = source.suggested_fix if source.suggested_fix != finding.suggested_fix else None
    return [
        Code(source.member),
        [" (", differences, ")"] if differences else "",
        ": ",
        Mark("as above", "quiet") if source.summary == finding.summary else source.summary,
        [" ", Label("Fix:"), " ", other_fix] if other_fix else "",
    ]


def who_said_what(result: CouncilResult) -> Iterator[Block]:
    members = [member.id for member in result.members]
    raised = [finding for finding in result.findings if finding.members]
    if not raised or len(members) < 2:
        return
    yield Heading(2, "Who said what")
    columns, key = member_columns(members)
    rows: list[list[Text]] = [
        [
            f"{finding.id} {one_line(finding.summary.replace('`', ''), GRID_SUMMARY_CHARACTERS)}",
            *(_stance(member, finding, result) for member in members),
        ]
        for finding in raised
    ]
    yield Table(["Finding", *columns], rows)
    yield Paragraph(
        ["Each cell is that member's own severity; a dash means that it did not raise it. ", key], "quiet"
    )


def _stance(member: str, finding: Finding, result: CouncilResult) -> Mark:
    said = {source.severity for source in finding.sources if source.member == member}
    if said:
        return severity_mark(next(severity for severity in _TONES if severity in said))
    outcomes = next((part.members for part in result.parts if part.number == finding.part), result.members)
    answered = any(outcome.id == member and outcome.status == "ok" for outcome in outcomes)
    return Mark("–" if answered else "no answer", "quiet")
