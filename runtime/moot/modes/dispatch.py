"""Which job a request makes."""

from typing import Any

from moot._util.extras import require_extra
from moot.requests import ArenaRequest, CampaignRequest, CheckRequest, CouncilRequest, FanOutRequest, Request
from moot.runs.job import Job
from moot.runs.services import Services


def job_type(request: Request | FanOutRequest, services: Services) -> type[Job[Any]]:
    """Imported here, so that a council does not pay for git and sandboxes."""
    match request:
        case CouncilRequest():
            from moot.modes.council.job import CouncilJob

            return CouncilJob
        case ArenaRequest(mode="plan"):
            from moot.modes.arena.job import PlanJob

            return PlanJob
        case ArenaRequest() if services.load_config().config.modes.arena.workers:
            require_extra("workers", "temporalio")
            from moot.modes.arena.remote import RemoteImplementJob

            return RemoteImplementJob
        case ArenaRequest():
            from moot.modes.arena.implement import ImplementJob

            return ImplementJob
        case CampaignRequest():
            from moot.modes.campaign.job import CampaignJob

            return CampaignJob
        case CheckRequest():
            from moot.modes.arena.check import BaselineJob

            return BaselineJob
        case FanOutRequest(tool="probe"):
            from moot.modes.fan_out.job import ProbeJob

            return ProbeJob
        case FanOutRequest():
            from moot.modes.fan_out.job import FanOutJob

            return FanOutJob
    from moot.modes.agent.job import AgentJob

    return AgentJob
