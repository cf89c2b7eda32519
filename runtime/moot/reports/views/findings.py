"""A council's findings: by tier, and as a grid of who raised which."""

from collections.abc import Iterator

from moot.reports.document import (
    Block,
    Bullets,
    Card,
    Code,
    Heading,
    Label,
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
from moot_actors.council.results import CouncilResult, Finding, Severity, Source, Tier

TIER_MEANINGS: dict[Tier, str] = {
    "consensus": "Raised by every member that answered, and they reach quorum.",
    "majority": "Raised by more than half of the members attempted.",
    "minority": "Raised by two or more members, but no more than half of those attempted.",
    "singleton": "Raised by one member.",
}
UNGROUNDED = "It quotes code that is not in the context."

GRID_SUMMARY_CHARACTERS = 36

_TONES: dict[Severity, Tone] = {"high": "bad", "medium": "warning", "low": "quiet"}


def support(finding: Finding, result: CouncilResult) -> str:
    final = f"{finding.support}/{finding.attempted}"
    first = f"{finding.first_round_support}/{finding.attempted}"
    return f"{final} (first round {first})" if result.debate.rounds_run else final


def findings_by_tier(result: CouncilResult) -> Iterator[Block]:
    if not result.findings:
        yield Heading(2, "Findings")
        yield Paragraph("No member that answered raised an issue.")
    for tier, meaning in TIER_MEANINGS.items():
        if findings := [finding for finding in result.findings if finding.tier == tier]:
            yield Heading(2, f"{tier.capitalize()} ({len(findings)})")
            yield Paragraph(meaning, "quiet")
            for finding in findings:
                yield Card(list(_finding(finding, result)), _TONES[finding.severity])


def _severity(severity: Severity) -> Mark:
    return Mark(severity, _TONES[severity])


def _finding(finding: Finding, result: CouncilResult) -> Iterator[Block]:
    yield Heading(3, joined([finding.id, _severity(finding.severity), support(finding, result)], " · "))
    yield from passage(finding.summary)
    if finding.ungrounded:
        yield Paragraph([Label("Ungrounded:"), " ", UNGROUNDED], "warning")
    yield from passage(finding.suggested_fix or "", [Label("Fix:"), " "])
    lone_wording = [source.summary for source in finding.sources] == [finding.summary]
    facts: list[Text | None] = [
        Code(finding.location) if finding.location else None,
        finding.category,
        None if finding.part is None else f"part {finding.part}",
        ["raised by ", codes(finding.members)] if lone_wording else None,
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
    if not result.findings or len(members) < 2:
        return
    yield Heading(2, "Who said what")
    columns, key = member_columns(members)
    rows: list[list[Text]] = [
        [
            f"{finding.id} {one_line(finding.summary.replace('`', ''), GRID_SUMMARY_CHARACTERS)}",
            *(_stance(member, finding, result) for member in members),
        ]
        for finding in result.findings
    ]
    yield Table(["Finding", *columns], rows)
    yield Paragraph(
        ["Each cell is that member's own severity; a dash means that it did not raise it. ", key], "quiet"
    )


def _stance(member: str, finding: Finding, result: CouncilResult) -> Mark:
    said = {source.severity for source in finding.sources if source.member == member}
    if said:
        return _severity(next(severity for severity in _TONES if severity in said))
    outcomes = next((part.members for part in result.parts if part.number == finding.part), result.members)
    answered = any(outcome.id == member and outcome.status == "ok" for outcome in outcomes)
    return Mark("–" if answered else "no answer", "quiet")
