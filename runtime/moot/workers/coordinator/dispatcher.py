"""This module sends tasks to a queue, and routes the workers' requests to each task's session."""

import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from pydantic import ValidationError

from moot.config.schema import WorkersConfig
from moot.workers import messages as m
from moot.workers.coordinator.session import JobSession
from moot.workers.messages import Declined, Lost
from moot.workers.temporal.connection import TemporalConnection
from moot.workers.temporal.workflow import IncomingCall, readers

_REQUESTS_AT_ONCE = 200


@dataclass
class Dispatcher:
    """Sends the tasks of one run. Make one with `open_dispatcher`."""

    connection: TemporalConnection
    run_settings: m.RunSettings
    coordinator_queue: str
    _sessions: dict[str, JobSession] = field(default_factory=dict)

    async def ask(self, queue: str, task: m.HelloTask) -> m.TaskOutcome:
        """Send a task that needs no session, and return its outcome. Raises a `WorkerError`."""
        reply = await self.connection.call(self.coordinator_queue, queue, self._encode("", task), task.kind)
        return _accepted(m.TaskOutcome.model_validate_json, reply)

    async def send(
        self, queue: str, task: m.Task, session: JobSession, on_late: Callable[[m.TaskOutcome], None]
    ) -> m.TaskOutcome:
        """Send a task, return its outcome and close its session. Raises a `WorkerError`.

        If this is cancelled, `on_late` first gets what the worker had.
        """

        def read_late(reply: bytes) -> None:
            with suppress(Declined):
                on_late(_accepted(session.read, reply))

        session_id = secrets.token_hex(8)
        self._sessions[session_id] = session
        try:
            reply = await self.connection.call(
                self.coordinator_queue,
                queue,
                self._encode(session_id, task),
                task.kind,
                on_progress=lambda heartbeat: session.forward_events(
                    m.TaskProgress.model_validate_json(heartbeat)
                ),
                on_late_reply=read_late,
            )
            return _accepted(session.read, reply)
        finally:
            self._sessions.pop(session_id).close()

    async def answer(self, call: IncomingCall) -> bytes:
        """Answer a `WorkerRequest` from its session, or refuse it if that has closed."""
        request = m.WorkerRequest.model_validate_json(call.message)
        session = self._sessions.get(request.session_id)
        response = (
            await session.answer(request) if session else m.CoordinatorResponse(refusal="the job is over")
        )
        return response.model_dump_json().encode()

    def chunk(self, request: bytes) -> bytes:
        """Answer a `ChunkRequest` from its session."""
        get = m.ChunkRequest.model_validate_json(request)
        return self._sessions[get.session_id].chunk(get)

    def _encode(self, session_id: str, task: m.Task) -> bytes:
        message = m.TaskMessage(
            version=m.VERSION,
            coordinator_queue=self.coordinator_queue,
            session_id=session_id,
            timeout_ms=self.connection.settings.timeout_ms,
            settings=self.run_settings,
            task=task,
        )
        return message.model_dump_json().encode()


@asynccontextmanager
async def open_dispatcher(settings: WorkersConfig, run_settings: m.RunSettings) -> AsyncIterator[Dispatcher]:
    """Connect, and answer the workers' requests until the block ends. Raises `Unreachable`."""
    connection = await TemporalConnection.connect(settings, f"coordinator {run_settings.run_id}")
    # A resumed run has the same id, and must not get what was meant for its earlier process.
    dispatcher = Dispatcher(
        connection, run_settings, f"{settings.task_queue}/run/{run_settings.run_id}.{secrets.token_hex(2)}"
    )
    readers[dispatcher.coordinator_queue] = dispatcher.chunk
    try:
        async with connection.serving(
            {dispatcher.coordinator_queue: _REQUESTS_AT_ONCE}, dispatcher.answer, is_coordinator=True
        ):
            yield dispatcher
    finally:
        del readers[dispatcher.coordinator_queue]


def _accepted(read: Callable[[bytes], m.TaskOutcome], reply: bytes) -> m.TaskOutcome:
    try:
        outcome = read(reply)
    except (ValidationError, OSError):
        raise Lost("its reply could not be read") from None
    if outcome.declined:
        raise Declined(outcome.declined)
    return outcome
