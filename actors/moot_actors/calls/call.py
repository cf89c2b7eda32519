"""The single entry point for model calls: deadline, retries, repair, spend, ledger and journal."""

import logging
from dataclasses import replace
from functools import partial
from typing import Generic

import trio

from moot_actors.calls.attempts import Attempts
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Member, Seat
from moot_actors.calls.model import ModelError, ModelRequest, OnOutput, Reply
from moot_actors.calls.prompts import Prompt, T
from moot_actors.calls.replies import read_reply
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import ErrorKind, MemberOutcome, MemberStatus
from moot_actors.kernel.supervision import describe_crash
from moot_records import storable

logger = logging.getLogger("moot")


class Outcome(MemberOutcome, Generic[T]):
    """How a structured call ended."""

    value: T | None = None
    """The reply, when the status is `ok`."""


async def generate(
    run: RunContext,
    member: Member,
    request: ModelRequest,
    step: Step,
    deadline: Deadline,
    on_text: OnOutput | None = None,
) -> Reply:
    """One turn of a conversation, within a deadline that the caller has entered. Raises `ModelError`."""
    attempts = Attempts(
        run=run,
        member=member,
        step=step,
        request=lambda _: request,
        read=lambda reply: reply,
        on_text=on_text,
    )
    return await attempts.answer(deadline)


async def structured_call(
    run: RunContext, seat: Seat, step: Step, prompt: Prompt[T], deadline: Deadline | None = None
) -> Outcome[T]:
    """Ask within the seat's timeout, unless the journal has the outcome. A failure is an outcome too."""
    deadline = deadline or Deadline(seat.timeout.ms)
    call = partial(_call, run, seat, step, prompt, deadline)
    try:
        outcome = await run.once(
            journal_key(step, prompt), outcome_type(prompt), lambda: run.traced(step, call)
        )
    except (trio.Cancelled, BaseExceptionGroup):  # A race's or a program's nursery wraps the cancel.
        run.report_end(step, unanswered(seat, prompt, deadline, "cancelled", "cancelled"))
        raise
    run.report_end(step, outcome)
    return outcome


def journal_key(step: Step, prompt: Prompt[T]) -> Step:
    """Include the prompt's hash, so that a resumed run never reuses the answer to a different prompt."""
    return replace(step, seat=f"{step.seat}:{prompt.digest}")


def outcome_type(prompt: Prompt[T]) -> type[Outcome[T]]:
    return Outcome[prompt.reply]  # type: ignore[name-defined]


def answered(seat: Seat, prompt: Prompt[T], deadline: Deadline, value: T) -> Outcome[T]:
    # Validating would run the validators of a caller's schema on the value a second time.
    return outcome_type(prompt).model_construct(
        id=seat.id, status="ok", value=value, timeout_ms=seat.timeout.ms, duration_ms=deadline.elapsed_ms
    )


def failed(seat: Seat, prompt: Prompt[T], deadline: Deadline, error: Exception) -> Outcome[T]:
    if isinstance(error, ModelError):
        status: MemberStatus = "invalid" if error.kind == "invalid" else "error"
        outcome = unanswered(seat, prompt, deadline, status, str(error), error.kind)
        return outcome.model_copy(update={"retry_after": error.retry_after})
    logger.debug("%s crashed", seat.id, exc_info=error)
    return unanswered(seat, prompt, deadline, "error", f"crashed: {describe_crash(error)}", "failed")


def unanswered(
    seat: Seat,
    prompt: Prompt[T],
    deadline: Deadline,
    status: MemberStatus,
    error: str,
    kind: ErrorKind | None = None,
) -> Outcome[T]:
    return outcome_type(prompt)(
        id=seat.id,
        status=status,
        error=storable(error),
        error_kind=kind,
        timeout_ms=seat.timeout.ms,
        duration_ms=deadline.elapsed_ms,
    )


async def _call(run: RunContext, seat: Seat, step: Step, prompt: Prompt[T], deadline: Deadline) -> Outcome[T]:
    attempts = Attempts(
        run=run,
        member=seat.member,
        step=step,
        request=lambda failure: prompt.request(
            seat.member, run.policy.effort, second_try=failure is not None and failure.kind == "invalid"
        ),
        read=lambda reply: read_reply(reply, prompt),
        billable=prompt.generations,
    )
    run.report(step, "waiting", timeout_ms=seat.timeout.ms)
    try:
        with deadline:
            return answered(seat, prompt, deadline, await attempts.answer(deadline))
    except Exception as error:
        return failed(seat, prompt, deadline, error)
    before = f" (before that: {attempts.last_error})" if attempts.last_error else ""
    return unanswered(seat, prompt, deadline, "timeout", seat.timeout.describe_expiry() + before)
