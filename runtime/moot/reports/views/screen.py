"""Any result as the entries of one screen."""

from collections.abc import Iterator

from moot.reports.document import Code, Entries, Label, Text, joined, plain
from moot.reports.views.common import (
    describe_calls,
    oversized_prompts,
    plan_facts,
    status_mark,
    was_refused,
    withheld_lines,
)
from moot.reports.views.council import caveat_of, shortfalls
from moot.reports.views.council_verdict import council_verdict
from moot_actors.council.results import CouncilResult
from moot_actors.kernel.results import RunResult
from moot_records.wording import dollars, duration


def verdict_entries(result: RunResult) -> Iterator[Entries]:
    is_unrun = result.dry_run or was_refused(result)
    state: Text = [": ", status_mark(result.status)] if result.status != "ok" else ""
    if getattr(result, "is_running", False):
        state = ": still running"
    name = "Agent" if result.tool == "run" else result.tool.capitalize()
    about = getattr(result, "question", "") or getattr(result, "task", "") or getattr(result, "title", "")
    yield Entries([joined([[Label(name), state], about], " · ")])
    yield Entries([line for line in result.message.split("\n") if line.strip()], 8, set_off=False)
    commands: list[tuple[str, str]] = []
    if isinstance(result, CouncilResult):
        if plain(caveat := caveat_of(result)):
            yield Entries([caveat], 3, "! ", set_off=False)
        own, warnings = council_verdict(result), list(shortfalls(result))
    else:
        from moot.reports.views.screen_work import own_entries, own_steps, own_warnings

        own, warnings, commands = own_entries(result), list(own_warnings(result)), own_steps(result)
    if not is_unrun:
        yield from own
    elif result.plan:
        yield Entries(plan_facts(result.plan), 3)
        yield Entries(result.plan.tasks, noun="more tasks", gives_way=True)
    yield Entries([*warnings, *_warnings(result)], 3 if is_unrun else 1, "! ", "more notes")
    steps: list[Text] = [[Label(f"{purpose}:"), " ", Code(command)] for purpose, command in commands]
    yield Entries(steps, 2)
    if not is_unrun and result.tool != "apply":
        cost = result.cost
        known = f", at least {dollars(cost.known_usd)}" if cost.known_usd else ""
        spent = f"cost unknown{known}" if cost.usd is None else dollars(cost.usd)
        facts = joined([duration(result.duration_ms), describe_calls(cost), spent], " · ")
        yield Entries(
            [[facts, " · full report: ", Code(f"moot show {result.run_id} --full")]], 2, set_off=not steps
        )


def _warnings(result: RunResult) -> Iterator[Text]:
    isolation = getattr(result, "isolation", None)
    repeated = isolation.standing_limits if isolation else []
    yield from (note for note in result.notes if note not in repeated)
    yield from oversized_prompts(result)
    if secrets := withheld_lines(result):
        yield f"Withheld from the models: {'; '.join(secrets[:5])}"
    if isolation:
        yield from (f"Not protected: {gap}" for gap in isolation.unprotected if gap not in repeated)
