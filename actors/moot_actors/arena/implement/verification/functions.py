"""Checks that are functions of a host program. Each rules on the patch alone, so it has no baseline."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import trio

from moot_actors.agent.tool import clip
from moot_actors.arena.implement.verification.verdict import Verdict
from moot_actors.arena.results import Check
from moot_actors.calls.context import RunContext
from moot_actors.kernel.supervision import describe_crash
from moot_records import storable
from moot_sandbox.check_records import CheckStatus

logger = logging.getLogger("moot")

MAX_REASON_CHARACTERS = 4_000


async def run_function_check(
    run: RunContext, name: str, call: Callable[[], Awaitable[object]], timeout_ms: int
) -> Check:
    """Only None passes. A function that raises, hangs or returns anything but text has not ruled at all."""
    began = run.now_ms
    with run.tracer.check(name) as span:
        status, said = await _rule(name, call, timeout_ms / 1000)
        span.end_as(status)
    hidden = run.secrets.hide_output(storable(said), f"the result of the check {name}")
    detail = clip(hidden, MAX_REASON_CHARACTERS)
    if status == "unavailable":
        run.note(f"The check {name} gave no result: {detail}")
    return Check(
        name=name,
        kind="custom",
        command=f"{name}()",
        status=status,
        detail=detail,
        duration_ms=run.now_ms - began,
    )


async def _rule(name: str, call: Callable[[], Awaitable[object]], seconds: float) -> tuple[CheckStatus, str]:
    with trio.move_on_after(seconds):
        try:
            returned = await call()
        except Exception as error:
            logger.debug("the check %s raised", name, exc_info=True)
            return "unavailable", f"it raised {describe_crash(error)}"
        if returned is None:
            return "pass", ""
        if isinstance(returned, str):
            return "fail", returned.strip() or "it gave no reason"
        return (
            "unavailable",
            f"it returned {type(returned).__name__}, and must return None or the reason to fail",
        )
    return "unavailable", f"it did not return within {seconds:g} s (modes.arena.verifyTimeoutMs)"


def with_function_checks(verdict: Verdict, checks: Sequence[Check], *, has_commands: bool) -> Verdict:
    """Add the functions' results to the verdict of the commands. No examiner can excuse one."""
    shown = [*verdict.checks, *checks]
    earlier = [] if verdict.at_best.verification == "pass" or not has_commands else verdict.reasons
    if failed := [f"{each.name} fails: {each.detail}" for each in checks if each.status == "fail"]:
        return Verdict("fail", [*failed, *earlier], shown)
    if unrun := [f"{each.name} gave no result: {each.detail}" for each in checks if each.status != "pass"]:
        is_failed = verdict.at_best.verification == "fail"
        return Verdict("fail" if is_failed else "unknown", [*earlier, *unrun], shown)
    passed = [f"{each.name} passes" for each in checks]
    if not has_commands:
        return Verdict("pass", ["no test or other command was run", *passed], shown, "no_regression")
    if verdict.if_excused:
        excused = with_function_checks(verdict.if_excused, checks, has_commands=True)
        return replace(verdict, checks=shown, if_excused=excused)
    reasons = [*verdict.reasons, *passed] if verdict.verification == "pass" else verdict.reasons
    return replace(verdict, reasons=reasons, checks=shown)
