"""The morning report of a campaign: what needs the user first, then what landed, then what did not."""

import shlex
from collections.abc import Iterator, Sequence

from moot.reports.document import (
    Block,
    Bullets,
    Card,
    Code,
    Entries,
    Exhibit,
    Folded,
    Heading,
    Label,
    Lines,
    Listing,
    Mark,
    Paragraph,
    Text,
    advice,
    codes,
    joined,
    passage,
)
from moot.reports.text import one_line
from moot.reports.views.common import closing, opening, request, status_mark, tone
from moot_actors.campaign.results import EDITED_SINCE_LANDING, CampaignResult, TaskResult, TaskStatus
from moot_records.wording import count, dollars, duration

MAX_CHOICES = 2
MAX_FIXED_TESTS = 2
MAX_SCREEN_TITLE = 50
MAX_SCREEN_CAUTIONS = 2

_GROUPS: dict[str, tuple[TaskStatus, ...]] = {
    "Needs your answer": ("needs_answer",),
    "Held for your review": ("held",),
    "Landed": ("landed",),
    "Already done": ("already_done",),
    "Failed": ("failed",),
}
_EVIDENCE: dict[str | None, Text] = {
    "fixed": "It fixes a failing check",
    "tested": "It adds a test that fails without it",
    "no_regression": Mark("No test shows that it works", "warning"),
}
_RULINGS = {"right": "found it right", "wrong": "found it wrong", "unsure": "is unsure"}


def campaign_report(result: CampaignResult) -> Iterator[Block]:
    name, shown = "Campaign", result
    if result.is_running:  # It is too early to call it incomplete.
        name, shown = "Campaign: still running", result.model_copy(update={"status": "ok"})
    yield from opening(name, shown, list(campaign_warnings(result)), asked=request("Tasks:", result.title))
    yield from task_sections(_without_earlier(result))
    if earlier := _done_earlier(result):
        yield Heading(2, f"Done in an earlier run ({len(earlier)})")
        yield Bullets([["Task ", _landed_line(task)] for task in earlier])
    if steps := next_steps(result):
        yield Heading(2, "Next steps")
        yield Listing(
            "\n".join(f"# {purpose}\n{command}" for purpose, command in steps), "sh", is_advice=True
        )
    if details := [_details(task) for task in result.tasks if task.run_id]:
        yield Exhibit("Details", details)
    yield from closing(result)


def task_sections(result: CampaignResult, *, commands: bool = True) -> Iterator[Block]:
    """Without `commands`, it is for readers on other machines."""
    for title, statuses in _GROUPS.items():
        if not (tasks := _group(result, *statuses)):
            continue
        yield Heading(2, f"{title} ({len(tasks)})")
        if commands and "needs_answer" in statuses:
            yield Paragraph(advice([_how_to_answer(result), "."]))
        for task in tasks:
            facts = [*task_facts(task), *map(advice, _commands(task) if commands else [])]
            is_flawed = task.status == "landed" and _cautions(task)
            blocks = [Heading(3, _name(task)), *_lead(task), Bullets(facts)]
            yield Card(blocks, "warning" if is_flawed else tone(task.status))
    if rest := _group(result, "blocked", "pending"):
        yield Heading(2, f"Not done yet ({len(rest)})")
        yield Bullets([joined([f"Task {_name(task)}", task.reason], ": ") for task in rest])


def _done_earlier(result: CampaignResult) -> list[TaskResult]:
    return [task for task in result.tasks if _is_old_news(task)]


def _without_earlier(result: CampaignResult) -> CampaignResult:
    return result.model_copy(update={"tasks": [task for task in result.tasks if not _is_old_news(task)]})


def _is_old_news(task: TaskResult) -> bool:
    """The user has read about it already, and has asked nothing more of it."""
    return task.earlier and task.is_done and EDITED_SINCE_LANDING not in task.notes


def _group(result: CampaignResult, *statuses: TaskStatus) -> list[TaskResult]:
    """Landed tasks that come with a warning are first."""
    tasks = [task for task in result.tasks if task.status in statuses]
    return sorted(tasks, key=lambda task: not (task.status == "landed" and _cautions(task)))


def _name(task: TaskResult, limit: int | None = None) -> str:
    return f"{task.id}. {one_line(task.title, limit)}"


