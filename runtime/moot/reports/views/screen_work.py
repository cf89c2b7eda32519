"""The entries of one screen for results that are about changes to files. A council does not import these."""

from collections.abc import Iterator

from moot.reports.document import Code, Entries, Label, Mark, Text, joined
from moot.reports.views.arena_verdict import arena_steps, arena_verdict, some
from moot.reports.views.campaign import next_steps, remaining_faults
from moot.reports.views.common import (
    failed_role,
    status_mark,
)
from moot_actors.agent.results import AgentResult
from moot_actors.arena.results import ApplyResult, ArenaResult, CheckResult
from moot_actors.campaign.results import CampaignResult
from moot_actors.kernel.results import RunResult
from moot_records.wording import count, duration


def own_entries(result: RunResult) -> Iterator[Entries]:
    match result:
        case ArenaResult():
            yield from arena_verdict(result)
        case CampaignResult():
            yield from _campaign(result)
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


def _campaign(result: CampaignResult) -> Iterator[Entries]:
    missed: list[Text] = [
        [status_mark(task.status), f" {task.id}. {task.title[:60]}: ", task.reason]
        for task in result.tasks
        if task.status in ("held", "failed", "blocked")
    ]
    yield Entries(missed, 2, noun="more did not land")
    landed: list[Text] = [
        [status_mark("landed"), " ", Code(task.commit[:7]), f" {task.title}"]
        for task in result.tasks
        if task.commit
    ]
    yield Entries(landed, noun="more landed", gives_way=True)
    yield Entries(list(remaining_faults(result)), 2, "! ", "more faults", gives_way=True)
    if pending := sum(task.status == "pending" for task in result.tasks):
        yield Entries([Mark(f"Not done yet: {count(pending, 'task')}.", "warning")], set_off=False)


def own_warnings(result: RunResult) -> Iterator[Text]:
    """An arena's contestants have their own lines."""
    if isinstance(result, ArenaResult):
        yield from failed_role("judge", result.judge.member, result.judge.error, result)


def own_steps(result: RunResult) -> list[tuple[str, str]]:
    match result:
        case ArenaResult():
            return arena_steps(result)
        case CampaignResult():
            return next_steps(result)
        case AgentResult(changed_files=[_, *_], undone=False):
            return [("Read", f"moot diff {result.run_id}"), ("Undo", f"moot undo {result.run_id}")]
    return []
