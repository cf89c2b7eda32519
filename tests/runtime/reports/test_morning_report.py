"""A campaign's report, as the user reads it in the morning."""

import re

import moot
from moot.reports.terminal import MAX_LINES, to_terminal
from moot_actors.campaign.results import BestAttempt, CampaignResult, PatchSize, TaskResult
from moot_actors.campaign.rules import tally
from moot_actors.verdict.evidence import Examination

RUN = "8c518aaee4ff"
PAGINATION = "Should `/invoices` use cursors, which breaks `?page=`, or keep page numbers and add a limit?"
NEVER_RUN = "The new Postgres test has never run, since there is no database here."


def patched(id, title, summary, size, *, faults=(), choices=(), ruling="right", **fields):
    fields = {"status": "landed", "commit": f"{id:x}e41b07" * 5, "evidence": "tested", **fields}
    return TaskResult(
        id=str(id),
        title=title,
        summary=summary,
        run_id=f"{RUN}.{id}",
        size=PatchSize(files=size[0], added_lines=size[1], removed_lines=size[2]),
        passed_checks=["pytest", "ruff"],
        examination=Examination(ruling=ruling, faults=list(faults), open_choices=list(choices)),
        **fields,
    )


def held(id, *described, why, **fields):
    best = BestAttempt(run_id=f"{RUN}.{id}", contestant="mock/a", verification="pass")
    reason = f"Its patch needs your review: the examiner is unsure: {why}."
    return patched(
        id,
        *described,
        status="held",
        commit=None,
        ruling="unsure",
        reason=reason,
        best_attempt=best,
        **fields,
    )


def unpatched(id, title, status, **fields):
    return TaskResult(id=str(id), title=title, status=status, run_id=f"{RUN}.{id}", **fields)


TASKS = [
    patched(
        1, "Refuse to split a bill among no one", "`split` raises ValueError for an empty list.", (2, 14, 1)
    ),
    patched(
        2,
        "Add a tip, given in percent",
        "Adds a `tip` argument to `split` and a `--tip` flag.",
        (3, 48, 4),
        choices=["The tip is computed before tax.", "Half a cent rounds up.", "The flag has no short form."],
    ),
    patched(
        3,
        "Store invoices in Postgres",
        "Adds a Postgres store, which is used when `DATABASE_URL` is set.",
        (6, 212, 18),
        warnings=[NEVER_RUN],
        evidence="no_regression",
    ),
    unpatched(4, "Paginate the API", "needs_answer", questions=[PAGINATION]),
    held(
        5,
        "Retry failed card payments",
        "Retries a declined charge three times with back-off.",
        (3, 71, 9),
        why="a retry after a timeout may charge twice, and the gateway cannot be reached to try it",
    ),
    patched(
        6,
        "Export invoices as CSV",
        "Adds `billing export`, which writes one row for each invoice.",
        (4, 96, 2),
        faults=["export.py:31 does not quote a name that begins with `=`."],
        choices=["Dates are ISO 8601, in UTC."],
    ),
    unpatched(
        7, "Accept lower-case currency codes", "already_done", reason="`Currency.parse` upper-cases them."
    ),
    unpatched(
        8, "Upgrade to pydantic 2", "failed", reason="No winner. Both patches fail 14 tests in test_api.py."
    ),
    unpatched(9, "Use strict models", "blocked", reason="It waits for task 8, which did not land."),
    unpatched(
        10, "Clean up the reports", "needs_answer", questions=["Do you mean the PDF layout, or the code?"]
    ),
    held(
        11,
        "Cache exchange rates",
        "Keeps rates in memory for an hour.",
        (2, 33, 5),
        why="the task does not say whether a stale rate may be used on an invoice",
    ),
    patched(
        12,
        "Fix the leap-year due date",
        "Adds months with `relativedelta` instead of 30 days.",
        (1, 3, 2),
        evidence="fixed",
        fixed_tests=["test_due_in_february"],
    ),
]


def night(tasks=TASKS, **fields):
    return CampaignResult(
        run_id=RUN,
        status="incomplete",
        message=tally(tasks, "night"),
        title="Billing",
        branch="night",
        base_commit="a" * 40,
        continue_command="moot campaign tasks.md --branch night",
        tasks=tasks,
        **fields,
    )


def screen(result, columns=100):
    text = to_terminal(result, columns, colour=False)
    assert len(text.splitlines()) <= MAX_LINES
    return " ".join(text.split())


def test_the_first_screen_has_all_that_needs_the_user():
    shown = screen(night())

    for needed in (
        PAGINATION.replace("`", ""),
        "the PDF layout",
        "moot campaign tasks.md --branch night",
        "may charge twice",
        f"moot accept {RUN} 5",
        f"moot accept {RUN} 11",
        NEVER_RUN,
        "does not quote a name",
        "fail 14 tests",
    ):
        assert needed in shown


def test_many_clean_tasks_do_not_push_a_warning_off_the_screen():
    clean = [patched(number, f"Add {number}", "Adds it.", (1, 1, 0)) for number in range(20, 200)]
    shown = screen(night([*clean, *TASKS]), 80)

    assert NEVER_RUN in shown
    assert "more landed" in shown


def test_the_report_has_its_groups_in_order_and_few_choices():
    report = moot.render(night())

    assert re.findall(r"^## (.*)", report, re.M) == [
        "Needs your answer (2)",
        "Held for your review (2)",
        "Landed (5)",
        "Already done (1)",
        "Failed (1)",
        "Not done yet (1)",
        "Next steps",
    ]
    assert re.findall(r"^### (\d+)", report, re.M) == [
        "4",
        "10",
        "5",
        "11",
        "3",
        "6",
        "1",
        "2",
        "12",
        "7",
        "8",
    ]
    assert "Half a cent rounds up. (1 lesser choice not shown)" in report
    assert "no short form" not in report
    assert "no short form" in moot.render(night(), "html")


def test_unsigned_commits_are_reported_once():
    tasks = [task.model_copy(update={"why_unsigned": "no secret key"}) for task in TASKS[:2]]

    for report in (screen(night(tasks)), moot.render(night(tasks))):
        assert report.count("2 commits could not be signed: no secret key.") == 1


def test_tasks_of_an_earlier_run_are_only_listed():
    result = night([task.model_copy(update={"earlier": task.is_done}) for task in TASKS])

    assert NEVER_RUN not in screen(result) + moot.render(result)
    assert "Done in an earlier run: 6 tasks." in screen(result)
    assert "Task 3. Store invoices in Postgres" in moot.render(result)
