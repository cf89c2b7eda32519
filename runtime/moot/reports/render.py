"""A result in the format that was asked for."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, cast

from moot.errors import UsageError
from moot.registry import OPERATIONS, load_entry
from moot.reports.document import Block
from moot.reports.markdown import to_markdown
from moot.reports.text import printable_json
from moot.reports.views.common import general_report
from moot_actors.kernel.results import RunResult

if TYPE_CHECKING:
    from moot_actors.council.results import CouncilResult

Format = Literal["markdown", "json", "html", "sarif", "github"]


def render(result: RunResult, format: Format = "markdown") -> str:
    """The whole report, ending in a newline and safe to write to a terminal.

    Raises `UsageError` for `sarif` and `github` unless the result is a council's.
    """
    match format:
        case "markdown":
            return to_markdown(report_blocks(result))
        case "json":
            return printable_json(result.model_dump(mode="json")) + "\n"
        case "html":
            from moot.reports.html import to_html  # Jinja2 is slow to import.

            return to_html(list(report_blocks(result)))
        case "sarif" if result.tool == "council":
            from moot.reports.sarif import to_sarif

            return printable_json(to_sarif(cast("CouncilResult", result))) + "\n"
        case "github" if result.tool == "council":
            from moot.reports.github import to_github_review

            return printable_json(to_github_review(cast("CouncilResult", result))) + "\n"
    raise UsageError(f"This {result.tool} result has no {format} format. Use markdown, json or html.")


def report_blocks(result: RunResult) -> Iterator[Block]:
    """Return the report that the view of the result's operation makes."""
    if result.tool in OPERATIONS and isinstance(result, (operation := load_entry(result.tool)).result):
        blocks: Iterator[Block] = iter(operation.view(result))
        return blocks
    return general_report(result)
