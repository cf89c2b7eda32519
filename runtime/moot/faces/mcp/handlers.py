"""What each tool does. A call only waits for a run: the run belongs to the host, and outlives the call."""

from datetime import UTC, datetime
from typing import Any

import trio
from mcp.types import CallToolResult

from moot.errors import MootError
from moot.faces.host.host import Host, Pending
from moot.faces.mcp.caller import Caller
from moot.faces.mcp.consent import Consent
from moot.faces.mcp.pending import PendingRun, PendingRuns, is_worth_joining
from moot.faces.mcp.replies import action_reply, pending_reply, result_reply
from moot.operations import Action
from moot.reports.live import describe_event
from moot.requests import EnsembleRequest, Request
from moot.runs.gathering import with_evidence
from moot.state.results import to_json
from moot.state.store import UnknownRun
from moot_actors.kernel.results import RunResult

# Even a call that will not wait stays this long for a refusal, or a question for the user.
PREFLIGHT_SECONDS = 3
# Clients that restart their clock at each notification then never give up.
HEARTBEAT_SECONDS = 10

_JOINED = (
    "An identical earlier call had not collected its result, so this call joined that run and started none."
)


class ToolHandlers:
    """Every method may raise `MootError` or `InputRequired`."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._pending = PendingRuns()
        for run_id, request in host.requests().items():  # Those that it has resumed.
            self._pending.add(request, PendingRun(_no_questions(), run_id))

    async def start(self, request: Request, seconds: float, caller: Caller) -> CallToolResult:
        deadline = trio.current_time() + seconds
        # Read now, so that the same call does not join a run that was given an older diff or older files.
        if isinstance(request, EnsembleRequest):
            request = await with_evidence(request, self._host.services)
        pending_run = await self._pending_run_for(request, caller)
        # A call that comes back with the user's answer is the same call to its model.
        note = _JOINED if pending_run.run_id and not caller.brings_answers else None
        if pending_run.run_id is None:
            try:
                pending_run.run_id = await self._host.submit(
                    request,
                    client="mcp",
                    approve=pending_run.consent.approve,
                    idempotency_key=pending_run.key,
                )
            except MootError:
                self._pending.close(pending_run)
                raise
        return self._reply(
            await self._follow(pending_run.run_id, pending_run.consent, deadline, caller), pending_run, note
        )

    async def perform(
        self, action: Action[Any, Any], request: Any, seconds: float, caller: Caller
    ) -> CallToolResult:
        result = await self._host.perform(action, request)
        if isinstance(result, Pending):
            return await self.fetch(result.run_id, seconds, caller)
        if isinstance(result, RunResult):
            return result_reply(result)
        return action_reply(action.report(result, dict(request)), result)

    async def fetch(self, run_id: str, seconds: float, caller: Caller) -> CallToolResult:
        pending_run = self._pending.of_run(run_id) or PendingRun(_no_questions(), run_id)
        state = await self._follow(run_id, pending_run.consent, trio.current_time() + seconds, caller)
        return self._reply(state, pending_run)

    async def cancel(self, run_id: str) -> CallToolResult:
        pending_run = self._pending.of_run(run_id) or PendingRun(_no_questions(), run_id)
        return self._reply(await self._host.cancel(run_id), pending_run)

    async def _pending_run_for(self, request: Request, caller: Caller) -> PendingRun:
        text = to_json(request)
        earlier = self._pending.earlier(text)
        if earlier and earlier.run_id and not await self._is_worth_joining(earlier.run_id):
            self._pending.close(earlier)
        return self._pending.earlier(text) or self._pending.add(
            text, PendingRun(self._consent(request, caller))
        )

    async def _is_worth_joining(self, run_id: str) -> bool:
        try:
            return is_worth_joining(await self._host.status(run_id), datetime.now(UTC))
        except UnknownRun:
            return False

    def _consent(self, request: Request, caller: Caller) -> Consent:
        services = self._host.services
        # It is a model that asks to change the config. Where the user can be reached, --yes is not enough.
        needs_the_user = (
            caller.can_ask
            and request.tool in ("arena", "campaign")
            and not services.load_config().config.modes.arena.enabled
        )
        return Consent(None if needs_the_user else services.approver, can_ask=caller.can_ask)

    async def _follow(
        self, run_id: str, consent: Consent, deadline: float, caller: Caller
    ) -> Pending | RunResult:
        """Pass on the run's questions and progress until it ends or the time is up."""
        state = await self._host.status(run_id)
        if not isinstance(state, Pending):
            return state
        heartbeat = f"{state.tool} {run_id} is running"
        await caller.report(heartbeat)
        until, seen = max(deadline, trio.current_time() + PREFLIGHT_SECONDS), 0
        while True:
            await consent.ask_through(caller)
            page = None
            with consent.until_changed():
                seconds = min(HEARTBEAT_SECONDS, until - trio.current_time())
                page = await self._host.events(run_id, after=seen, seconds=seconds)
            if page is None:
                continue
            for number, event in page.events:
                seen = number
                if event.type == "run_started":
                    until = deadline
                if line := describe_event(event):
                    await caller.report(line)
            if page.ended or (trio.current_time() >= until and not (consent.is_awaited and caller.can_ask)):
                return await self._host.status(run_id)
            if not page.events:
                await caller.report(heartbeat)

    def _reply(
        self, state: Pending | RunResult, pending_run: PendingRun, note: str | None = None
    ) -> CallToolResult:
        if isinstance(state, Pending):
            return pending_reply(state, asking=pending_run.consent.is_awaited, note=note)
        self._pending.close(pending_run)
        return result_reply(state, declined=pending_run.consent.declined, note=note)


def _no_questions() -> Consent:
    """For a run that was given another approver."""
    return Consent(None, can_ask=False)
