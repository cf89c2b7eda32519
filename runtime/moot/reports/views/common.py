"""The parts that all tools' reports share."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from moot.reports.document import (
    Block,
    Bullets,
    Card,
    Code,
    Exhibit,
    Heading,
    Label,
    Listing,
    Mark,
    Paragraph,
    Text,
    Timeline,
    Tone,
    advice,
    codes,
    joined,
    passage,
)
from moot.reports.text import one_line
from moot_actors.kernel.results import Cost, EnsembleResult, MemberOutcome, RefusalStatus, RunPlan, RunResult
from moot_records.wording import count, dollars, duration
from moot_sandbox.secrets.found import Kind

MAX_REQUEST_CHARACTERS = 400
MAX_GRID_HEADER_CHARACTERS = 72
MAX_WITHHELD_LINES = 20

_SECRETS: dict[Kind, str] = {
    "secret_file": "the values",
    "known_secret": "a known secret",
    "private_key": "a private key",
    "url_password": "a credential in a URL",
    "token": "a token",
}

_TONES: dict[str, Tone] = {
    "ok": "good",
    "pass": "good",
    "landed": "good",
    "accepted": "good",
    "right": "good",
    "unsure": "warning",
    "needs_review": "warning",
    "held": "warning",
    "needs_answer": "warning",
    "already_done": "good",
    "pending": "quiet",
    "blocked": "warning",
    "cancelled": "warning",
    "changed_checks": "warning",
    "no_winner": "warning",
    "unavailable": "warning",
    "unknown": "warning",
}


_WORDS = {
    "pass": "passed",
    "fail": "failed",
    "timeout": "timed out",
    "invalid": "unusable reply",
    "unknown": "not verified",
    "unavailable": "could not run",
    "changed_checks": "changed the checks",
    "checks_unavailable": "the checks could not run",
    "spend_exhausted": "spend cap reached",
    "context_rejected": "too much to send",
    "budget_rejected": "over budget",
    "insufficient_members": "too few members",
    "not_git": "not a git repository",
    "no_base_commit": "no commit yet",
    "dirty_worktree": "uncommitted changes",
    "sandbox_unavailable": "no sandbox",
    "local_unavailable": "no local model",
    "approval_required": "needs approval",
    "pending": "not done yet",
}


def tone(state: str) -> Tone:
    return _TONES.get(state, "bad")


def status_mark(state: str) -> Mark:
    return Mark(state, tone(state), _WORDS.get(state, state.replace("_", " ")))


def was_refused(result: RunResult) -> bool:
    return result.status in get_args(RefusalStatus)


def opening(
    name: str,
    result: RunResult,
    shortfalls: Sequence[Text] = (),
    caveat: Text = "",
    asked: Text = "",
    verdict: Sequence[Block] = (),
) -> Iterator[Block]:
    """The status, then whatever failed, was skipped or was assumed.

    `caveat` comes before all else, and takes the place of an `ok` result's message.
    """
    if result.status != "ok":
        yield Heading(1, [name, ": ", status_mark(result.status)])
    else:
        # An `ok` up here would read as a verdict on the code.
        yield Heading(1, f"{name}: dry run" if result.dry_run else name)
    if caveat:
        yield Card([Paragraph(caveat)], "warning")
    if not caveat or result.status != "ok":
        for block in passage(result.message):
            yield Paragraph(advice(block.text)) if isinstance(block, Paragraph) else block
    yield from verdict
    if items := [*shortfalls, *result.notes, *oversized_prompts(result), *_unknown_limits(result)]:
        title = Label("Shortfall" if shortfalls else "Notes")
        yield Card([Paragraph(title), Bullets([advice(item) for item in items])], "warning")
    if lines := withheld_lines(result):
        more = [f"{len(lines) - MAX_WITHHELD_LINES:,} more, which the JSON result lists"]
        shown = lines if len(lines) <= MAX_WITHHELD_LINES else lines[:MAX_WITHHELD_LINES] + more
        yield Card([Paragraph(Label("Secrets withheld from the models")), Bullets([*shown])], "warning")
    yield Paragraph(asked)
    if result.plan and (result.dry_run or was_refused(result)):
        yield from _plan(result.plan)


def withheld_lines(result: RunResult) -> list[str]:
    """Say what each entry of `withheld` was, and where."""
    return [
        f"{one_line(each.where)}{f':{each.line}' if each.line else ''}: {_SECRETS[each.kind]}"
        for each in result.withheld
    ]


def request(label: str, text: str) -> Text:
    """A reminder of what was asked. The JSON result has all of it."""
    return [Label(label), " ", one_line(text, MAX_REQUEST_CHARACTERS)]


def failures(members: Iterable[MemberOutcome]) -> list[Text]:
    return [
        [Code(member.id), " (", status_mark(member.status), ")", f": {member.error}" if member.error else ""]
        for member in members
        if member.status != "ok"
    ]


def failed_role(role: str, member: str | None, error: str | None, result: RunResult) -> list[Text]:
    """Why the clerk, chairman or judge gave nothing, unless a note says so already."""
    if not error or any(error in note for note in result.notes):
        return []
    return [[f"The {role}", [" (", Code(member), ")"] if member else "", f" gave no result: {error}"]]


def member_columns(members: list[str]) -> tuple[list[Text], Text]:
    """Headers for a column a member, and a key to them if the ids were too long to use."""
    if sum(map(len, members)) <= MAX_GRID_HEADER_CHARACTERS:
        return [Code(member) for member in members], ""
    labels = [f"M{number}" for number in range(1, len(members) + 1)]
    key = joined([f"{label} is ", Code(member)] for label, member in zip(labels, members, strict=True))
    return list(labels), [key, "."]


def closing(result: RunResult) -> Iterator[Block]:
    if result.timeline:
        yield Exhibit("Timeline", [Timeline(result.timeline)])
    took = duration(result.duration_ms) if result.duration_ms else None
    yield Paragraph(joined([["Run ", Code(result.run_id)], took, _cost(result.cost)], " · "), "quiet")


def oversized_prompts(result: RunResult) -> Iterator[Text]:
    if not isinstance(result, EnsembleResult) or result.prompt_budget is None:
        return
    said = " ".join([result.message, *result.notes])
    yield from (f"Too large: {problem}." for problem in result.prompt_budget.problems if problem not in said)


def _unknown_limits(result: RunResult) -> Iterator[Text]:
    """This is the same on every run with these members, so only the full report and `moot doctor` say it."""
    budget = result.prompt_budget if isinstance(result, EnsembleResult) else None
    if budget and (unknown := budget.unknown_limit_members):
        yield ["The prompt was assumed to fit where no input limit is known: ", codes(unknown), "."]


def _plan(plan: RunPlan) -> Iterator[Block]:
    yield Heading(2, "What would run")
    yield Bullets(plan_facts(plan))


def plan_facts(plan: RunPlan) -> list[Text]:
    estimate = "cost unknown" if plan.estimated_usd is None else dollars(plan.estimated_usd)
    calls = None if plan.max_calls is None else count(plan.max_calls, "call")
    facts = {
        "Members": codes(plan.members),
        "Standby": codes(plan.standby),
        "Judged by": codes(plan.judges),
        "Families": joined(plan.families),
        "Text goes to": codes(plan.hosts),
        "Reads this repository": plan.reads,
        "Commands": codes(plan.commands),
        "Isolation": plan.isolation,
        "Reviewed in": f"{plan.parts} parts" if plan.parts > 1 else None,
        "Worst case": joined([calls, estimate]),
        "Likely cost of the arenas": None if plan.likely_usd is None else dollars(plan.likely_usd),
    }
    return [[Label(f"{name}:"), " ", value] for name, value in facts.items() if value]


def describe_calls(cost: Cost) -> str:
    """A call that was cut off before its answer is not counted, and may still be billed."""
    return count(cost.calls, "call") if cost.calls or cost.usd == 0 else "calls cut off before any answer"


def _cost(cost: Cost) -> Text:
    if not cost.calls and cost.usd == 0:
        return "no billable calls"
    calls = describe_calls(cost)
    if cost.input_tokens or cost.output_tokens:
        calls += f", {cost.input_tokens:,} tokens in and {cost.output_tokens:,} out"
    if cost.cached_tokens:
        saved = f", which saved {dollars(cost.saved_usd)}" if cost.saved_usd > 0 else ""
        calls += f" ({cost.cached_tokens:,} from a cache{saved})"
    if cost.usd is not None:
        return f"{calls} · cost {dollars(cost.usd)}"
    known = f", of which {dollars(cost.known_usd)} is known" if cost.known_usd else ""
    unpriced = (
        [" (no price or no usage for ", codes(cost.unpriced_members), ")"] if cost.unpriced_members else ""
    )
    return [f"{calls} · cost unknown{known}", unpriced]


def general_report(result: RunResult) -> Iterator[Block]:
    """Report a tool that has no view of its own, by listing the fields that its result adds."""
    yield from opening(_title(result.tool), result)
    own_fields = result.model_dump(mode="json", by_alias=False, exclude=set(EnsembleResult.model_fields))
    for name, value in own_fields.items():
        if value not in (None, "", [], {}):
            yield from _field(Label(f"{_title(name)}:"), value)
    yield from closing(result)


def _title(name: str) -> str:
    return name.replace("_", " ").strip().capitalize()


def _field(label: Label, value: object) -> list[Block]:
    match value:
        case str() if "\n" in value:
            return [Paragraph(label), Listing(value)]
        case str():
            return [Paragraph([label, " ", value])]
        case list() if all(isinstance(item, str) for item in value):
            return [Paragraph(label), Bullets(value)]
        case list() | dict():
            return [Paragraph(label), Listing(json.dumps(value, indent=2, ensure_ascii=False))]
    return [Paragraph([label, " ", Code(json.dumps(value))])]
