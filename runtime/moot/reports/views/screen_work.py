"""The entries of one screen for results that are about changes to files. A council does not import these."""

from collections.abc import Iterator

from moot.reports.document import Code, Entries, Label, Text, joined
from moot.reports.views.arena_verdict import arena_steps, arena_verdict, some
from moot.reports.views.campaign import campaign_verdict, campaign_warnings, next_steps
from moot.reports.views.common import (
    failed_role,
    status_mark,
)
from moot_actors.agent.results import AgentResult
from moot_actors.arena.results import ApplyResult, ArenaResult, CheckResult
from moot_actors.campaign.results import CampaignResult
from moot_actors.kernel.results import RunResult
from moot_records.wording import duration


def own_entries(result: RunResult) -> Iterator[Entries]:
    match result:
        case ArenaResult():
            yield from arena_verdict(result)
        case CampaignResult():
            yield from campaign_verdict(result)
        case AgentResult():
            yield Entries(result.text.strip().splitlines(), 12, noun="more lines", gives_way=True)
            yield Entries(
                [[Label("Changed:"), " ", some(files, 12)]] if (files := result.changed_files) else [], 3
            )
            yield Entries([[Code(each.command), " ", status_mark(each.status)] for each in result.checks])
        case CheckResult() | ApplyResult():
            paths = result.conflicts or result.changed_files if isinstance(result, ApplyResult) else []
            yield Entries([Code(path) for path in paths], noun="more files", gives_way=True)
            checks = [
                joined(
                    [Code(each.command), status_mark(each.status), each.detail, duration(each.duration_ms)],
                    " · ",
                )
                for each in result.checks
            ]
            yield Entries(checks, 2, noun="more checks")


def own_warnings(result: RunResult) -> Iterator[Text]:
    """An arena's contestants have their own lines."""
    if isinstance(result, ArenaResult):
        yield from failed_role("judge", result.judge.member, result.judge.error, result)
    if isinstance(result, CampaignResult):
        yield from campaign_warnings(result)


def own_steps(result: RunResult) -> list[tuple[str, str]]:
    match result:
        case ArenaResult():
            return arena_steps(result)
        case CampaignResult():
            return next_steps(result)
        case AgentResult(changed_files=[_, *_], undone=False):
            return [("Read", f"moot diff {result.run_id}"), ("Undo", f"moot undo {result.run_id}")]
    return []
