"""`moot check`."""

from typing import TYPE_CHECKING, Any

from moot.operations import RunOperation
from moot.reports.views.check import check_report
from moot.requests.arena import CheckRequest
from moot_actors.arena.results import CheckResult

if TYPE_CHECKING:
    from moot.runs.job import Job
    from moot.runs.services import Services


def _job(request: CheckRequest, services: "Services") -> "type[Job[Any]]":
    from moot.modes.arena.check import BaselineJob

    return BaselineJob


OPERATION = RunOperation(
    name="check", request=CheckRequest, result=CheckResult, handler=_job, view=check_report
)
