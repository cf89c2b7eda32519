"""Moot has one workflow and one activity, which carry a message to a queue and its reply back."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import timedelta

import trio
from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from moot_actors.kernel.supervision import describe_crash

logger = logging.getLogger("moot")

WORKFLOW, ACTIVITY, ALIVE, READ = "moot", "answer", "alive", "read"
HEARTBEAT_SECONDS = 0.5
# Temporal needs a limit. The real ones are the job's own, and a configured time is a week at most.
MAX_CALL_DURATION = timedelta(days=30)

Reader = Callable[[bytes], bytes]
readers: dict[str, Reader] = {}
"""Each coordinator's reader, by its queue. Temporal makes the workflow, so it cannot be handed one."""


@dataclass
class CallRoute:
    """Says where a message goes, and how long to wait for signs of life."""

    queue: str
    timeout_seconds: float
    """The seconds for which the message may lie in the queue, and for which heartbeats may stop."""


@workflow.defn(name=WORKFLOW, sandboxed=False)
class CallWorkflow:
    """Delivers one message. It runs in the coordinator's process, so no worker's death can stall it."""

    @workflow.run
    async def run(self, route: CallRoute, message: bytes) -> bytes:
        reply: bytes = await workflow.execute_activity(
            ACTIVITY,
            message,
            result_type=bytes,
            task_queue=route.queue,
            schedule_to_start_timeout=timedelta(seconds=route.timeout_seconds),
            heartbeat_timeout=timedelta(seconds=route.timeout_seconds),
            start_to_close_timeout=MAX_CALL_DURATION,
            # A second try costs money, so the coordinator decides on it.
            retry_policy=RetryPolicy(maximum_attempts=1),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        return reply

    @workflow.query(name=ALIVE)
    def alive(self) -> bool:
        """An answer shows that the coordinator is alive."""
        return True

    @workflow.query(name=READ)
    def read(self, request: bytes) -> bytes:
        """A query is not stored, so a repository passes through the server without filling it."""
        return readers[workflow.info().task_queue](request)


@dataclass
class IncomingCall:
    """Holds a message for its handler, with the means to report progress and to notice a cancel."""

    id: str
    message: bytes
    cancel_scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    """Cancelled when the caller cancels. It then waits a while for a reply with the partial work."""
    progress: bytes = b""
    """What each heartbeat carries."""


Handler = Callable[[IncomingCall], Awaitable[bytes]]


class CallActivity:
    """Runs a trio handler for each activity. The handler is cancelled when no one waits for its reply."""

    def __init__(self, handler: Handler, nursery: trio.Nursery) -> None:
        self._handler = handler
        self._nursery = nursery
        self._token = trio.lowlevel.current_trio_token()
        self._scopes: set[trio.CancelScope] = set()

    @activity.defn(name=ACTIVITY)
    async def answer(self, message: bytes) -> bytes:
        """Return the handler's reply to a message, and send heartbeats until it is there."""
        call = IncomingCall(activity.info().workflow_id or "", message)
        # Shielded, since a coordinator that is cancelled must still take in the partial work.
        scope = trio.CancelScope(shield=True)
        reply = Future[bytes]()
        self._token.run_sync_soon(self._start, call, scope, reply)
        waiter = asyncio.wrap_future(reply)
        while not waiter.done():
            try:
                if not (await asyncio.wait([waiter], timeout=HEARTBEAT_SECONDS))[0]:
                    activity.heartbeat(call.progress)
            except asyncio.CancelledError:
                why = activity.cancellation_details()
                self._token.run_sync_soon(
                    (call.cancel_scope if why and why.cancel_requested else scope).cancel
                )
        return waiter.result()

    def cancel_all(self) -> None:
        """Cancel every handler that is still running."""
        for scope in self._scopes:
            scope.cancel()

    def _start(self, call: IncomingCall, scope: trio.CancelScope, reply: Future[bytes]) -> None:
        try:
            self._nursery.start_soon(self._handle, call, scope, reply)
        except RuntimeError:  # The nursery has closed.
            reply.set_exception(_failure("it was stopped"))
        else:
            self._scopes.add(scope)

    async def _handle(self, call: IncomingCall, scope: trio.CancelScope, reply: Future[bytes]) -> None:
        try:
            with scope:
                reply.set_result(await self._handler(call))
                return
            reply.set_exception(_failure("it was stopped"))
        except Exception as error:
            logger.debug("%s crashed", call.id, exc_info=True)
            reply.set_exception(_failure(describe_crash(error)))
        finally:
            self._scopes.discard(scope)


def _failure(cause: str) -> ApplicationError:
    # Benign, so that the SDK does not log what the caller will report.
    return ApplicationError(cause, category=ApplicationErrorCategory.BENIGN)
