"""The report of a campaign."""

import shlex
from collections.abc import Iterator

from moot.reports.document import Block, Bullets, Code, Heading, Listing, Table, Text
from moot.reports.views.common import closing, opening, request, status_mark
from moot_actors.campaign.results import CampaignResult, TaskResult
from moot_records.wording import dollars


def campaign_report(result: CampaignResult) -> Iterator[Block]:
    yield from opening("Campaign", result, asked=request("Tasks:", result.title))
    if missed := [task for task in result.tasks if task.status in ("held", "failed", "blocked")]:
        yield Heading(2, f"Not landed ({len(missed)})")
        yield Bullets([[f"{task.id}. {task.title}: ", task.reason, _best(task)] for task in missed])
    if steps := next_steps(result):
        yield Heading(2, "Next steps")
        yield Listing("\n".join(f"# {purpose}\n{command}" for purpose, command in steps), "sh")
    rows: list[list[Text]] = [
        [
            task.id,
            task.title,
            status_mark(task.status),
            [Code(task.commit[:12]), " ", task.reason] if task.commit else "",
            "unknown" if task.cost.usd is None else dollars(task.cost.usd),
            Code(task.run_id or ""),
        ]
        for task in result.tasks
    ]
    yield Heading(2, "Tasks")
    yield Table(["Id", "Task", "Status", "Commit", "Cost", "Run"], rows)
    if faults := list(remaining_faults(result)):
        yield Heading(2, "Faults that remain")
        yield Bullets(faults)
    if choices := list(_open_choices(result)):
        yield Heading(2, "Choices that the patches made")
        yield Bullets(choices)
    yield Bullets([f"Task {task.id}: {note}" for task in result.tasks for note in task.notes])
    yield from closing(result)


def remaining_faults(result: CampaignResult) -> Iterator[Text]:
    for task in result.tasks:
        if task.status == "landed" and task.examination:
            yield from (f"Task {task.id} has a fault: {fault}" for fault in task.examination.faults)


def _open_choices(result: CampaignResult) -> Iterator[Text]:
    for task in result.tasks:
        if task.status in ("landed", "held") and task.examination:
            yield from (f"Task {task.id}: {choice}" for choice in task.examination.open_choices)


def next_steps(result: CampaignResult) -> list[tuple[str, str]]:
    """Return each thing to do, with its command."""
    steps = []
    if result.branch and result.base_commit and any(task.commit for task in result.tasks):
        steps.append(
            ("Read", shlex.join(["git", "log", "-p", f"{result.base_commit[:12]}..{result.branch}"]))
        )
        steps.append(("Merge", shlex.join(["git", "merge", result.branch])))
    for task in result.tasks:
        if task.status == "held" and (best := task.best_attempt):
            steps.append(
                (f"Review task {task.id}", shlex.join(["moot", "diff", best.run_id, best.contestant]))
            )
    if result.stopped or (result.branch and result.status == "cancelled"):
        steps.append(("Go on", f"moot resume {result.run_id}"))
    return steps


def _best(task: TaskResult) -> Text:
    best = task.best_attempt
    return [" Its best attempt is on ", Code(best.branch), "."] if best and best.branch else ""
