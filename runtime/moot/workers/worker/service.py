"""This module polls a worker's queues, and answers each task with an outcome."""

import hashlib
import logging
import re
import socket
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import trio
from pydantic import ValidationError

from moot.config.schema import Config, WorkersConfig
from moot.errors import MootError, UsageError
from moot.runs.services import Services, credentials
from moot.state.files import make_private_folder
from moot.state.results import to_json
from moot.workers import messages as m
from moot.workers.messages import Declined, WorkerError
from moot.workers.temporal.connection import TemporalConnection
from moot.workers.temporal.workflow import IncomingCall
from moot.workers.worker.client import CoordinatorClient
from moot.workers.worker.runner import JobRunner, WorkerContext
from moot.workers.worker.store import CommitStore
from moot_actors.calls.model import ModelError
from moot_actors.kernel.supervision import describe_crash
from moot_sandbox.checks.scheduling import max_parallel_checks
from moot_sandbox.errors import SandboxError
from moot_sandbox.git.program import GitError
from moot_sandbox.locks import try_lock
from moot_sandbox.secrets.known import KnownSecrets
from moot_sandbox.workspace.files import delete

logger = logging.getLogger("moot")

# Tasks that are addressed to one worker wait inside it for a slot, so that it can always answer a hello.
_OWN_QUEUE_CAPACITY = 500


def default_name(state_folder: Path) -> str:
    """Return a name that is the same after a restart, and differs for two workers on one machine."""
    host = re.sub(r"[^\w.-]", "-", socket.gethostname())[:50]
    return f"{host}-{hashlib.sha256(bytes(state_folder)).hexdigest()[:4]}"


@asynccontextmanager
async def open_worker(
    services: Services,
    config: Config,
    settings: WorkersConfig,
    *,
    name: str,
    slots: int,
    log: Callable[[str], None],
) -> AsyncIterator[None]:
    """Work until the block ends, which cancels running jobs. Their coordinators retry them elsewhere."""
    connection = await TemporalConnection.connect(settings, name)
    folder = services.state.folder.resolve() / "worker"
    make_private_folder(services.state.folder)
    make_private_folder(folder)
    with try_lock(folder) as was_free:
        if not was_free:
            raise UsageError(f"Another worker uses {folder}. Give each its own MOOT_STATE_DIR.")
        # Jobs that a killed worker left behind have been retried elsewhere.
        await delete(folder / "jobs")
        (folder / "jobs").mkdir()
        store = CommitStore(folder / "projects")
        store.remove_unused(config.modes.retention_days)
        context = WorkerContext(
            name=name,
            config=config,
            services=services,
            secrets=KnownSecrets(credentials(config, services.environ)),
            store=store,
            slots=trio.CapacityLimiter(slots),
        )
        queue = settings.task_queue
        queues = {
            m.own_queue(queue, name): _OWN_QUEUE_CAPACITY,
            m.check_queue(queue): max_parallel_checks(),
            queue: slots,
        }
        async with connection.serving(queues, _Worker(context, connection, folder / "jobs", log).answer):
            yield


@dataclass(frozen=True)
class _Worker:
    context: WorkerContext
    connection: TemporalConnection
    jobs: Path
    log: Callable[[str], None]

    async def answer(self, call: IncomingCall) -> bytes:
        try:
            message = _parse_message(call.message)
        except Declined as refusal:
            self.log(f"Declined {call.id}: {refusal}")
            return self._encode({"declined": str(refusal)})
        # Both sides of a run must use the same timeout.
        connection = replace(
            self.connection,
            settings=self.connection.settings.model_copy(update={"timeout_ms": message.timeout_ms}),
        )
        folder = Path(tempfile.mkdtemp(dir=self.jobs, prefix=f"{message.settings.run_id}."))
        reply = self._encode({"failure": "the coordinator did not answer"})
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._stop_if_orphaned, connection, call, nursery.cancel_scope)
                reply = await self._run(
                    JobRunner(
                        self.context,
                        CoordinatorClient(connection, call.id, message, self.context.name),
                        call,
                        folder,
                    )
                )
                nursery.cancel_scope.cancel()
        finally:
            with trio.CancelScope(shield=True), suppress(GitError):
                await delete(folder)
        return reply

    async def _run(self, runner: JobRunner) -> bytes:
        message, fields = runner.coordinator.message, dict[str, object]()
        title = f"{m.title_of(message.task)} in run {message.settings.run_id}"
        self.log(f"Took {title}")
        try:
            fields = await runner.run()
        except Declined as refusal:
            fields = {"declined": str(refusal)}
        except ModelError as error:
            fields = {"failure": str(error), "error_kind": error.kind}
        except (MootError, SandboxError, OSError) as error:
            fields = {"failure": str(error)}
        except Exception as error:
            logger.debug("%s crashed", title, exc_info=True)
            fields = {"failure": describe_crash(error)}
        problem = fields.get("declined") or fields.get("failure")
        self.log(self.context.secrets.hide(f"Ended {title}: {problem}" if problem else f"Ended {title}"))

        reply = self._encode(fields | runner.common_fields())
        if len(reply) <= m.CHUNK_BYTES:
            return reply
        try:
            (runner.folder / "outcome").write_bytes(reply)
            await runner.coordinator.upload("outcome", runner.folder / "outcome", m.MAX_OUTCOME_BYTES)
        except (WorkerError, OSError) as error:
            return self._encode({"failure": str(error)} | runner.common_fields())
        return self._encode({"uploaded": True})

    async def _stop_if_orphaned(
        self, connection: TemporalConnection, call: IncomingCall, work: trio.CancelScope
    ) -> None:
        """A coordinator that was killed cannot cancel its jobs."""
        await trio.sleep(connection.timeout_seconds / 4)
        while await connection.is_awaited(call.id):  # noqa: ASYNC110
            await trio.sleep(connection.timeout_seconds / 4)
        self.log(f"Dropped {call.id}: its coordinator does not answer")
        work.cancel()
        await connection.close_call(call.id)

    def _encode(self, fields: dict[str, object]) -> bytes:
        outcome = m.TaskOutcome.model_validate({"worker": self.context.name, **fields})
        return self.context.secrets.hide(to_json(outcome)).encode()


def _parse_message(data: bytes) -> m.TaskMessage:
    try:
        if (theirs := m.VersionHeader.model_validate_json(data).version) != m.VERSION:
            raise Declined(
                f"it runs Moot {m.VERSION} and the coordinator {theirs}. Install one version on both"
            )
        return m.TaskMessage.model_validate_json(data)
    except ValidationError:
        raise Declined("it cannot read the task. Install the same build of Moot on both") from None
