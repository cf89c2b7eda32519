"""The public API. `moot` hands out these names, and `moot.scripted` a few more. Nothing else is public."""

from moot.bridges.blocking import BlockingHandle, BlockingRuntime, open_blocking_runtime
from moot.bridges.for_asyncio import AsyncioHandle, AsyncioRuntime, open_asyncio_runtime
from moot.errors import ConfigError, MootError, StateError, UsageError
from moot.modes.arena.clean import Cleaning
from moot.operations.diff import RunDiff
from moot.operations.show import Transcript, UnfinishedRun
from moot.own_code import CheckFunction, Patch, Tool
from moot.reports.render import render
from moot.requests.agent import AgentRequest
from moot.requests.arena import AcceptanceFile, ArenaRequest, CheckRequest
from moot.requests.campaign import CampaignRequest, CampaignTask
from moot.requests.council import CouncilRequest
from moot.runs.approval import ApprovalRequest, Approver, approve_all, approve_runs
from moot.runs.conversation import Conversation
from moot.runs.handle import RunHandle
from moot.runtime import Runtime, open_runtime
from moot.state.ledger_summary import LedgerSummary
from moot.state.tables import RunEntry
from moot_actors.agent.results import AgentResult, UndoResult
from moot_actors.arena.results import ApplyResult, ArenaResult, Check, CheckResult, Contestant, Proposal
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
from moot_actors.campaign.results import BranchChange, CampaignResult, TaskResult
from moot_actors.council.results import CouncilMember, CouncilResult, FactCheck, Finding, Source
from moot_actors.council.tiers import Thresholds
from moot_actors.fan_out.coordinator import FanOutResult
from moot_actors.fan_out.probe import ProbeResult
from moot_actors.kernel.events import (
    Event,
    MemberChanged,
    ModelCalled,
    Noted,
    RunFinished,
    RunStarted,
    TaskChanged,
    TextStreamed,
    ToolFinished,
    ToolUsed,
)
from moot_actors.kernel.results import Cost, RunPlan, RunResult
from moot_actors.verdict.evidence import Examination

__all__ = [
    "AcceptanceFile",
    "AgentRequest",
    "AgentResult",
    "ApplyResult",
    "ApprovalRequest",
    "Approver",
    "ArenaRequest",
    "ArenaResult",
    "AsyncioHandle",
    "AsyncioRuntime",
    "BlockingHandle",
    "BlockingRuntime",
    "BranchChange",
    "CampaignRequest",
    "CampaignResult",
    "CampaignTask",
    "Check",
    "CheckFunction",
    "CheckRequest",
    "CheckResult",
    "Cleaning",
    "ConfigError",
    "Contestant",
    "Conversation",
    "Cost",
    "CouncilMember",
    "CouncilRequest",
    "CouncilResult",
    "Event",
    "Examination",
    "FactCheck",
    "FanOutResult",
    "Finding",
    "LedgerSummary",
    "Limits",
    "Member",
    "MemberChanged",
    "Model",
    "ModelCalled",
    "ModelError",
    "ModelRequest",
    "MootError",
    "Noted",
    "OnOutput",
    "Outcome",
    "Patch",
    "Price",
    "ProbeResult",
    "Proposal",
    "Reply",
    "RunDiff",
    "RunEntry",
    "RunFinished",
    "RunHandle",
    "RunPlan",
    "RunResult",
    "RunStarted",
    "Runtime",
    "Source",
    "StateError",
    "TaskChanged",
    "TaskResult",
    "TextStreamed",
    "Thresholds",
    "Tool",
    "ToolCall",
    "ToolFinished",
    "ToolResult",
    "ToolUsed",
    "Transcript",
    "UndoResult",
    "UnfinishedRun",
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
