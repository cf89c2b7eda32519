"""Any result as the entries of one screen."""

from collections.abc import Iterator

from moot.reports.document import Code, Entries, Label, Mark, Text, joined, plain
from moot.reports.views.arena_verdict import arena_steps, arena_verdict, some
from moot.reports.views.campaign import next_steps, remaining_faults
from moot.reports.views.common import (
    failed_role,
    oversized_prompts,
    plan_facts,
    status_mark,
    was_refused,
    withheld_lines,
)
from moot.reports.views.council import caveat_of, shortfalls
from moot.reports.views.council_verdict import council_verdict
from moot_actors.agent.results import AgentResult
from moot_actors.arena.results import ApplyResult, ArenaResult, CheckResult
from moot_actors.campaign.results import CampaignResult
from moot_actors.council.results import CouncilResult
from moot_actors.kernel.results import RunResult
from moot_records.wording import count, dollars, duration


def verdict_entries(result: RunResult) -> Iterator[Entries]:
    is_unrun = result.dry_run or was_refused(result)
    state: Text = [": ", status_mark(result.status)] if result.status != "ok" else ""
    name = "Agent" if result.tool == "run" else result.tool.capitalize()
    about = getattr(result, "question", "") or getattr(result, "task", "") or getattr(result, "title", "")
    yield Entries([joined([[Label(name), state], about], " · ")])
    yield Entries([line for line in result.message.split("\n") if line.strip()], 8, set_off=False)
    if isinstance(result, CouncilResult) and plain(caveat := caveat_of(result)):
        yield Entries([caveat], 3, "! ", set_off=False)
    if not is_unrun:
        yield from _own(result)
    elif result.plan:
        yield Entries(plan_facts(result.plan), 3)
        yield Entries(result.plan.tasks, noun="more tasks", gives_way=True)
    yield Entries(list(_warnings(result)), 3 if is_unrun else 1, "! ", "more notes")
    steps: list[Text] = [[Label(f"{purpose}:"), " ", Code(command)] for purpose, command in _steps(result)]
    yield Entries(steps, 2)
    if not is_unrun and result.tool != "apply":
        cost = result.cost
        known = f", at least {dollars(cost.known_usd)}" if cost.known_usd else ""
        spent = f"cost unknown{known}" if cost.usd is None else dollars(cost.usd)
        facts = joined([duration(result.duration_ms), count(cost.calls, "call"), spent], " · ")
        yield Entries(
            [[facts, " · full report: ", Code(f"moot show {result.run_id} --full")]], 2, set_off=not steps
        )


def _own(result: RunResult) -> Iterator[Entries]:
    match result:
        case CouncilResult():
            yield from council_verdict(result)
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


def _warnings(result: RunResult) -> Iterator[Text]:
    """An arena's contestants have their own lines."""
    if isinstance(result, CouncilResult):
        yield from shortfalls(result)
    if isinstance(result, ArenaResult):
        yield from failed_role("judge", result.judge.member, result.judge.error, result)
    isolation = getattr(result, "isolation", None)
    repeated = isolation.standing_limits if isolation else []
    yield from (note for note in result.notes if note not in repeated)
    yield from oversized_prompts(result)
    if secrets := withheld_lines(result):
        yield f"Withheld from the models: {'; '.join(secrets[:5])}"
    if isolation:
        yield from (f"Not protected: {gap}" for gap in isolation.unprotected if gap not in repeated)


def _steps(result: RunResult) -> list[tuple[str, str]]:
    match result:
        case ArenaResult():
            return arena_steps(result)
        case CampaignResult():
            return next_steps(result)
        case AgentResult(changed_files=[_, *_], undone=False):
            return [("Read", f"moot diff {result.run_id}"), ("Undo", f"moot undo {result.run_id}")]
    return []
