"""The verdict of a council: what it comes to, and the findings that matter."""

from collections.abc import Iterator

from moot.reports.document import Code, Entries, Label, Mark, Text, joined
from moot.reports.views.findings import by_weight, severity_mark
from moot_actors.council.results import CouncilResult, Finding
from moot_records.wording import count


def summing_up(result: CouncilResult) -> Iterator[Text]:
    if not (result.successful_members or result.findings):
        return
    standing = [finding for finding in result.findings if finding.stands]
    confirmed = sum(finding.is_confirmed for finding in standing)
    agreed = sum(finding.support > 1 and not finding.is_confirmed for finding in standing)
    severe = sum(
        finding.severity == "high" and (finding.is_confirmed or finding.support > 1) for finding in standing
    )
    disputed = sum(finding.is_disputed for finding in result.findings)
    older = sum(_is_older(finding) for finding in result.findings)
    counts = {
        "confirmed in the code": confirmed,
        "disputed": disputed,
        "raised by several members": agreed,
        "raised by one": len(standing) - confirmed - agreed,
        "older than the change": older,
        "dismissed or ruled out": len(result.findings) - len(standing) - disputed - older,
    }
    if severe:
        lead = Mark(f"{count(severe, 'high-severity finding')}.", "bad")
    elif disputed:
        lead = Mark("The members and the fact check disagree.", "warning")
    elif standing:
        lead = Mark("No high-severity finding is confirmed or shared.", "warning")
    else:
        is_sure = result.is_complete and not any(finding.is_unchecked for finding in result.findings)
        lead = Mark("No finding stands.", "good" if is_sure else "warning")
    tally = ", ".join(f"{number} {what}" for what, number in counts.items() if number)
    yield [Label("Verdict:"), " ", lead, f" Findings: {tally}." if tally else ""]
    if result.earlier:
        fixed = sum(each.status == "fixed" for each in result.earlier)
        still = sum(each.status == "open" for each in result.earlier)
        yield f"Of the earlier findings, {fixed} fixed and {still} still open."


def _is_older(finding: Finding) -> bool:
    check = finding.fact_check
    return check is not None and check.status == "preexisting" and not finding.is_disputed


def council_verdict(result: CouncilResult) -> Iterator[Entries]:
    chairman: list[Text] = [[Label("Chairman:"), " ", said]] if (said := result.chairman.verdict) else []
    yield Entries([*summing_up(result), *chairman], lines_each=3)
    standing = by_weight(result.findings)
    yield Entries([_finding(each) for each in standing], 3, noun="more findings", gives_way=True)
    if not standing:
        answers: list[Text] = [[Code(each.id), ": ", each.overall] for each in result.members if each.overall]
        yield Entries(answers, 3, noun="more answers", gives_way=True)


def _finding(finding: Finding) -> Text:
    check = finding.fact_check
    facts: list[Text | None] = [
        Label(finding.id),
        severity_mark(finding.severity),
        f"{finding.found_by} pass" if finding.found_by else f"{finding.support}/{finding.attempted}",
        Mark(check.status, "bad" if finding.is_confirmed else "quiet") if check else None,
        Code(finding.location) if finding.location else None,
        Mark("no such place", "warning") if finding.location_missing else None,
    ]
    return [joined(facts, " · "), " — ", finding.summary]