def _lead(task: TaskResult) -> Iterator[Block]:
    if task.status == "needs_answer":
        for question in task.questions:
            yield from passage(question, [Label("Question:"), " "])
    elif task.status in ("landed", "held"):
        yield Paragraph(what_was_done(task))
    else:
        yield Paragraph(advice(task.reason))


def what_was_done(task: TaskResult) -> Text:
    return joined([task.summary, f"({_size(task)})" if task.size else ""], " ")


def _size(task: TaskResult) -> str:
    size = task.size
    return f"{count(size.files, 'file')}, +{size.added_lines} -{size.removed_lines}" if size else ""


def task_facts(task: TaskResult) -> Iterator[Text]:
    if task.status == "held":
        yield advice([Label("Why it is held:"), " ", _why_held(task)])
    yield from _cautions(task)
    if task.status in ("landed", "held"):
        choices = _choices(task)
        for number, choice in enumerate(choices[:MAX_CHOICES], 1):
            more = len(choices) - number if number == MAX_CHOICES else 0
            yield [
                Label("Choice:"),
                " ",
                choice,
                f" ({count(more, 'lesser choice')} not shown)" if more else "",
            ]
        yield [Label("Evidence:"), " ", _evidence(task)]
    for note in task.notes:
        if note != EDITED_SINCE_LANDING:
            yield advice([Label("Note:"), " ", note])


def _why_held(task: TaskResult) -> str:
    return task.reason.removeprefix("Its patch needs your review: ")


def _choices(task: TaskResult) -> list[str]:
    """The examiner lists the most important first."""
    return task.examination.open_choices if task.examination else []


def _cautions(task: TaskResult) -> list[Text]:
    labelled = [("Note:", note) for note in task.notes if note == EDITED_SINCE_LANDING]
    labelled += [("Its author warns:", warning) for warning in task.warnings]
    if task.status in ("landed", "held") and task.examination:
        labelled += [("Fault:", fault) for fault in task.examination.faults]
    if task.status in ("landed", "held") and task.new_packages:
        labelled.append(("New packages:", ", ".join(task.new_packages)))
    if task.status not in ("needs_answer", "already_done"):
        labelled += [("A contestant asked:", question) for question in task.questions]
    return [[Label(label), " ", text] for label, text in labelled]


def _evidence(task: TaskResult) -> Text:
    if task.evidence is None:  # It landed in an earlier run, or was stored before results had this.
        return task.reason
    fixed = task.fixed_tests[:MAX_FIXED_TESTS]
    sentences: list[Text] = [
        [_EVIDENCE[task.evidence], [" (", codes(fixed), ")"] if fixed else ""],
        ["It passes ", codes(task.passed_checks)] if task.passed_checks else "",
        f"The examiner {_RULINGS[task.examination.ruling]}" if task.examination else "It was not examined",
    ]
    return [joined(sentences, ". "), "."]


def _commands(task: TaskResult) -> Iterator[Text]:
    best = task.best_attempt
    if task.status == "failed" and best and best.branch:
        yield ["Its best attempt is on ", Code(best.branch), "."]
    if task.status == "held":
        yield _review_commands(task)
    elif task.command and task.status != "needs_answer":
        yield [Label("Read:"), " ", Code(task.command)]


def _review_commands(task: TaskResult) -> Text:
    land: Text = [Label("Land:"), " ", Code(task.command or "")]
    if (best := task.best_attempt) is None:
        return land
    return [
        Label("Read:"),
        " ",
        Code(shlex.join(["moot", "diff", best.run_id, best.contestant])),
        " · ",
        land,
    ]


def _how_to_answer(result: CampaignResult) -> Text:
    is_issue = any(task.issue for task in _group(result, "needs_answer"))
    where = "Answer in a comment on the issue" if is_issue else "Answer under the task"
    if result.continue_command is None:
        return f"{where}, and run the campaign again on this branch"
    return [f"{where}, then run ", Code(result.continue_command)]


def _details(task: TaskResult) -> Folded:
    cost = "cost unknown" if task.cost.usd is None else dollars(task.cost.usd)
    facts: list[Text | None] = [
        ["Run ", Code(task.run_id or "")],
        task.winner,
        duration(task.duration_ms),
        cost,
    ]
    blocks: list[Block] = [Paragraph(joined(facts, " · "), "quiet")]
    if task.examination and task.examination.reason:
        blocks.append(Paragraph([Label("Examiner:"), " ", task.examination.reason]))
    if more := _choices(task)[MAX_CHOICES:]:
        blocks.append(Bullets([[Label("Choice:"), " ", choice] for choice in more]))
    if task.last_message:
        blocks += passage(task.last_message, [Label("Its author's last message:"), " "])
    return Folded(_name(task), blocks)


