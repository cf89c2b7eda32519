"""A result in the format that was asked for."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, cast, get_args

from moot.errors import UsageError
from moot.registry import OPERATIONS, load_entry
from moot.reports.document import Block
from moot.reports.markdown import to_markdown
from moot.reports.text import printable_json
from moot.reports.views.common import general_report
from moot_actors.kernel.results import RunResult
from moot_records import Record

if TYPE_CHECKING:
    from moot_actors.council.results import CouncilResult

Format = Literal["markdown", "json", "html", "sarif", "github"]


def render(result: Record, format: Format = "markdown") -> str:
    """Return the whole report, which ends in a newline and is safe to write to a terminal.

    Raises `UsageError` if the result has no such format. Only a finished council has `sarif` and `github`.
    """
    if not isinstance(result, Record):
        raise UsageError(f"render takes one of Moot's results, not a {type(result).__name__}.")
    if format == "json":
        return printable_json(result.model_dump(mode="json")) + "\n"
    name = f"{result.tool} result" if isinstance(result, RunResult) else type(result).__name__
    if (view := _view_of(result)) is None:
        raise UsageError(f"This {name} has no {format} format. Use json.")
    is_council = isinstance(result, RunResult) and result.tool == "council"
    match format:
        case "markdown":
            return to_markdown(view(result))
        case "html":
            from moot.reports.html import to_html  # Jinja2 is slow to import.

            return to_html(list(view(result)))
        case "sarif" if is_council:
            from moot.reports.sarif import to_sarif

            return printable_json(to_sarif(cast("CouncilResult", result))) + "\n"
        case "github" if is_council:
            from moot.reports.github import to_github_review

            return printable_json(to_github_review(cast("CouncilResult", result))) + "\n"
    raise UsageError(f"This {name} has no {format} format. Use markdown, json or html.")


def _view_of(result: Record) -> Callable[[Any], Iterable[Block]] | None:
    """Only a run's result names its operation. Any other is found by its type."""
    if isinstance(result, RunResult):
        return report_blocks
    for operation in map(load_entry, OPERATIONS):
        if type(result) in (operation.result, *get_args(operation.python_result)) and not operation.to_python:
            view: Callable[[Any], Iterable[Block]] | None = operation.view
            return view
    return None


def report_blocks(result: RunResult) -> Iterator[Block]:
    """Return the report that the view of the result's operation makes."""
    if result.tool in OPERATIONS and isinstance(result, (operation := load_entry(result.tool)).result):
        blocks: Iterator[Block] = iter(operation.view(result))
        return blocks
    return general_report(result)
