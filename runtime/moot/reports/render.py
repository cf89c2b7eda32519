"""A result in the format that was asked for."""

from collections.abc import Iterator
from typing import Literal

from moot.errors import UsageError
from moot.reports.document import Block
from moot.reports.markdown import to_markdown
from moot.reports.text import printable_json
from moot.reports.views.apply import apply_report
from moot.reports.views.campaign import campaign_report
from moot.reports.views.check import check_report
from moot.reports.views.common import general_report
from moot.reports.views.council import council_report
from moot.reports.views.implement_arena import implement_report
from moot.reports.views.plan_arena import plan_report
from moot.reports.views.run import run_report
from moot_actors.agent.results import AgentResult
from moot_actors.arena.application import ApplyResult
from moot_actors.arena.results import ArenaResult, CheckResult
from moot_actors.campaign.results import CampaignResult
from moot_actors.council.results import CouncilResult
from moot_actors.kernel.results import RunResult

Format = Literal["markdown", "json", "html", "sarif", "github"]
FORMATS: tuple[Format, ...] = ("markdown", "json", "html", "sarif", "github")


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
        case "sarif" if isinstance(result, CouncilResult):
            from moot.reports.sarif import to_sarif

            return printable_json(to_sarif(result)) + "\n"
        case "github" if isinstance(result, CouncilResult):
            from moot.reports.github import to_github_review

            return printable_json(to_github_review(result)) + "\n"
    raise UsageError(f"This {result.tool} result has no {format} format. Use markdown, json or html.")


def report_blocks(result: RunResult) -> Iterator[Block]:
    if isinstance(result, CouncilResult):
        return council_report(result)
    if isinstance(result, ArenaResult):
        return plan_report(result) if result.mode == "plan" else implement_report(result)
    if isinstance(result, CampaignResult):
        return campaign_report(result)
    if isinstance(result, CheckResult):
        return check_report(result)
    if isinstance(result, ApplyResult):
        return apply_report(result)
    if isinstance(result, AgentResult):
        return run_report(result)
    return general_report(result)
