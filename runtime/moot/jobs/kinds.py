"""Which job a request makes."""

from typing import Any

from moot.extras import require_extra
from moot.jobs.job import Job
from moot.requests import ArenaRequest, CouncilRequest, FanOutRequest, Request
from moot.services import Services


def job_type(request: Request | FanOutRequest, services: Services) -> type[Job[Any]]:
    """Imported here, so that a council does not pay for git and sandboxes."""
    match request:
        case CouncilRequest():
            from moot.jobs.council import CouncilJob

            return CouncilJob
        case ArenaRequest(mode="plan"):
            from moot.jobs.plan import PlanJob

            return PlanJob
        case ArenaRequest() if services.load_config().config.modes.arena.workers:
            require_extra("workers", "temporalio")
            from moot.jobs.remote_implement import RemoteImplementJob

            return RemoteImplementJob
        case ArenaRequest():
            from moot.jobs.implement import ImplementJob

            return ImplementJob
        case FanOutRequest():
            from moot.jobs.fan_out import FanOutJob

            return FanOutJob
    from moot.jobs.agent import AgentJob

    return AgentJob
