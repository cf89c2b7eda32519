"""The report of `moot check`."""

import json
from collections.abc import Iterator

from moot.reports.document import Block, Bullets, Code, Heading, Listing, Paragraph, Table, Text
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
    if result.flaky_tests:
        yield Heading(2, "Flaky tests")
        yield Paragraph("Each of these has both passed and failed on one commit, in the last 30 days.")
        yield Bullets([Code(test) for test in result.flaky_tests])
    yield from _uncovered_steps(result)
    if result.base_commit and result.isolation:
        sandbox = f" · {result.isolation.mechanism}, {result.isolation.mode}"
        yield Paragraph(["Base commit ", Code(result.base_commit), sandbox], "quiet")
        yield Paragraph(" ".join(result.isolation.unprotected), "quiet")
    yield from closing(result)


def _uncovered_steps(result: CheckResult) -> Iterator[Block]:
    if not result.uncovered:
        return
    yield Heading(2, "CI steps that these checks do not cover")
    rows: list[list[Text]] = [
        [Code(step.command), step.job, Code(step.workflow)] for step in result.uncovered
    ]
    yield Table(["Command", "Job", "File"], rows)
    commands = [step.command for step in result.uncovered]
    yield Paragraph(["To add them, put this under ", Code("modes.arena"), " in your config:"])
    yield Listing(f'"extraChecks": {json.dumps(commands, indent=2, ensure_ascii=False)}')
    if any("$" in command for command in commands):
        yield Paragraph("Replace the CI's variables with their values first.", "quiet")
