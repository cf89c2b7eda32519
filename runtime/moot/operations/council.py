"""`moot council`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from moot.errors import UsageError
from moot.operations import Call, Exit, Given, RunOperation
from moot.reports.views.council import council_report
from moot.requests import Caller, Option
from moot.requests.council import CouncilRequest
from moot.runs.attachments import Attachments
from moot_actors.council.results import CouncilResult
from moot_actors.council.tiers import Thresholds
from moot_actors.verdict.gate import FailOn, apply_gate
from moot_records import Record

if TYPE_CHECKING:
    from moot.runs.job import Job
    from moot.runs.services import Services

_FOR_AGENTS = """\
Have several AI models review the same material independently, and get their findings tiered by how many of
them agree. It is advice: nothing is edited or run.

Worth it when a mistake would be costly and no test can show it: a risky diff before a merge, security,
concurrency, a migration, a design that is hard to undo, a bug that has beaten two fixes, or whenever the
user asks for a council or a second opinion.

Not worth it for what a test, a compiler or a search can settle, for routine edits, or for asking again in
the hope of another answer. Each council is paid for, at least one call per member, and can take minutes.

Members see ONLY `question`, `context`, `diff` and `files`, and not this conversation. Prefer `diff` and
`files` to pasting: Moot then also checks each finding against the repository.

Agreement is not proof, and a lone finding may be the one that matters. Check findings against the code
before acting, and tell the user of members that failed. If the status is `running`, call `run_result` with
the `runId`. If the call times out, repeat it unchanged: it joins the same run at no cost.
"""

_GATE_EXIT_CODES = {"passed": 0, "cannot_tell": 1, "reached": 4}


class CouncilExtras(Record):
    fail_on: Annotated[str | None, Option(metavar="TIER[:SEVERITY]", python=False)] = None
    """Exit with 4 if a finding reaches this, such as majority:high."""
    thresholds: Annotated[Thresholds | None, Option(cli=False)] = None
    """The shares of agreement at which expansion and debate stop."""


def _job(request: CouncilRequest, services: "Services") -> "type[Job[Any]]":
    from moot.modes.council.job import CouncilJob

    return CouncilJob


async def _attach(given: Given, call: Call) -> Attachments:
    return Attachments(thresholds=given.get("thresholds") or Thresholds())


def _check_fail_on(given: Given, caller: Caller, project: Path) -> Given:
    """A mistyped gate is refused before the council is paid for."""
    if "fail_on" in given:
        try:
            FailOn.parse(given["fail_on"])
        except ValueError as error:
            raise UsageError(str(error)) from None
    return given


def _gate(result: CouncilResult, given: Given) -> Exit | None:
    if "fail_on" not in given or result.status != "ok" or result.dry_run:
        return None
    verdict = apply_gate(result, FailOn.parse(given["fail_on"]))
    return Exit(_GATE_EXIT_CODES[verdict.outcome], verdict.reason)


OPERATION = RunOperation(
    name="council",
    request=CouncilRequest,
    result=CouncilResult,
    handler=_job,
    view=council_report,
    extras=CouncilExtras,
    attach=_attach,
    prepare=_check_fail_on,
    exit=_gate,
    formats=("html", "sarif", "github"),
    example='moot council "Is this safe to merge?" --diff main',
    for_agents=_FOR_AGENTS,
)
