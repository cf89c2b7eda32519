"""The public API. `moot` hands out these names, and nothing else in its packages is public."""

from moot.bridges import AsyncioRuntime, BlockingRuntime, open_asyncio_runtime, open_blocking_runtime
from moot.errors import ConfigError, MootError, StateError, UsageError
from moot.reports.render import render
from moot.requests import AgentRequest, ArenaRequest, CouncilRequest
from moot.runs.conversation import Conversation
from moot.runs.handle import RunHandle
from moot.runs.preflight.approval import ApprovalRequest, Approver, approve_all, approve_runs
from moot.runtime import Runtime, open_runtime
from moot_actors.agent.results import AgentResult
from moot_actors.arena.application import ApplyResult
from moot_actors.arena.results import ArenaResult, Check, Contestant, Proposal
from moot_actors.calls.call import Outcome
from moot_actors.calls.members import Limits, Member, Price
from moot_actors.calls.model import (
    Model,
    ModelError,
    ModelRequest,
    OnOutput,
    Reply,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from moot_actors.council.results import CouncilMember, CouncilResult, Finding, Source
from moot_actors.council.tiers import Thresholds
from moot_actors.fan_out.coordinator import FanOutResult
from moot_actors.kernel.events import (
    Event,
    MemberChanged,
    Noted,
    RunFinished,
    RunStarted,
    TextStreamed,
    ToolUsed,
)
from moot_actors.kernel.results import Cost, RunPlan, RunResult

__all__ = [
    "AgentRequest",
    "AgentResult",
    "ApplyResult",
    "ApprovalRequest",
    "Approver",
    "ArenaRequest",
    "ArenaResult",
    "AsyncioRuntime",
    "BlockingRuntime",
    "Check",
    "ConfigError",
    "Contestant",
    "Conversation",
    "Cost",
    "CouncilMember",
    "CouncilRequest",
    "CouncilResult",
    "Event",
    "FanOutResult",
    "Finding",
    "Limits",
    "Member",
    "MemberChanged",
    "Model",
    "ModelError",
    "ModelRequest",
    "MootError",
    "Noted",
    "OnOutput",
    "Outcome",
    "Price",
    "Proposal",
    "Reply",
    "RunFinished",
    "RunHandle",
    "RunPlan",
    "RunResult",
    "RunStarted",
    "Runtime",
    "Source",
    "StateError",
    "TextStreamed",
    "Thresholds",
    "ToolCall",
    "ToolResult",
    "ToolUsed",
    "Usage",
    "UsageError",
    "UserMessage",
    "approve_all",
    "approve_runs",
    "open_asyncio_runtime",
    "open_blocking_runtime",
    "open_runtime",
    "render",
]
