"""This module lets trio code send a message to a Temporal task queue, or answer the messages on one."""

import asyncio
import secrets
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

import trio
from temporalio import exceptions
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.common import QueryRejectCondition
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import GrpcCompression, RPCError, RPCStatusCode, TLSConfig
from temporalio.worker import Worker

from moot._util.nurseries import open_background
from moot.config.schema import TlsConfig, WorkersConfig
from moot.errors import ConfigError
from moot.workers.messages import Lost, Unclaimed, Unreachable, WorkerError
from moot.workers.temporal.workflow import (
    ALIVE,
    HEARTBEAT_SECONDS,
    MAX_CALL_DURATION,
    READ,
    WORKFLOW,
    CallActivity,
    CallRoute,
    CallWorkflow,
    Handler,
)

T = TypeVar("T")
Handle = WorkflowHandle[Any, bytes]

# Temporal refuses a payload of 2 MB.
MAX_MESSAGE_BYTES = 1_500_000
CANCEL_WAIT_SECONDS = 60
_TRANSIENT = (
    *(RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.RESOURCE_EXHAUSTED),
    *(RPCStatusCode.CANCELLED, RPCStatusCode.UNKNOWN, RPCStatusCode.INTERNAL),
)


@dataclass(frozen=True)
class TemporalConnection:
    """A client of one Temporal namespace. Make one with `connect`."""

    client: Client
    settings: WorkersConfig

    @classmethod
    async def connect(cls, settings: WorkersConfig, identity: str) -> Self:
        """Connect to the server. Raises `Unreachable`, or `ConfigError` if a TLS file cannot be read."""
        tls = _tls(settings.tls) if settings.tls else False

        async def connect() -> Client:
            # Most bytes are packs, which are compressed already.
            client = await Client.connect(
                settings.address,
                namespace=settings.namespace,
                tls=tls,
                identity=identity,
                runtime=_runtime(),
                grpc_compression=GrpcCompression.NONE,
            )
            await client.workflow_service.describe_namespace(
                DescribeNamespaceRequest(namespace=settings.namespace)
            )
            return client

        try:
            with trio.fail_after(settings.timeout_ms / 1000):
                return cls(await in_asyncio(connect()), settings)
        except (RuntimeError, ValueError, RPCError, trio.TooSlowError) as error:
            raise _unreachable(settings, str(error)) from None

    @property
    def timeout_seconds(self) -> float:
        """Return how long the server or the other side may be silent."""
        return self.settings.timeout_ms / 1000

    async def pollers(self, queue: str) -> set[str]:
        """Return the workers that polled the queue in the last minutes. Some may have died since."""
        request = DescribeTaskQueueRequest(
            namespace=self.settings.namespace,
            task_queue=TaskQueue(name=queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )
        described = await self._request(lambda: self.client.workflow_service.describe_task_queue(request))
        return {poller.identity for poller in described.pollers}

    async def call(
        self,
        coordinator_queue: str,
        queue: str,
        message: bytes,
        label: str,
        *,
        on_progress: Callable[[bytes], None] | None = None,
        on_late_reply: Callable[[bytes], None] | None = None,
    ) -> bytes:
        """Send a message to `queue` and return the reply. Raises a `WorkerError` if none comes.

        A cancel reaches the handler on the other side, and `on_late_reply` then gets what it had.
        """
        if len(message) > MAX_MESSAGE_BYTES:
            raise WorkerError(f"the job is {len(message):,} bytes, and {MAX_MESSAGE_BYTES:,} can be sent")
        handle = self.client.get_workflow_handle(
            f"{coordinator_queue}/{label}/{secrets.token_hex(4)}", result_type=bytes
        )

        async def start() -> None:
            with suppress(exceptions.WorkflowAlreadyStartedError):
                arguments = [CallRoute(queue, self.timeout_seconds), message]
                await self.client.start_workflow(
                    WORKFLOW,
                    args=arguments,
                    id=handle.id,
                    task_queue=coordinator_queue,
                    execution_timeout=MAX_CALL_DURATION,
                )

        try:
            await self._request(start)
            return await self._wait_for_reply(handle, on_progress)
        except trio.Cancelled:
            if on_late_reply and (late := await self._cancel_and_wait(handle)):
                on_late_reply(late)
            else:
                await self.close_call(handle.id)
            raise

    async def read(self, call_id: str, request: bytes) -> bytes:
        """Return what the reader of a call's coordinator answers. Temporal stores neither message."""
        handle = self.client.get_workflow_handle(call_id)
        try:
            data: bytes = await self._request(lambda: handle.query(READ, request, result_type=bytes))
        except exceptions.TemporalError as error:
            raise Lost(str(error)) from None
        return data

    async def is_awaited(self, call_id: str) -> bool:
        """Return whether a call's coordinator is still there. This may take up to the timeout."""
        handle = self.client.get_workflow_handle(call_id)
        try:
            await self._request(lambda: handle.query(ALIVE, reject_condition=QueryRejectCondition.NOT_OPEN))
        except (Unreachable, exceptions.TemporalError):
            return False
        return True

    async def close_call(self, call_id: str) -> None:
        """End a call whose reply no one wants, if that can be done quickly."""
        with trio.move_on_after(2, shield=True), suppress(RPCError):
            await in_asyncio(
                self.client.get_workflow_handle(call_id).terminate(reason="No one is waiting for the reply.")
            )

    @asynccontextmanager
    async def serving(
        self, queues: Mapping[str, int], handler: Handler, *, is_coordinator: bool = False
    ) -> AsyncIterator[None]:
        """Answer each queue with `handler` until the block ends, up to its number of messages at once."""

        async def start(queue: str) -> tuple[Worker, asyncio.Task[None]]:
            worker = Worker(
                self.client,
                task_queue=queue,
                activities=[activity.answer],
                workflows=[CallWorkflow] if is_coordinator else [],
                max_concurrent_activities=queues[queue],
                # One poll at a time makes Temporal deal jobs to the workers in turn.
                max_concurrent_activity_task_polls=4 if is_coordinator else 1,
                max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
                build_id="moot",
                # Otherwise a busy machine is mistaken for a deadlocked workflow.
                debug_mode=True,
            )
            return worker, asyncio.create_task(worker.run())

        async def stop() -> None:
            await asyncio.gather(*(worker.shutdown() for worker, _ in started))

        async def watch(running: asyncio.Task[None]) -> None:
            async def ended() -> None:
                await asyncio.shield(running)

            try:
                await in_asyncio(ended())
            except (RuntimeError, RPCError) as error:
                raise _unreachable(self.settings, str(error)) from None

        started: list[tuple[Worker, asyncio.Task[None]]] = []
        async with open_background() as nursery:
            activity = CallActivity(handler, nursery)
            try:
                for queue in queues:
                    with trio.CancelScope(shield=True):
                        started.append(await in_asyncio(start(queue)))
                    nursery.start_soon(watch, started[-1][1])
                yield
            finally:
                with trio.move_on_after(self.timeout_seconds, shield=True):
                    await in_asyncio(stop())
                activity.cancel_all()
                nursery.cancel_scope.cancel()

    async def _cancel_and_wait(self, handle: Handle) -> bytes | None:
        with trio.move_on_after(CANCEL_WAIT_SECONDS, shield=True), suppress(WorkerError):
            await self._request(handle.cancel)
            return await self._wait_for_reply(handle, None)
        return None

    async def _wait_for_reply(self, handle: Handle, on_progress: Callable[[bytes], None] | None) -> bytes:
        """Wait for the reply. Looking at the heartbeats meanwhile also shows that the server is there."""
        reply = await in_asyncio(_spawn(_result(handle)))
        try:
            while not await in_asyncio(_is_done_within(reply, HEARTBEAT_SECONDS if on_progress else 2)):
                described = await self._request(handle.describe)
                for pending in described.raw_description.pending_activities:
                    for payload in pending.heartbeat_details.payloads:
                        if on_progress and payload.data:
                            on_progress(payload.data)
            return reply.result()
        except WorkflowFailureError as error:
            raise self._explain(error) from None
        except RPCError as error:
            raise _unreachable(self.settings, str(error)) from None
        finally:
            reply.get_loop().call_soon_threadsafe(reply.cancel)

    async def _request(self, request: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Make a request of the server, and repeat it after transient errors until the timeout."""
        cause = ""
        with trio.move_on_after(self.timeout_seconds):
            while True:
                try:
                    return await in_asyncio(request())
                except RPCError as error:
                    cause = str(error)
                    if error.status not in _TRANSIENT:
                        break
                await trio.sleep(HEARTBEAT_SECONDS)
        raise _unreachable(self.settings, cause)

    def _explain(self, error: WorkflowFailureError) -> WorkerError:
        match error.cause.__cause__ or error.cause:
            case exceptions.TimeoutError(type=exceptions.TimeoutType.SCHEDULE_TO_START):
                return Unclaimed(f"no answer came within {self.timeout_seconds:g} s")
            case exceptions.TimeoutError():
                return Lost(f"no heartbeat came for {self.timeout_seconds:g} s")
            case cause:
                return Lost(str(cause))


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """Temporal's SDK does not run under trio, so it gets an asyncio loop on its own thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="temporal", daemon=True).start()
    return loop


async def in_asyncio(coroutine: Coroutine[Any, Any, T]) -> T:
    """Await an asyncio coroutine from trio. A cancel reaches it, but does not wait for it to unwind."""
    token, done = trio.lowlevel.current_trio_token(), trio.Event()

    def wake(_: object) -> None:
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(done.set)

    future = asyncio.run_coroutine_threadsafe(coroutine, _loop())
    future.add_done_callback(wake)
    try:
        await done.wait()
    finally:
        future.cancel()
    return future.result()


async def _result(handle: Handle) -> bytes:
    while True:
        try:
            return await handle.result()
        except RPCError as error:
            if error.status not in _TRANSIENT:
                raise
        await asyncio.sleep(HEARTBEAT_SECONDS)


async def _spawn(coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    task = asyncio.create_task(coroutine)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())  # It may never be read.
    return task


async def _is_done_within(task: asyncio.Task[T], seconds: float) -> bool:
    return bool((await asyncio.wait([task], timeout=seconds))[0])


@cache
def _runtime() -> Runtime:
    """Without the SDK's own log, which would be mixed into the report."""
    return Runtime(telemetry=TelemetryConfig(logging=None), worker_heartbeat_interval=None)


def _tls(settings: TlsConfig) -> TLSConfig:
    def read(path: Path | None) -> bytes | None:
        try:
            return path.read_bytes().removeprefix(b"\xef\xbb\xbf") if path else None
        except OSError as error:
            raise ConfigError(f"modes.arena.workers.tls: {path} cannot be read: {error.strerror}") from None

    return TLSConfig(
        server_root_ca_cert=read(settings.ca_file),
        domain=settings.server_name,
        client_cert=read(settings.cert_file),
        client_private_key=read(settings.key_file),
    )


def _unreachable(settings: WorkersConfig, cause: str) -> Unreachable:
    cause = cause.rstrip(".") or f"no answer came within {settings.timeout_ms / 1000:g} s"
    return Unreachable(
        f"The Temporal server at {settings.address} cannot be used: {cause}. "
        "Check that it runs, and the address, namespace and tls of modes.arena.workers."
    )
