"""The report of `moot apply`."""

from collections.abc import Iterator

from moot.reports.document import Block, Bullets, Code, Heading, Paragraph
from moot.reports.views.checks import check_findings
from moot.reports.views.common import closing, opening
from moot_actors.arena.results import ApplyResult


def apply_report(result: ApplyResult) -> Iterator[Block]:
    yield from opening("Apply", result)
    for title, paths in (("Conflicts", result.conflicts), ("Changed files", result.changed_files)):
        if paths:
            yield Heading(2, title)
            yield Bullets([Code(path) for path in paths])
    if result.isolation:
        yield Heading(2, "Checks")
        for check in result.checks:
            yield from check_findings(check)
        gaps = result.isolation.unprotected
        yield Paragraph([f"Sandbox: {result.isolation.mechanism}. ", " ".join(gaps)], "quiet")
    yield from closing(result)
