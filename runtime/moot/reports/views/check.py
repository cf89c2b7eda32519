"""The report of `moot check`."""

from collections.abc import Iterator

from moot.reports.document import Block, Code, Paragraph, Table, Text
from moot.reports.views.checks import check_findings
from moot.reports.views.common import closing, opening, status_mark
from moot_actors.arena.results import CheckResult
from moot_records.wording import duration


def check_report(result: CheckResult) -> Iterator[Block]:
    yield from opening("Check", result)
    rows: list[list[Text]] = [
        [Code(check.command), status_mark(check.status), check.detail, duration(check.duration_ms)]
        for check in result.checks
    ]
    if rows:
        yield Table(["Command", "Status", "Outcome", "Time"], rows)
    for check in result.checks:
        yield from check_findings(check)
    if result.base_commit and result.isolation:
        sandbox = f" · {result.isolation.mechanism}, {result.isolation.mode}"
        yield Paragraph(["Base commit ", Code(result.base_commit), sandbox], "quiet")
        yield Paragraph(" ".join(result.isolation.unprotected), "quiet")
    yield from closing(result)
