"""`moot run --verify`: the project's checks, run in the agent's own sandbox."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from moot.modes.agent.guard import Guard
from moot.own_code import CheckFunction, call_own
from moot_actors.agent.assignment import Assignment
from moot_actors.agent.results import AgentCheck
from moot_actors.arena.implement.verification.functions import run_function_check
from moot_actors.calls.prompts import fenced
from moot_sandbox.check_records import CheckSpec, TimeLimit
from moot_sandbox.checks.detection import detect_checks, with_given_checks
from moot_sandbox.checks.running import run_check
from moot_sandbox.checks.scheduling import BASELINE_LIMIT

MAX_REPAIRS = 2


@dataclass(frozen=True)
class _Folder(Mapping[str, bytes]):
    """The files at the top of a folder and one level down, which is where projects declare their checks."""

    root: Path

    def __getitem__(self, path: str) -> bytes:
        if not (self.root / path).is_file():
            raise KeyError(path)
        return (self.root / path).read_bytes()

    def __iter__(self) -> Iterator[str]:
        found = (*self.root.glob("*"), *self.root.glob("[!.]*/*"), *self.root.glob("test*/*/*"))
        return (str(path.relative_to(self.root)) for path in found if path.is_file())

    def __len__(self) -> int:
        return sum(1 for _ in self)


def checks_in(project: Path, configured: Sequence[str] | None, extra: Sequence[str]) -> list[CheckSpec]:
    """Find the checks. Call this before the agent starts, so that it cannot choose its own."""
    detected = detect_checks(_Folder(project)) if configured is None else []
    return with_given_checks(detected, [*(configured or ()), *extra])


async def run_checks(
    specs: Sequence[CheckSpec], assignment: Assignment, guard: Guard, timeout_ms: int | None
) -> list[AgentCheck]:
    run, checks = assignment.run, []
    run.report(assignment.step, "verifying")
    limit = TimeLimit(total_ms=timeout_ms) if timeout_ms else BASELINE_LIMIT
    for spec in specs:
        hide = partial(run.secrets.hide_output, where=f"the output of the check {spec.name}")
        async with guard.changing(assignment, run.note) as guarded:
            with run.tracer.check(run.secrets.known.hide(spec.name)) as span:
                ran = await run_check(spec, guarded.sandbox, limit, hide=hide)
                span.end_as(ran.status)
        if ran.status == "unavailable" and not spec.essential:
            run.note(f"`{spec.command}` could not be run, and does not count: {ran.cause}")
            continue
        checks.append(
            AgentCheck(command=spec.command, status=ran.status, detail=ran.cause, output_tail=ran.output_tail)
        )
    return checks


async def call_functions(
    functions: Mapping[str, CheckFunction], assignment: Assignment, guard: Guard, timeout_ms: int | None
) -> list[AgentCheck]:
    """Run the caller's own checks on what the agent has changed so far."""

    async def call(function: CheckFunction) -> object:
        return await call_own(function, await guard.recorder.patch())

    checks, limit_ms = [], timeout_ms or BASELINE_LIMIT.total_ms
    for name, function in functions.items():
        ran = await run_function_check(assignment.run, name, partial(call, function), limit_ms)
        checks.append(AgentCheck(command=ran.command, status=ran.status, detail=ran.detail))
    return checks


def repair_prompt(failed: Sequence[AgentCheck]) -> str:
    failures = (f"`{each.command}`: {each.detail}\n{fenced('OUTPUT', each.output_tail)}" for each in failed)
    opening = "The project's checks fail. Fix the failures that relate to your task. Do not weaken a check."
    return "\n\n".join([opening, *failures])
