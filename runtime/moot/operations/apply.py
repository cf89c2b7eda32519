"""`moot apply`."""

from collections.abc import Iterable, Iterator
from typing import Annotated

from moot.operations import Action, Call
from moot.own_code import CheckFunction
from moot.reports.document import Block, Bullets, Code, Heading, Paragraph
from moot.reports.views.checks import check_findings
from moot.reports.views.common import closing, opening
from moot.requests import REMOTE, Arguments, Name, Option, RunId
from moot_actors.arena.results import ApplyResult


class ApplyRequest(Arguments):
    """Bring the winner of an implement arena into this checkout.

    If there is no winner, or there is a conflict or a failed check, nothing changes.
    """

    run_id: RunId
    """An arena's id, the start of one, or `last`."""
    contestant: Annotated[str | None, Option(metavar="ID", remote=Name)] = None
    """Apply this contestant's patch, whether or not it won."""
    commit: Annotated[bool, REMOTE] = False
    """Commit the patch. Otherwise it is staged."""
    verify: Annotated[bool, Option(python=bool | Iterable[CheckFunction], remote=True)] = False
    """First run the arena's checks on the combined tree. If some were functions, give a list of them."""


async def _apply(request: ApplyRequest, call: Call) -> ApplyResult:
    from moot.modes.arena.apply import apply_run

    run_id = (await call.state.store.find(request.run_id, call.project, tool="arena")).run_id
    call.if_cancelled = ApplyResult(
        run_id=run_id, status="cancelled", message="Cancelled. Nothing was applied."
    )
    return await apply_run(
        call.services,
        run_id,
        contestant=request.contestant,
        commit=request.commit,
        verify=request.verify or bool(call.services.check_functions),
    )


def apply_report(result: ApplyResult) -> Iterator[Block]:
    yield from opening("Apply", result)
    for title, paths in (("Conflicts", result.conflicts), ("Changed files", result.changed_files)):
        if paths:
            yield Heading(2, title)
            yield Bullets([Code(path) for path in paths])
    if result.isolation:
        yield Heading(2, "Checks")
        for check in result.checks:
            yield from check_findings(check)
        gaps = result.isolation.unprotected
        yield Paragraph([f"Sandbox: {result.isolation.mechanism}. ", " ".join(gaps)], "quiet")
    yield from closing(result)


OPERATION = Action(name="apply", request=ApplyRequest, result=ApplyResult, handler=_apply, view=apply_report)