def campaign_warnings(result: CampaignResult) -> Iterator[Text]:
    if result.is_running and result.waiting:
        yield result.waiting
    if unsigned := [task for task in result.tasks if task.status == "landed" and task.why_unsigned]:
        yield f"{count(len(unsigned), 'commit')} could not be signed: {unsigned[0].why_unsigned}."


def next_steps(result: CampaignResult) -> list[tuple[str, str]]:
    """Return each thing to do with the whole branch, with its command."""
    steps = []
    if result.branch and result.base_commit and any(task.commit for task in result.tasks):
        steps.append(
            ("Read", shlex.join(["git", "log", "-p", f"{result.base_commit[:12]}..{result.branch}"]))
        )
        steps.append(("Merge", shlex.join(["git", "merge", result.branch])))
    if not result.is_running and (result.stopped or (result.branch and result.status == "cancelled")):
        steps.append(("Continue", f"moot resume {result.run_id}"))
    return steps


def campaign_verdict(result: CampaignResult) -> Iterator[Entries]:
    """The same report on one screen. Tasks that landed with no warning get only the lines that are left."""

    def title(name: str, tasks: Sequence[TaskResult]) -> Mark:
        return Mark(f"{name} ({len(tasks)})", tone(tasks[0].status) if tasks else "plain")

    earlier, result = _done_earlier(result), _without_earlier(result)
    asked, held = _group(result, "needs_answer"), _group(result, "held")
    flawed = [task for task in _group(result, "landed") if _cautions(task)]
    clean = [
        task
        for task in _group(result, "landed", "already_done")
        if task.status != "landed" or not _cautions(task)
    ]
    failed = _group(result, "failed") + _group(result, "blocked")
    yield Entries(
        [[_screen_name(task), ": ", joined(task.questions, " / ")] for task in asked],
        lines_each=3,
        noun="more need your answer",
        title=[title("Needs your answer", asked), " · ", _how_to_answer(result)],
    )
    yield Entries(
        [_held_lines(task) for task in held],
        lines_each=2,
        noun="more are held",
        title=title("Held for your review", held),
    )
    yield Entries(
        [Lines([_landed_line(task), *_screen_cautions(task)]) for task in flawed],
        lines_each=2,
        noun="more landed with a warning",
        title=title("Landed, with a warning", flawed),
    )
    yield Entries(
        [_landed_line(task) for task in clean],
        noun="more landed",
        gives_way=True,
        title=title("Landed", clean),
    )
    yield Entries(
        [[_screen_name(task), ": ", task.reason] for task in failed],
        lines_each=2,
        noun="more did not land",
        title=title("Failed or blocked", failed),
    )
    if earlier:
        yield Entries([Mark(f"Done in an earlier run: {count(len(earlier), 'task')}.", "quiet")])
    if pending := _group(result, "pending"):
        yield Entries([Mark(f"Not done yet: {count(len(pending), 'task')}.", "warning")], set_off=False)


def _screen_name(task: TaskResult) -> str:
    return _name(task, MAX_SCREEN_TITLE)


def _held_lines(task: TaskResult) -> Lines:
    size = f" ({_size(task)})" if task.size else ""
    return Lines(
        [[_screen_name(task), size, ": ", _why_held(task)], *_screen_cautions(task), _review_commands(task)]
    )


def _landed_line(task: TaskResult) -> Text:
    if task.status == "already_done":
        return [_screen_name(task), " · ", status_mark(task.status)]
    choices = count(len(_choices(task)), "choice") if _choices(task) else ""
    untested = Mark("no test", "warning") if task.evidence == "no_regression" else ""
    return joined([_screen_name(task), Code((task.commit or "")[:7]), _size(task), untested, choices], " · ")


def _screen_cautions(task: TaskResult) -> list[Text]:
    cautions = _cautions(task)
    if (more := len(cautions) - MAX_SCREEN_CAUTIONS) > 0:
        cautions[MAX_SCREEN_CAUTIONS - 1 :] = [
            [f"({more} more in the full report) ", cautions[MAX_SCREEN_CAUTIONS - 1]]
        ]
    return cautions
