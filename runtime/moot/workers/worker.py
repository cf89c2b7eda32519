"""A worker's life: it polls the queues, and answers each order with an outcome."""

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
from moot.services import Services
from moot.state.files import make_private_folder
from moot.state.results import to_json
from moot.workers import messages as m
from moot.workers.bounds import credentials
from moot.workers.duty import Duty, Site
from moot.workers.errors import Declined, WorkerError
from moot.workers.home import Home
from moot.workers.link import Link
from moot.workers.relay import Call
from moot.workers.store import Store
from moot_actors.model import ModelError
from moot_actors.supervision import describe_crash
from moot_sandbox.checks.turns import bearable_checks
from moot_sandbox.errors import SandboxError
from moot_sandbox.git.program import GitError
from moot_sandbox.locks import try_lock
from moot_sandbox.workspace.files import delete

logger = logging.getLogger("moot")

# Orders that are addressed to one worker wait inside it for a slot, so that it can always answer a roll call.
_OWN_QUEUE_ROOM = 500


def default_name(state_folder: Path) -> str:
    """The same after a restart, and different for two workers on one machine."""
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
    say: Callable[[str], None],
) -> AsyncIterator[None]:
    """Work until the block ends, which ends the jobs in hand. Their coordinators retry them elsewhere."""
    link = await Link.connect(settings, name)
    folder = services.state.folder.resolve() / "worker"
    make_private_folder(services.state.folder)
    make_private_folder(folder)
    with try_lock(folder) as was_free:
        if not was_free:
            raise UsageError(f"Another worker uses {folder}. Give each its own MOOT_STATE_DIR.")
        # What a worker that was killed left there has been retried elsewhere.
        await delete(folder / "jobs")
        (folder / "jobs").mkdir()
        store = Store(folder / "projects")
        store.forget_unused(config.modes.retention_days)
        site = Site(
            name=name,
            config=config,
            services=services,
            secrets=credentials(config, services.environ),
            store=store,
            slots=trio.CapacityLimiter(slots),
        )
        queue = settings.task_queue
        queues = {
            m.own_queue(queue, name): _OWN_QUEUE_ROOM,
            m.check_queue(queue): bearable_checks(),
            queue: slots,
        }
        async with link.answering(queues, _Worker(site, link, folder / "jobs", say).answer):
            yield


@dataclass(frozen=True)
class _Worker:
    site: Site
    link: Link
    jobs: Path
    say: Callable[[str], None]

    async def answer(self, call: Call) -> bytes:
        try:
            order = _read_order(call.message)
        except Declined as refusal:
            self.say(f"Declined {call.id}: {refusal}")
            return self._encode({"declined": str(refusal)})
        # Both sides of a run must bear silence for equally long.
        link = replace(
            self.link, settings=self.link.settings.model_copy(update={"timeout_ms": order.timeout_ms})
        )
        folder = Path(tempfile.mkdtemp(dir=self.jobs, prefix=f"{order.terms.run_id}."))
        reply = self._encode({"failure": "the coordinator did not answer"})
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._stop_if_orphaned, link, call, nursery.cancel_scope)
                reply = await self._perform(
                    Duty(self.site, Home(link, call.id, order, self.site.name), call, folder)
                )
                nursery.cancel_scope.cancel()
        finally:
            with trio.CancelScope(shield=True), suppress(GitError):
                await delete(folder)
        return reply

    async def _perform(self, duty: Duty) -> bytes:
        order, fields = duty.home.order, dict[str, object]()
        title = f"{m.title_of(order.task)} in run {order.terms.run_id}"
        self.say(f"Took {title}")
        try:
            fields = await duty.perform()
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
        self.say(self.site.secrets.hide(f"Ended {title}: {problem}" if problem else f"Ended {title}"))

        reply = self._encode(fields | duty.account())
        if len(reply) <= m.CHUNK_BYTES:
            return reply
        try:
            (duty.folder / "outcome").write_bytes(reply)
            await duty.home.upload("outcome", duty.folder / "outcome", m.MAX_OUTCOME_BYTES)
        except (WorkerError, OSError) as error:
            return self._encode({"failure": str(error)} | duty.account())
        return self._encode({"uploaded": True})

    async def _stop_if_orphaned(self, link: Link, call: Call, work: trio.CancelScope) -> None:
        """A coordinator that was killed cannot cancel its jobs."""
        await trio.sleep(link.patience / 4)
        while await link.is_awaited(call.id):  # noqa: ASYNC110
            await trio.sleep(link.patience / 4)
        self.say(f"Dropped {call.id}: its coordinator does not answer")
        work.cancel()
        await link.close_call(call.id)

    def _encode(self, fields: dict[str, object]) -> bytes:
        outcome = m.Outcome.model_validate({"worker": self.site.name, **fields})
        return self.site.secrets.hide(to_json(outcome)).encode()


def _read_order(message: bytes) -> m.Order:
    try:
        if (theirs := m.Envelope.model_validate_json(message).version) != m.VERSION:
            raise Declined(
                f"it runs Moot {m.VERSION} and the coordinator {theirs}. Install one version on both"
            )
        return m.Order.model_validate_json(message)
    except ValidationError:
        raise Declined("it cannot read the order. Install the same build of Moot on both") from None
