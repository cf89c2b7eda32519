"""The checks that a council, an arena or a fan-out must pass before any model is called."""

import hashlib
import shlex
from collections.abc import Sequence
from typing import Any

from moot.errors import Refused
from moot.evidence.summary import EvidenceSummary, list_left_out
from moot.runs.job import Job
from moot_actors.calls.budget import Workload, fit_budget
from moot_actors.calls.members import Member, Seat
from moot_actors.kernel.results import ContextAdmission, RunPlan
from moot_sandbox.errors import SandboxUnavailable


def admit_context(job: Job[Any], parts: int = 1) -> None:
    """Refuse a context that is over the limit. It is never shortened to fit."""
    evidence, context, limit = job.evidence, job.request.context, job.max_context * parts
    is_council = job.request.tool == "council"
    job.run.secrets.record(evidence.withheld)
    if evidence.left_out and not is_council:  # A council's result has a field for these files.
        job.run.note(f"Left out of the context: {list_left_out(evidence.left_out)}.")
    for note in evidence.notes:
        job.run.note(note)

    if is_council:  # It can divide what Moot gathered, so the limit is for the caller's own text.
        context = context[: evidence.own_length]
        limit = evidence.excess.limit if evidence.excess else limit
    job.admission = _measure(context, evidence, limit)
    if job.admission.status == "accepted":
        return
    size = job.admission.supplied_characters
    if evidence.excess:  # Reading stopped at the limit, so the full size is unknown.
        raise Refused(
            "context_rejected",
            f"The context is {size:,} characters or more and the limit is {limit:,}. "
            f"{_name_largest(evidence.excess.largest)}Send less, or leave files out with --exclude."
            + ("" if is_council else " The limit is set by --max-context (modes.maxContextChars)."),
        )
    from moot.evidence.splitting import largest_files

    advice = "Pass it with --file, which can be reviewed in parts" if is_council else "Send less"
    raise Refused(
        "context_rejected",
        f"The context is {size:,} characters and the limit is {limit:,}. "
        f"{_name_largest(largest_files(context))}{advice}, "
        f"or raise the limit with --max-context {size} (modes.maxContextChars).",
    )


def _measure(context: str, evidence: EvidenceSummary, limit: int) -> ContextAdmission:
    if excess := evidence.excess:
        return ContextAdmission(
            status="rejected",
            supplied_characters=excess.characters,
            max_characters=limit,
            sha256=excess.sha256,
        )
    utf16_units = len(context.encode("utf-16-le")) // 2
    return ContextAdmission(
        status="accepted" if utf16_units <= limit else "rejected",
        supplied_characters=utf16_units,
        max_characters=limit,
        sha256=hashlib.sha256(context.encode()).hexdigest(),
    )


def _name_largest(files: list[tuple[str, int]]) -> str:
    if not files:
        return ""
    sizes = ", ".join(f"{path} ({size:,})" for path, size in files)
    return f"Largest files: {sizes}. "


def context_fields(job: Job[Any]) -> dict[str, object]:
    """Return the result fields that report the size of the context and of the prompts."""
    return {"context_admission": job.admission, "prompt_budget": job.run.prompts.record}


def require_prompt_fits(job: Job[Any], prompt_bytes: int, members: Sequence[Member]) -> None:
    """Refuse a prompt that is over `modes.maxPromptBytes` or over a member's context window."""
    problem = job.run.prompts.problem(prompt_bytes, members)
    if not problem:
        return
    fixes = []
    if job.request.context:
        fixes.append("send less")
    if prompt_bytes > job.run.prompts.limits.max_bytes:
        fixes.append("raise modes.maxPromptBytes")
    else:
        fixes.append("use a larger window, or raise modes.bytesPerToken (3 suits English and code)")
    advice = "; or ".join(fixes)
    raise Refused("context_rejected", f"The prompt does not fit: {problem}. {advice[0].upper()}{advice[1:]}.")


def within_budget(
    job: Job[Any], members: Sequence[Member], workload: Workload, fewest: int = 2
) -> list[Member]:
    """Return the members whose worst case fits `maxEstimatedUsd`, and put the rest in `job.headroom`."""
    cap = job.config.modes.budget.max_estimated_usd
    if cap is None:
        return list(members)
    decision = fit_budget(members, cap, lambda some: job.pricing.of_run(some, workload), fewest)
    if decision.refusal:
        raise Refused("budget_rejected", decision.refusal)
    for note in decision.notes:
        job.run.note(note)
    job.headroom.usd = cap - (job.pricing.of_run(decision.kept, workload) or 0)
    return decision.kept


async def disclose_unconfined_programs(job: Job[Any], seats: Sequence[Seat]) -> None:
    """Add a note if members that are programs will run without a sandbox."""
    programs = [seat.id for seat in seats if seat.member.command]
    if not programs:
        return
    from moot_sandbox.confinement.mechanisms import choose_mechanism

    try:
        confined = (await choose_mechanism(job.config.isolation.mode)).confines
    except SandboxUnavailable:
        confined = False
    if not confined:
        job.run.note(f"No sandbox confines the programs of {', '.join(programs)}.")


def make_plan(
    job: Job[Any],
    seats: Sequence[Seat],
    workload: Workload,
    spares: Sequence[Seat] = (),
    judges: Sequence[Seat] = (),
) -> RunPlan:
    """Return the plan that the user approves, and choose the provider queue that the run waits in."""
    members = [seat.member for seat in seats]
    job.backlog_slot = job.services.gates.backlog_slot(members)
    everyone = [seat.member for seat in (*seats, *spares, *judges)]
    estimate = job.pricing.of_run(members, workload)
    return RunPlan(
        members=[seat.id for seat in seats],
        standby=[seat.id for seat in spares],
        judges=[seat.id for seat in judges],
        families=list(dict.fromkeys(member.family for member in members)),
        hosts=list(dict.fromkeys(member.host for member in everyone)),
        commands=list(dict.fromkeys(shlex.join(member.command) for member in everyone if member.command)),
        max_calls=workload.calls(len(seats)),
        estimated_usd=None if estimate is None else float(estimate),
    )
