"""Approval requests, and the standard ways to answer them."""

import inspect
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal

from moot.config.trust import Trust
from moot_actors.kernel.results import RunPlan, Tool
from moot_records import Record, storable


class ApprovalRequest(Record):
    kind: Literal["run", "trust", "action", "publish"]
    """A tool's first use in a project, a project's own config, one step of an agent, or `moot publish`."""
    tool: Tool
    project: str
    question: str
    details: list[str] = []
    """One line each. They may quote a project's files or a model, so show them as plain text."""
    plan: RunPlan | None = None


Approver = Callable[[ApprovalRequest], Awaitable[bool] | bool]


def shown_project(project: Path) -> str:
    """A folder's name need not be valid Unicode."""
    return storable(str(project))


def trust_request(trust: Trust, tool: Tool, project: Path) -> ApprovalRequest:
    return ApprovalRequest(
        kind="trust",
        tool=tool,
        project=shown_project(project),
        question=f"Trust {trust.file}? It can run commands and choose where your code is sent.",
        details=list(trust.lines),
    )


def approve_all(request: ApprovalRequest) -> bool:
    """Approve runs and an agent's actions. It does not trust a project's config: `trust_project` does."""
    return request.kind != "trust"


def approve_runs(request: ApprovalRequest) -> bool:
    """What `--yes` does. An agent that must ask before it acts still has to."""
    return request.kind in ("run", "publish")


async def ask(approver: Approver, request: ApprovalRequest) -> bool:
    answer = approver(request)
    return await answer if inspect.isawaitable(answer) else answer


def describe_plan(plan: RunPlan) -> list[str]:
    estimate = (
        "unknown" if plan.estimated_usd is None else f"${plan.estimated_usd:.2f} for {plan.max_calls} calls"
    )
    if not plan.members:
        return [*(f"Runs: {command}" for command in plan.commands), f"Isolation: {plan.isolation}"]
    return [
        *(f"Task {task}" for task in plan.tasks),
        f"Members: {', '.join(plan.members)}",
        *([f"On standby: {', '.join(plan.standby)}"] if plan.standby else []),
        *([f"Judged by: {', '.join(plan.judges)}"] if plan.judges else []),
        f"Text goes to: {', '.join(plan.hosts)}",
        *([f"Reads this repository: {plan.reads}"] if plan.reads else []),
        *(f"Runs: {command}" for command in plan.commands),
        *([f"Isolation: {plan.isolation}"] if plan.isolation else []),
        *([f"Reviewed in: {plan.parts} parts"] if plan.parts > 1 else []),
        f"Estimated cost: {estimate}",
        *([] if plan.likely_usd is None else [f"Likely cost of the arenas: ${plan.likely_usd:.2f}"]),
    ]
